//! A trained model: its answers, its parts, and its file.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use wgpu_mlp::{Checkpoint, DeviceOptions, LoadedModel, Matrix};

use crate::error::raise;
use crate::table::data;

#[pyclass(frozen, module = "wgpu_mlp._native")]
pub struct Model {
    pub model: Arc<wgpu_mlp::Model>,
    /// Where the optimizer stands, if more rows are expected.
    pub optimizer: Option<Checkpoint>,
    /// Copies on devices that no thread is using, each with its process and its options. The lock is
    /// only taken with the GIL, so a fork never finds it held.
    idle: Mutex<Vec<(u32, DeviceOptions, LoadedModel)>>,
}

/// The name of a device, its precision, and its threads.
pub type DeviceArguments = (String, String, Option<usize>);
/// Answers, with the notes on a table's values.
type Noted<'py, T> = PyResult<(Bound<'py, T>, Vec<String>)>;

pub fn device_options((name, precision, threads): DeviceArguments) -> PyResult<DeviceOptions> {
    Ok(DeviceOptions { name, precision: precision.parse().map_err(raise)?, threads })
}

impl Model {
    pub fn of(model: wgpu_mlp::Model, optimizer: Option<Checkpoint>) -> Self {
        Self { model: Arc::new(model), optimizer, idle: Mutex::default() }
    }

    fn take_idle(&self, options: &DeviceOptions) -> Option<LoadedModel> {
        let (process, own, loaded) = self.idle.lock().ok()?.pop()?;
        if process != std::process::id() {
            // Its threads and its GPU have stayed behind in the parent, and cannot be shut down here.
            std::mem::forget(loaded);
            return None;
        }
        (own == *options).then_some(loaded)
    }

    fn outputs(
        &self,
        rows: &Bound<'_, PyAny>,
        device: DeviceArguments,
    ) -> PyResult<(Matrix, Vec<String>)> {
        let (data, options) = (data(rows)?, device_options(device)?);
        let mut loaded = match self.take_idle(&options) {
            Some(loaded) => loaded,
            None => LoadedModel::new(self.model.clone(), options.clone()).map_err(raise)?,
        };
        let outputs = rows.py().detach(|| loaded.outputs(data)).map_err(raise)?;
        if let Ok(mut idle) = self.idle.lock() {
            idle.push((std::process::id(), options, loaded));
        }
        Ok(outputs)
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let all = self.idle.get_mut().map(std::mem::take).unwrap_or_default();
        all.into_iter().filter(|it| it.0 != std::process::id()).for_each(std::mem::forget);
    }
}

#[pymethods]
impl Model {
    /// From the bytes of its file, and of its optimizer's checkpoint.
    #[new]
    fn new(file: &[u8], optimizer: Option<&[u8]>) -> PyResult<Self> {
        let optimizer = optimizer.map(Checkpoint::from_bytes).transpose().map_err(raise)?;
        Ok(Self::of(wgpu_mlp::Model::from_bytes(file).map_err(raise)?, optimizer))
    }

    fn __getnewargs__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyBytes>, Option<Bound<'py, PyBytes>>)> {
        let bytes =
            |bytes: wgpu_mlp::Result<Vec<u8>>| bytes.map(|it| PyBytes::new(py, &it)).map_err(raise);
        let optimizer = self.optimizer.as_ref().map(|it| bytes(self.model.checkpoint_to_bytes(it)));
        Ok((bytes(self.model.to_bytes())?, optimizer.transpose()?))
    }

    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        Ok(Self::of(wgpu_mlp::Model::load(path).map_err(raise)?, None))
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.model.save(path).map_err(raise)
    }

    /// As `Description` in `_native.pyi`.
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (model, facts) = (&self.model, PyDict::new(py));
        let (network, table) = (model.mlp.architecture(), model.encoding.as_ref());
        facts.set_item("inputs", network.inputs())?;
        facts.set_item("widths", Vec::from_iter(network.layers().iter().map(|it| it.width)))?;
        facts.set_item("loss", model.loss.name())?;
        facts.set_item("classes", &model.classes)?;
        facts.set_item("targets", model.target_names())?;
        facts.set_item("columns", table.map(|it| it.columns()))?;
        facts.set_item("has_header", table.is_some_and(|it| it.has_header()))?;
        facts.set_item("features", Vec::from_iter(table.iter().flat_map(|it| it.features())))?;
        facts.set_item("rows", model.training.as_ref().map_or(0, |it| it.rows))?;
        let epochs = model.training.iter().flat_map(|it| &it.history.epochs);
        facts.set_item("losses", Vec::from_iter(epochs.map(|epoch| epoch.training.loss)))?;
        Ok(facts)
    }

    /// Each layer of the first member as Θ, with the bias in column 0.
    fn layers<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyArray2<f32>>>> {
        let parameters = self.model.mlp.parameters();
        let theta = |(layer, &(units, inputs))| {
            PyArray1::from_vec(py, parameters.theta(layer).into_values())
                .reshape([units, inputs + 1])
        };
        parameters.shapes().iter().enumerate().map(theta).collect()
    }

    /// The number of each row's class.
    fn classes<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        device: DeviceArguments,
    ) -> Noted<'py, PyArray1<isize>> {
        let (outputs, notes) = self.outputs(rows, device)?;
        let classes = outputs.iter().map(|row| self.model.loss.class_of(row) as isize);
        Ok((PyArray1::from_iter(rows.py(), classes), notes))
    }

    /// For each row: the probability of each class, or the value of each target.
    fn numbers<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        device: DeviceArguments,
    ) -> Noted<'py, PyArray2<f64>> {
        let (outputs, notes) = self.outputs(rows, device)?;
        let (numbers, width) = self.model.numbers(&outputs).map_err(raise)?;
        Ok((PyArray1::from_vec(rows.py(), numbers).reshape([outputs.rows(), width])?, notes))
    }
}

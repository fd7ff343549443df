//! A model that stays on its device from one question to the next.

use std::sync::Arc;

use super::inputs::Inputs;
use super::model::Model;
use super::placement::Placement;
use crate::Result;
use crate::backend::Device;
use crate::network::{Matrix, check_finite};
use crate::read::Data;
use crate::train::Predictor;

/// A question of at most this many rows is a small one.
const SMALL: usize = 1024;
/// On the CPU, this many rows are answered one by one. Each then gets the very bits that it would
/// get alone, which a matrix product does not promise.
const SINGLY: usize = 32;

/// A model that answers many times, as in a server. [`Model::predict`] sets up a device for each call.
///
/// ```
/// use wgpu_mlp::{DeviceOptions, Job, LoadedModel, Matrix, data};
///
/// let model = Job::new(data::spirals(100, 3, 0)?).train()?.model;
/// let mut loaded = LoadedModel::new(model, DeviceOptions::default())?;
/// let (outputs, _notes) = loaded.outputs(Matrix::from([[0.3, -0.2]]))?;
/// println!("{:?}", loaded.model().answer(outputs.row(0)));
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
pub struct LoadedModel {
    model: Arc<Model>,
    placement: Placement,
    host: Device,
    /// For small questions and for large ones, which `auto` may send to different devices; each
    /// with the rows that its device was chosen for.
    predictors: [Option<(Predictor, usize)>; 2],
}

impl LoadedModel {
    /// No GPU is opened until the first question.
    pub fn new(model: impl Into<Arc<Model>>, device: impl Into<Placement>) -> Result<Self> {
        let (model, placement): (Arc<Model>, Placement) = (model.into(), device.into());
        model.validate()?;
        Ok(Self { model, host: placement.host()?, placement, predictors: [None, None] })
    }

    /// The model, which says what outputs stand for.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The last layer's outputs for each row, and what a user should know of a table's values.
    pub async fn outputs_async(&mut self, data: impl Into<Data>) -> Result<(Matrix, Vec<String>)> {
        let (model, mut source) = (&self.model, Inputs::new(&self.model, data.into(), &self.host)?);
        let rows = source.expected_rows().unwrap_or(usize::MAX);
        let slot = &mut self.predictors[usize::from(rows > SMALL)];
        let suits = |(predictor, chosen_for): &&mut (Predictor, usize)| {
            rows / 2 <= (*chosen_for).max(SMALL) || predictor.is_on_gpu()
        };
        let predictor = match slot.as_mut().filter(suits) {
            Some((predictor, _)) => predictor,
            None => {
                let device =
                    self.placement.open(Some(&model.workload(rows)), &mut Vec::new()).await?;
                &mut slot
                    .insert((Predictor::ensemble_async(&device, &model.members()).await?, rows))
                    .0
            }
        };
        let (width, mut outputs) = (model.mlp.architecture().outputs(), Vec::new());
        while let Some((inputs, _)) = source.next()? {
            let start = outputs.len();
            outputs.resize(start + inputs.rows() * width, 0.0);
            if rows > SINGLY || predictor.is_on_gpu() {
                predictor.predict_into_async(inputs.values(), &mut outputs[start..]).await?;
                continue;
            }
            check_finite(inputs.values(), inputs.columns(), "inputs")?;
            for (row, outputs) in inputs.iter().zip(outputs[start..].chunks_mut(width)) {
                predictor.predict_into_async(row, outputs).await?;
            }
        }
        Ok((Matrix::new(outputs, width)?, source.notes()))
    }
}

//! A job on a thread of its own, so that Python is free to show progress and to answer Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;
use wgpu_mlp::data::Task;
use wgpu_mlp::{Data, Dataset, Evaluation, Event, Job, Overrides, Targets, Validation};

use crate::error::{invalid, raise};
use crate::model::{DeviceArguments, Model, device_options};
use crate::table::{data, matrix};

/// What `_base.py` writes as JSON.
#[derive(Deserialize)]
struct Settings {
    overrides: Overrides,
    validation: Option<f64>,
    /// A table's target columns.
    targets: Vec<String>,
    classes: Vec<String>,
    /// Whether the optimizer goes on from the last run, and is kept for the next.
    is_partial: bool,
}

#[derive(Default)]
struct Shared {
    should_stop: AtomicBool,
    /// The share of the steps that is done, and the losses of the epochs that have not been shown.
    progress: Mutex<(f64, Vec<f64>)>,
}

/// The model, and JSON for the rest.
type Outcome = (Model, String);

#[pyclass(frozen, module = "wgpu_mlp._native")]
pub struct Run {
    shared: Arc<Shared>,
    outcome: Mutex<mpsc::Receiver<wgpu_mlp::Result<Outcome>>>,
}

fn train(job: Job, is_partial: bool, shared: &Shared) -> wgpu_mlp::Result<Outcome> {
    let mut fit = job.start()?;
    while !shared.should_stop.load(Ordering::Relaxed)
        && let Some(event) = fit.advance()?
        && let Ok(mut progress) = shared.progress.lock()
    {
        progress.0 = fit.run().steps_done() as f64 / fit.run().total_steps() as f64;
        if let Event::Epoch(epoch) = event {
            progress.1.push(epoch.training.loss);
        }
    }
    let optimizer = is_partial.then(|| fit.checkpoint()).transpose()?.map(|it| it.1);
    let (columns, device) = (fit.columns().to_vec(), fit.device().to_string());
    let trained = fit.finish()?;
    let facts = json!({
        "columns": columns,
        "device": device,
        "cross_validated": trained.cross_validated().map(Evaluation::to_json),
        "validation_scores": trained.validation_scores(),
    });
    Ok((Model::of(trained.model, optimizer), facts.to_string()))
}

#[pymethods]
impl Run {
    /// `rows` is a table with its targets, or an array whose classes or values are in `targets`.
    #[new]
    fn new(
        rows: &Bound<'_, PyAny>,
        targets: Option<&Bound<'_, PyAny>>,
        weights: Option<PyReadonlyArray1<'_, f32>>,
        settings: &str,
        device: DeviceArguments,
        from: Option<&Bound<'_, Model>>,
    ) -> PyResult<Self> {
        let settings: Settings = serde_json::from_str(settings).map_err(invalid)?;
        let task =
            if settings.classes.is_empty() { Task::Regression } else { Task::Classification };
        let mut data = match targets {
            None => data(rows)?,
            Some(targets) => {
                let targets: Targets = match task {
                    Task::Regression => matrix(targets)?.into(),
                    Task::Classification => {
                        targets.extract::<PyReadonlyArray1<'_, u32>>()?.as_array().to_vec().into()
                    }
                };
                Data::from(Dataset::new(matrix(rows)?, targets).map_err(raise)?)
            }
        };
        (data.options.task, data.options.targets) = (Some(task), settings.targets);
        data.options.classes = settings.classes;
        let from = from.map(Bound::get);
        let job = Job {
            overrides: settings.overrides,
            validation: settings.validation.map(Validation::Share),
            row_weights: weights.map(|it| it.as_array().to_vec()),
            from: from.map(|it| (*it.model).clone()),
            optimizer: from.filter(|_| settings.is_partial).and_then(|it| it.optimizer.clone()),
            device: device_options(device)?.into(),
            ..Job::new(data)
        };
        let (shared, (sender, outcome)) = (Arc::<Shared>::default(), mpsc::channel());
        let own = shared.clone();
        std::thread::Builder::new()
            .spawn(move || sender.send(train(job, settings.is_partial, &own)).ok())?;
        Ok(Self { shared, outcome: Mutex::new(outcome) })
    }

    /// The outcome, if it comes within some seconds.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<Option<Outcome>> {
        let limit = Duration::from_secs_f64(seconds);
        match py.detach(|| self.outcome.lock().ok().map(|it| it.recv_timeout(limit))) {
            Some(Ok(outcome)) => outcome.map(Some).map_err(raise),
            Some(Err(mpsc::RecvTimeoutError::Timeout)) => Ok(None),
            _ => {
                Err(PyRuntimeError::new_err("training ended without a result; please report this"))
            }
        }
    }

    fn progress(&self) -> (f64, Vec<f64>) {
        let progress = self.shared.progress.lock();
        progress.map(|mut it| (it.0, std::mem::take(&mut it.1))).unwrap_or_default()
    }

    fn stop(&self) {
        self.shared.should_stop.store(true, Ordering::Relaxed);
    }
}

//! A job under way.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use wasm_bindgen::prelude::*;
use wgpu_mlp::data::Task;
use wgpu_mlp::{Budget, Job, Overrides, Validation};

use crate::Result;
use crate::data::Data;
use crate::device::{Device, placement};
use crate::model::Model;

#[derive(Deserialize)]
struct Settings {
    overrides: Overrides,
    validation: Option<f64>,
    task: Option<Task>,
    #[serde(default)]
    classes: Vec<String>,
}

#[wasm_bindgen]
pub struct Fit(wgpu_mlp::Fit);

#[wasm_bindgen]
impl Fit {
    /// `from` holds the file of a model to go on training.
    pub async fn start(
        Data(mut data): Data,
        settings: String,
        device: Option<Device>,
        from: Option<Vec<u8>>,
    ) -> Result<Fit> {
        let Settings { overrides, validation, task, classes } = serde_json::from_str(&settings)?;
        (data.options.task, data.options.classes) = (task, classes);
        let job = Job {
            overrides,
            validation: validation.map(Validation::Share),
            from: from.map(|bytes| wgpu_mlp::Model::from_bytes(&bytes)).transpose()?,
            device: placement(device),
            ..Job::new(data)
        };
        Ok(Self(job.start_async().await?))
    }

    pub fn device(&self) -> Device {
        Device(self.0.device().clone())
    }

    /// Takes some steps or, if none are given, trains for some time. Returns how far it has come.
    pub async fn advance(&mut self, steps: Option<usize>, milliseconds: u32) -> Result<String> {
        let time = Budget::Time(Duration::from_millis(milliseconds.into()));
        self.0.advance_by_async(steps.map_or(time, |steps| Budget::Steps(steps.max(1)))).await?;
        let (run, epoch) = (self.0.run(), self.0.run().history().epochs.last());
        let progress = json!({
            "steps": run.steps_done(),
            "totalSteps": run.total_steps(),
            "isOver": run.is_over(),
            "epoch": epoch.map_or(0, |it| it.number),
            "loss": epoch.map(|it| it.training.loss),
            "accuracy": epoch.and_then(|it| it.training.accuracy),
            "validationLoss": epoch.and_then(|it| it.validation).map(|it| it.loss),
        });
        Ok(progress.to_string())
    }

    pub async fn model(&mut self) -> Result<Model> {
        Model::new(self.0.model_async().await?, self.0.device().into())
    }

    pub async fn finish(self) -> Result<Model> {
        let device = self.0.device().into();
        Model::new(self.0.finish_async().await?.model, device)
    }
}

//! What to train, on what, and how.

use std::path::PathBuf;

use super::model::Model;
use super::overrides::Overrides;
use super::placement::Placement;
use crate::read::Data;
use crate::train::Checkpoint;

/// Everything that `mlp train` is told. [`Job::train`] does the job, [`Job::run`] adds files,
/// progress and interruption, and [`Job::start`] lets you advance it yourself.
///
/// ```
/// use wgpu_mlp::data::table::{Column, Frame};
/// use wgpu_mlp::{Answer, Data, DeviceOptions, Job};
///
/// let pets = Frame::new([
///     ("kg", Column::Numbers(vec![3.5, 4.1, 2.9, 21.5, 30.2, 18.4])),
///     ("pet", Column::categories(["cat", "cat", "cat", "dog", "dog", "dog"])),
/// ])?;
/// let mut job = Job::new(Data::from(pets).target("pet"));
/// job.overrides.hidden = Some(vec![16]);
/// let model = job.train()?.model;
///
/// let new = Frame::new([("kg", Column::Numbers(vec![25.0]))])?;
/// let predictions = model.predict(new, DeviceOptions::default())?;
/// assert_eq!(predictions.answers, [Answer::Class("dog".into())]);
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
pub struct Job {
    /// The rows to train on.
    pub data: Data,
    /// The settings that are not left to the recipe.
    pub overrides: Overrides,
    /// Rows to score after each epoch, so that the best epoch is kept. `None` leaves it to the recipe.
    pub validation: Option<Validation>,
    /// A weight for each row that has a target.
    pub row_weights: Option<Vec<f32>>,
    /// A model to go on training, with its layers, columns and classes.
    pub from: Option<Model>,
    /// With `from`: the checkpoint at the end of the run that made it. Its optimizer goes on, and
    /// arrays are scaled as they were then, so that rows can be trained on as they arrive.
    pub optimizer: Option<Checkpoint>,
    /// The same job's checkpoint to take up, with the model that its file opens as.
    pub resume: Option<(Model, Checkpoint)>,
    /// Where to run.
    pub device: Placement,
}

/// The rows that a run is scored on.
pub enum Validation {
    /// A share of the training rows, stratified by class, or 0 for none.
    Share(f64),
    /// Rows of their own.
    Data(Box<Data>),
}

impl Job {
    /// Leaves everything but the data to the recipe, and to `auto`.
    pub fn new(data: impl Into<Data>) -> Self {
        Self {
            data: data.into(),
            overrides: Overrides::default(),
            validation: None,
            row_weights: None,
            from: None,
            optimizer: None,
            resume: None,
            device: Placement::default(),
        }
    }

    /// The files that it reads, which an output must not replace.
    pub fn files(&self) -> Vec<PathBuf> {
        match &self.validation {
            Some(Validation::Data(own)) => [self.data.files(), own.files()].concat(),
            _ => self.data.files(),
        }
    }
}

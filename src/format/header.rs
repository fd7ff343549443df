//! The JSON in a model file. Settings have types of their own here, so that a new option in the
//! library changes no file unless it is added here too, with a default for the files that lack it.

use serde::{Deserialize, Serialize};

use crate::estimator::{Scaling, Training};
use crate::network::{
    Architecture, Counters, FitOptions, Loss, Optimizer, OptimizerKind, Schedule,
};
use crate::read::Size;
use crate::table::Encoding;
use crate::train::{History, Position};

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub version: u64,
    pub architecture: Architecture,
    pub loss: Loss,
    pub classes: Vec<String>,
    /// Version 1 lacks it: there, a model with no record of its training or columns is assumed.
    pub assumed: Option<bool>,
    pub encoding: Option<Encoding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub picture: Option<Size>,
    pub training: Option<SavedTraining>,
    pub checkpoint: Option<SavedRun>,
    /// How many members follow the first, and in a checkpoint, their runs.
    #[serde(default)]
    pub others: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_runs: Vec<SavedRun>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub residuals: Vec<Vec<f64>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedTraining {
    rows: usize,
    device: String,
    options: SavedOptions,
    history: History,
    #[serde(default)]
    scaling: Scaling,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedRun {
    pub options: SavedOptions,
    pub counters: Counters,
    pub progress: Position,
    pub moments: usize,
    pub best: bool,
    /// Whether the run is on scaled arrays, and so has weights of its own beside the model's.
    #[serde(default)]
    pub scaled: bool,
    /// Its GPU and tuning. Tunings may change between releases, and a run goes on without one.
    #[serde(default)]
    pub origin: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedOptions {
    epochs: usize,
    steps: Option<usize>,
    batch: usize,
    optimizer: SavedOptimizer,
    learning_rate: f64,
    schedule: Schedule,
    warmup: usize,
    gamma: f64,
    dropout: Vec<f64>,
    l2: f64,
    clip: Option<f64>,
    #[serde(default = "one")]
    lookup_rate: f64,
    #[serde(default)]
    lookup_decay: f64,
    label_smoothing: f64,
    class_weights: Vec<f32>,
    patience: Option<usize>,
    tolerance: Option<f64>,
    shuffle: bool,
    seed: u64,
}

fn one() -> f64 {
    1.0
}

#[derive(Serialize, Deserialize)]
struct SavedOptimizer {
    kind: OptimizerKind,
    momentum: f64,
    beta2: f64,
    epsilon: f64,
    weight_decay: f64,
    #[serde(default)]
    nesterov: bool,
}

/// Converts both ways. Every field is named, so a new one on either side does not compile until it
/// has been given a place.
macro_rules! mirror {
    ($saved:ident, $own:ident: $($field:ident)+) => {
        mirror!($saved => $own: $($field)+);
        mirror!($own => $saved: $($field)+);
    };
    ($from:ident => $to:ident: $($field:ident)+) => {
        impl From<$from> for $to {
            fn from($from { $($field),+ }: $from) -> Self {
                Self { $($field: $field.into()),+ }
            }
        }
    };
}

mirror!(SavedTraining, Training: rows device options history scaling);
mirror!(SavedOptimizer, Optimizer: kind momentum beta2 epsilon weight_decay nesterov);
mirror!(SavedOptions, FitOptions: epochs steps batch optimizer learning_rate schedule warmup gamma dropout
    l2 clip lookup_rate lookup_decay label_smoothing class_weights patience tolerance shuffle seed);

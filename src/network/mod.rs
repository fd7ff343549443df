//! Plain data that knows no device: networks, losses, optimizers, data sets and training state.

mod activation;
mod architecture;
mod dataset;
pub(crate) mod dropout;
mod embedding;
pub(crate) mod frequency;
mod grid;
pub(crate) mod level;
mod lookup;
mod loss;
mod matrix;
mod mlp;
mod objective;
mod optimizer;
mod options;
mod parameters;
pub(crate) mod random;
pub(crate) mod real;
pub(crate) mod samples;
mod schedule;
mod state;
mod step;
mod task;

pub use activation::Activation;
pub(crate) use activation::DerivativeSource;
pub use architecture::{Architecture, Layer};
pub use dataset::{Dataset, Targets};
pub(crate) use dataset::{RowTarget, Storage, TargetUse, check_finite, hold_out};
pub use embedding::{Embedding, EmbeddingLevel};
pub use grid::{Axis, HashGrid};
pub(crate) use lookup::{Corner, Lookup};
pub use loss::Loss;
pub use matrix::Matrix;
pub(crate) use matrix::{distance, first_non_finite, largest_magnitude, norm, relative_error};
pub use mlp::Mlp;
pub(crate) use objective::Objective;
pub use optimizer::{Optimizer, OptimizerKind};
pub(crate) use optimizer::{Update, clip_factor};
pub use options::FitOptions;
pub use parameters::Parameters;
pub use schedule::Schedule;
pub(crate) use state::{Counters, State};

pub(crate) use step::{Step, StepSettings, Totals, Work};
pub use task::Task;

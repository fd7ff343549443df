//! The whole job: data and the user's overrides in, a [`Model`] and its scores out.

mod answers;
mod calibration;
mod decisions;
mod evaluation;
mod field;
mod fit;
mod folds;
mod importance;
mod inputs;
mod job;
mod labelled;
mod loaded;
pub mod metrics;
mod model;
mod overrides;
mod placement;
mod prepare;
mod ranking;
mod reading;
mod recipe;
mod render;
mod scaling;
mod trained;

pub use answers::{Answers, Predictions};
pub use evaluation::{Evaluation, FoldScore, Scores, TargetScore};
pub use field::GridOverrides;
pub use fit::Fit;
pub use importance::Importance;
pub use job::{Job, Validation};
pub use loaded::LoadedModel;
pub use model::{Answer, Meaning, Model, Training};
pub use overrides::{ClassWeights, Overrides};
pub use placement::Placement;
pub use recipe::Recipe;
pub(crate) use scaling::Scaling;
pub use trained::Trained;

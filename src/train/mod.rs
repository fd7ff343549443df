//! The one training loop, and what surrounds it: prediction, history and checkpoints.

mod checkpoint;
mod fit;
mod history;
mod predictor;
mod run;
mod trainer;

pub use checkpoint::Checkpoint;
pub(crate) use checkpoint::{Origin, Position, Snapshot};
pub use history::{Epoch, History, Score};
pub use predictor::{LayerTrace, Predictor};
pub use run::{Budget, Event, Member, Run};
pub use trainer::{Gradients, Trainer};

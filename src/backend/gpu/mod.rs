//! The GPU backend, and the parts of it that an application embeds.
//!
//! A pure function turns an architecture, a pass and an adapter's capabilities into a plan: a list
//! of dispatches (`plan`), each a template from `shaders/` with its settings (`shader`). Pipelines,
//! buffers and bind groups are created from it once (`program`), and a step only replays it into an
//! encoder. None of that submits or waits. That is left to the `driver` under
//! [`Trainer`](crate::Trainer), or to the application that uses [`GpuMlp`].

mod adapters;
mod context;
mod cooperative;
mod driver;
mod embed;
mod export;
mod kernel;
mod parameters;
mod plan;
mod precision;
mod program;
mod saved;
mod shader;
#[cfg(test)]
mod tests;
mod tiles;
mod tuning;
mod uniforms;
mod wait;

pub use context::Gpu;
pub(crate) use driver::Driver;
pub use embed::{
    FrameRows, GpuMlp, MovingAverage, Recording, StepReport, Supervision, TrainingBuffers,
};
pub use export::WgslOptions;
pub(crate) use export::{pack_parameters, to_wgsl};
pub use precision::Precision;
pub use saved::{Crossover, SavedTuning};
pub use tiles::{CooperativeTile, FusedTile, Tile};
pub use tuning::Tuning;

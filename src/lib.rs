//! Multilayer perceptrons on any Vulkan, Metal or DX12 GPU, or on the CPU.
//!
//! ```
//! use wgpu_mlp::{Activation::*, Architecture, Device, FitOptions, Loss, Mlp, Trainer, data};
//!
//! let (train, test) = data::spirals(1000, 3, 0)?.split(0.2, 0)?;
//! let architecture = Architecture::new(2).layer(64, Relu).layer(3, Identity);
//! let mut trainer = Trainer::new(&Device::auto()?, Mlp::random(architecture, 42)?, Loss::CrossEntropy)?;
//! trainer.fit(&train, &FitOptions { epochs: 200, learning_rate: 0.03, ..Default::default() })?;
//! assert!(trainer.evaluate(&test)?.accuracy > Some(0.9));
//! # Ok::<(), wgpu_mlp::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | go from data to a model, as the command does | [`Job`], [`Data`], [`Overrides`]; [`Fit`] to advance it yourself |
//! | score it, or get its answers | [`Model::evaluate`], [`Model::predict`]; [`LoadedModel`] to ask often |
//! | save, load, import or export it | [`Model`] |
//! | describe a network, and read or set its weights | [`Architecture`], [`Mlp`], [`Parameters`] |
//! | train that | [`Trainer`], [`FitOptions`], [`Dataset`]; [`Run`] for progress and checkpoints |
//! | run that | [`Predictor`] |
//! | choose where | [`Device`], [`DeviceOptions`]; [`tune`] to fit the kernels to your GPU |
//! | read arrays and tables | [`data`] |
//! | run or train it inside your own wgpu frame | [`gpu::GpuMlp`] |
//!
//! A call that may wait for a device is `async`, and has a blocking twin everywhere but in a browser.
//!
//! The default feature `cli` builds the `mlp` command, and turns on `table` (CSV files), `arrow`, `parquet`,
//! `picture` and `onnx`.
#![warn(missing_docs)]
#![cfg_attr(optimize_attribute, feature(optimize_attribute))]

mod backend;
pub mod bench;
#[cfg(not(target_family = "wasm"))]
mod blocking;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod command;
pub mod data;
mod error;
mod estimator;
mod files;
mod format;
mod named;
mod network;
mod platform;
mod read;
mod table;
mod train;
#[cfg(not(target_family = "wasm"))]
pub mod tune;
#[cfg(not(target_family = "wasm"))]
mod workflow;

pub use backend::gpu::Precision;
pub use backend::{Choice, Device, DeviceOptions, Workload, gpu};
pub use error::{Error, Result};
pub use estimator::{
    Answer, Answers, ClassWeights, Evaluation, Fit, FoldScore, GridOverrides, Importance, Job,
    LoadedModel, Meaning, Model, Overrides, Placement, Predictions, Recipe, Scores, TargetScore,
    Trained, Training, Validation, metrics,
};
pub use files::{AtomicFile, check_outputs, check_writable, write_atomically};
pub use network::{
    Activation, Architecture, Axis, Dataset, Embedding, EmbeddingLevel, FitOptions, HashGrid,
    Layer, Loss, Matrix, Mlp, Optimizer, OptimizerKind, Parameters, Schedule, Targets,
};
pub use read::Data;
pub use train::{
    Budget, Checkpoint, Epoch, Event, Gradients, History, LayerTrace, Member, Predictor, Run,
    Score, Trainer,
};
pub use wgpu;
#[cfg(not(target_family = "wasm"))]
pub use workflow::{Files, Progress, Saved};

/// Runs the manual's snippets as doctests.
#[cfg(all(doctest, feature = "cli"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/library.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/tables.md")]
struct Manual;

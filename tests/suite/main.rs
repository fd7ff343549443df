//! The test suite, as one binary so that it links once and shares its GPU pipelines.

mod agreement;
#[cfg(feature = "cli")]
mod command;
mod common;
mod damaged;
mod devices;
mod embedding;
#[cfg(feature = "cli")]
mod ensembles;
mod epochs;
mod files;
mod frame_loop;
mod fused_cooperative;
mod grid;
mod known_values;
mod learning;
#[cfg(feature = "cli")]
mod lost_work;
mod members;
mod memory;
mod own_losses;
#[cfg(feature = "cli")]
mod pictures;
mod plain_layer;
mod pytorch;
mod runs;
#[cfg(feature = "cli")]
mod shell;
#[cfg(feature = "cli")]
mod tables;
#[cfg(feature = "cli")]
mod tuning;
#[cfg(feature = "cli")]
mod version_1;
#[cfg(feature = "cli")]
mod workflow;
#[cfg(feature = "cli")]
mod wrong_answers;

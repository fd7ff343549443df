//! Finding the fastest tuning for an adapter, by timing it. Nothing else in the library does so.
//!
//! The search starts from the built-in tuning, and keeps each change that makes a few typical
//! training steps faster and still agrees with the reference.
//!
//! ```no_run
//! use std::time::Duration;
//! use wgpu_mlp::gpu::Gpu;
//!
//! let gpu = pollster::block_on(Gpu::best())?;
//! let report = wgpu_mlp::tune::sweep(&gpu, Duration::from_secs(60), |_| ())?;
//! report.result.save()?;
//! let gpu = gpu.with_tuning(report.result.tuning);
//! # Ok::<(), wgpu_mlp::Error>(())
//! ```

mod changes;
mod search;
mod trial;

#[cfg(test)]
pub(crate) use changes::{list_cooperative_tunings, one_tile_tunings};
#[cfg(test)]
pub(crate) use search::find_error_for;
pub use search::{Report, Timing, sweep};

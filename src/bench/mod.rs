//! Timing a training step on a device, and holding its results to the reference.

mod agreement;
mod timing;

pub use agreement::Agreement;
#[cfg(feature = "cli")]
pub(crate) use timing::{Stopwatch, median, rows_for, sample};
pub use timing::{Timing, time_training};

use crate::Loss;

/// The standard workloads: each one's name, its widths from input to output, its batch and its loss.
pub const WORKLOADS: [(&str, &[usize], usize, Loss); 4] = [
    ("tabular", &[32, 128, 128, 2], 128, Loss::CrossEntropy),
    ("book", &[784, 256, 10], 256, Loss::CrossEntropy),
    ("narrow", &[32, 64, 64, 64, 4], 16384, Loss::Mse),
    ("wide", &[1024, 1024, 1024, 1024, 16], 1024, Loss::CrossEntropy),
];

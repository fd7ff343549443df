//! Generated data sets.

use rand::RngExt;

use super::random::{Purpose, generator};
use super::{Architecture, Dataset, Loss, Matrix};
use crate::Result;
use crate::error::ensure;

/// Points of the square -1..1 on interleaved spiral arms, one for each class. No straight line
/// separates them.
pub fn spirals(rows: usize, classes: usize, seed: u64) -> Result<Dataset> {
    ensure!(classes > 0, Settings, "spirals need at least one class");
    let mut random = generator(seed, Purpose::Samples);
    let points = (0..rows).flat_map(|row| {
        let radius = 0.08 + 0.9 * random.random::<f32>();
        let arm = ((row % classes) as f32 + 0.4 * random.random::<f32>()) / classes as f32;
        let (sine, cosine) = (std::f32::consts::TAU * (arm + radius)).sin_cos();
        [radius * cosine, radius * sine]
    });
    let labels: Vec<u32> = (0..rows).map(|row| (row % classes) as u32).collect();
    Dataset::new(Matrix::new(points.collect(), 2)?, labels)
}

/// Random inputs of unit variance, with random targets of the kind that `loss` usually takes: for
/// benchmarks and tests.
pub fn noise(architecture: &Architecture, loss: Loss, rows: usize, seed: u64) -> Result<Dataset> {
    architecture.validate()?;
    let mut random = generator(seed, Purpose::Samples);
    let mut fill = |columns| {
        Matrix::from_fn(rows, columns, |_, _| (random.random::<f32>() - 0.5) * 12f32.sqrt())
    };
    let (inputs, outputs) = (fill(architecture.inputs()), architecture.outputs());
    if matches!(loss, Loss::CrossEntropy | Loss::BinaryCrossEntropy) {
        let classes = loss.classes(outputs) as u32;
        return Dataset::new(
            inputs,
            (0..rows).map(|_| random.random_range(0..classes)).collect::<Vec<_>>(),
        );
    }
    Dataset::new(inputs, fill(outputs))
}

//! Recipes for a field: a picture, or any function of a few coordinates.

use std::collections::HashSet;

use super::recipe::Recipe;
use crate::Result;
use crate::error::ensure;
use crate::network::{Activation, Axis, Dataset, FitOptions, HashGrid, Optimizer};
use crate::read::Size;

/// The settings of a [`HashGrid`] that should not be left to the recipe. Its domain is that of the data.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the undocumented fields are those of `HashGrid`")]
pub struct GridOverrides {
    /// How many of the first inputs are coordinates, if not all are. With 0, there is no grid.
    pub dimensions: Option<usize>,
    pub levels: Option<usize>,
    pub features: Option<usize>,
    pub log2_entries: Option<u32>,
    pub coarsest: Option<u32>,
    /// The cells of the last level, along the axis that has the most.
    pub finest: Option<u32>,
}

impl GridOverrides {
    /// The grid for some rows, which are the pixels of a picture if that has a `size`.
    pub(super) fn grid(&self, data: &Dataset, size: Option<Size>) -> Result<HashGrid> {
        let (columns, rows) = (data.columns(), data.rows());
        let dimensions = self.dimensions.unwrap_or(columns);
        ensure!(
            dimensions <= columns.min(4),
            Settings,
            "a grid takes 1 to 4 of the data's {columns} inputs, not {dimensions}\n  tell `grid` how many of the first are coordinates"
        );
        let mut axes: Vec<Axis> =
            (0..dimensions).map(|axis| self::axis(data, axis, dimensions)).collect();
        for (axis, pixels) in axes.iter_mut().zip(size.iter().flat_map(|it| [it.width, it.height]))
        {
            axis.finest = (pixels as u32 - 1).clamp(1, 1 << 22);
        }
        let most = axes.iter().map(|axis| axis.finest).max().unwrap_or(1);
        for axis in &mut axes {
            let share = f64::from(axis.finest) / f64::from(most);
            axis.finest =
                self.finest.map_or(axis.finest, |it| (share * f64::from(it)).ceil() as u32);
        }
        // Every pixel of a picture is seen, so there is nothing to lose by starting fine.
        let (features, coarsest) = if size.is_some() { (2, 32) } else { (4, 8) };
        Ok(HashGrid {
            axes,
            levels: self.levels.unwrap_or(8),
            features: self.features.unwrap_or(features),
            log2_entries: self.log2_entries.unwrap_or((rows / 32).max(1).ilog2().clamp(16, 19)),
            coarsest: self.coarsest.unwrap_or(coarsest),
        })
    }
}

/// The range of an input, with a cell for each gap between the rows: exactly so if they lie on a
/// lattice, and on average if they are scattered.
fn axis(data: &Dataset, axis: usize, dimensions: usize) -> Axis {
    let values = (0..data.rows()).map(|row| data.input(row)[axis]);
    let (low, high) =
        values.clone().fold((f32::MAX, f32::MIN), |(low, high), it| (low.min(it), high.max(it)));
    let spread = (data.rows() as f64).powf(1.0 / dimensions as f64);
    // A step with no common factor with a lattice's lines meets every one of them.
    let sample = (0..data.rows().min(1 << 16))
        .map(|at| data.input((at as u64 * 1_000_003 % data.rows() as u64) as usize)[axis]);
    let distinct = sample.map(f32::to_bits).collect::<HashSet<_>>().len() as f64;
    let finest =
        if distinct <= 8.0 * spread && dimensions > 1 { distinct - 1.0 } else { spread / 2.0 };
    let high = if high > low { high } else { low + low.abs().max(1.0) };
    Axis { low, high, finest: (finest as u32).clamp(1, 1 << 22) }
}

impl Recipe {
    /// For this many rows of coordinates on a grid. The network can be small, since the grid holds
    /// the detail.
    #[must_use]
    pub fn for_grid(self, rows: usize, grid: HashGrid) -> Self {
        let options = field_options(rows, (rows / 16).clamp(16, 4096), 1000, 0.01);
        Self {
            hidden: vec![64, 64],
            activation: Activation::Relu,
            grid: Some(grid),
            validation: 0.0,
            options,
            ..self
        }
    }

    /// For a picture of this many pixels, on a grid.
    #[must_use]
    pub fn for_picture(self, pixels: usize, grid: HashGrid) -> Self {
        let options = field_options(pixels, pixels.min(4096), 1600, 0.02);
        Self { hidden: vec![64], options, ..self.for_grid(pixels, grid) }
    }

    /// For this many rows of coordinates with a frequency encoding, or none.
    #[must_use]
    pub fn for_frequencies(self, rows: usize) -> Self {
        let options = field_options(rows, (rows / 16).clamp(16, 1024), 4000, 0.01);
        Self {
            hidden: vec![128; 3],
            activation: Activation::Relu,
            validation: 0.0,
            options,
            ..self
        }
    }
}

/// A field is there to be fitted closely, so nothing holds it back. Its gradients are small, and
/// Adam's usual ε would swamp them. The run has `steps` steps, rounded up to whole epochs.
fn field_options(rows: usize, batch: usize, steps: usize, learning_rate: f64) -> FitOptions {
    FitOptions {
        epochs: steps.div_ceil(rows.div_ceil(batch.max(1)).max(1)),
        batch,
        optimizer: Optimizer { beta2: 0.99, epsilon: 1e-15, ..Optimizer::ADAM },
        learning_rate,
        schedule: crate::Schedule::OneCycle,
        ..FitOptions::default()
    }
}

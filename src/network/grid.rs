//! The multiresolution hash grid of Müller et al., "Instant Neural Graphics Primitives" (2022).

use serde::{Deserialize, Serialize};

use super::level::{Level, MOST_CELLS};
use crate::Result;
use crate::error::ensure;

/// What the paper's hash multiplies each coordinate of a corner by.
const PRIMES: [u32; 4] = [1, 2_654_435_761, 805_459_861, 3_674_653_429];

/// Grids of growing resolution, with a few trainable numbers at each corner. A point's features
/// are those of its cell, interpolated, from each level in turn. They let a small network learn
/// fine detail in few steps.
///
/// A level with more corners than it may have entries finds them by a hash, so that some corners
/// share an entry. A point outside the domain counts as the nearest one inside.
///
/// ```
/// use wgpu_mlp::{Activation::*, Architecture, Axis, HashGrid};
///
/// let cube = vec![Axis { low: -1.0, high: 1.0, finest: 256 }; 3];
/// let grid = HashGrid { levels: 8, axes: cube, ..HashGrid::new(3) };
/// // A position for the grid, and two more inputs that go straight to the first layer.
/// let architecture = Architecture::new(5).hash_grid(grid).layer(64, Relu).layer(1, Identity);
/// assert_eq!(architecture.shapes().next(), Some((64, 8 * 2 + 2)));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HashGrid {
    /// One for each of its 1 to 4 coordinates.
    pub axes: Vec<Axis>,
    /// How many resolutions there are, from 1 to 32.
    pub levels: usize,
    /// The numbers in an entry: 1, 2, 4 or 8.
    pub features: usize,
    /// A level has at most 2 to the power of this entries.
    pub log2_entries: u32,
    /// The cells of the first level, along the axis that has the most.
    pub coarsest: u32,
}

// A grid whose bounds are not finite is refused.
impl Eq for HashGrid {}

/// One coordinate of a [`HashGrid`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    /// Where the domain starts.
    pub low: f32,
    /// Where it ends.
    pub high: f32,
    /// The cells between those, on the last level.
    pub finest: u32,
}

impl HashGrid {
    /// 16 levels of 2 features and up to 2¹⁵ entries, with 16 to 512 cells from 0 to 1 on each axis.
    pub fn new(dimensions: usize) -> Self {
        // One axis too many is enough for the grid to be refused.
        let axes = vec![Axis { low: 0.0, high: 1.0, finest: 512 }; dimensions.min(5)];
        Self { axes, levels: 16, features: 2, log2_entries: 15, coarsest: 16 }
    }

    fn finest(&self) -> u32 {
        self.axes.iter().map(|axis| axis.finest).max().unwrap_or(1)
    }

    /// Cells grow by one factor from level to level.
    pub(super) fn levels(&self) -> Vec<Level> {
        let shrink = (f64::from(self.coarsest) / f64::from(self.finest())).min(1.0);
        let (count, most) = (self.levels.min(32), 1u64 << self.log2_entries.min(24));
        let mut start = 0;
        let level = |index: usize| {
            let to_go = (count - 1 - index) as f64 / (count - 1).max(1) as f64;
            let (mut level, mut corners) = (Level { start, ..Level::default() }, 1u64);
            for (at, axis) in self.axes.iter().enumerate().take(4) {
                // A file must mean the same everywhere, and the system's `pow` varies.
                let cells = (f64::from(axis.finest) * libm::pow(shrink, to_go)).round().max(1.0);
                level.low[at] = axis.low;
                level.scale[at] = (cells / (f64::from(axis.high) - f64::from(axis.low))) as f32;
                (level.cells[at], level.strides[at]) = (cells as u32, corners as u32);
                corners = corners.saturating_mul(cells as u64 + 1);
            }
            if corners > most {
                (level.hashed, level.strides) = (1, PRIMES);
            }
            level.entries = corners.min(most) as u32;
            start += level.entries;
            level
        };
        (0..count).map(level).collect()
    }

    pub(super) fn validate(&self) -> Result<()> {
        let sizes = [
            ("coordinates", self.axes.len(), 4),
            ("levels", self.levels, 32),
            ("as the log2 of its entries", self.log2_entries as usize, 24),
            ("cells on its first level", self.coarsest as usize, MOST_CELLS),
        ];
        let cells = self.axes.iter().map(|it| ("cells on an axis", it.finest as usize, MOST_CELLS));
        for (noun, count, most) in sizes.into_iter().chain(cells) {
            ensure!(
                (1..=most).contains(&count),
                Shape,
                "a grid takes 1 to {most} {noun}, not {count}"
            );
        }
        let features = self.features;
        ensure!(
            [1, 2, 4, 8].contains(&features),
            Shape,
            "a grid takes 1, 2, 4 or 8 features, not {features}"
        );
        for Axis { low, high, finest } in &self.axes {
            let usable = low < high && (high - low).is_finite();
            ensure!(
                usable && (*finest as f32 / (high - low)).is_finite(),
                Shape,
                "a grid's axis cannot run from {low} to {high}"
            );
        }
        Ok(())
    }
}

impl std::fmt::Display for HashGrid {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { levels, features, log2_entries, coarsest, .. } = self;
        let finest: Vec<String> = self.axes.iter().map(|axis| axis.finest.to_string()).collect();
        let (coarsest, finest) = (self.finest().min(*coarsest), finest.join("×"));
        write!(
            formatter,
            "grid {levels}×{features} ({coarsest} to {finest} cells, 2^{log2_entries})"
        )
    }
}

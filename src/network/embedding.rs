//! Trainable vectors for single inputs: categories, and numbers.

use std::f32::consts::TAU;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::level::{Level, MOST_CELLS};
use crate::Result;
use crate::error::ensure;

/// A network's first inputs, each replaced by trainable features. It is the same lookup as a
/// [`HashGrid`](crate::HashGrid)'s, with levels of one coordinate that read different inputs.
///
/// ```
/// use wgpu_mlp::{Activation::*, Architecture, Embedding, EmbeddingLevel};
///
/// // A shop's number, from 1 to 1,000, becomes 8 features. Two more inputs pass by.
/// let shop = EmbeddingLevel { input: 0, cells: 1000, is_category: true };
/// let embedding = Embedding { features: 8, levels: vec![shop] };
/// let architecture = Architecture::new(3).embedding(embedding).layer(1, Identity);
/// assert_eq!(architecture.shapes().next(), Some((1, 8 + 2)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Embedding {
    /// The numbers in an entry: 1, 2, 4 or 8.
    pub features: usize,
    /// At least one for each input that it takes, in the order of the inputs.
    pub levels: Vec<EmbeddingLevel>,
}

/// One vector of features for one input, from a table of `cells` + 1 entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EmbeddingLevel {
    /// The input that it reads.
    pub input: usize,
    /// The gaps between its entries.
    pub cells: usize,
    /// A category is the number of its entry, of which 0 starts as zeros and is for unknown ones.
    /// Any other input runs from 0 at the first entry to 1 at the last, and is interpolated.
    pub is_category: bool,
}

impl Embedding {
    /// How many inputs it takes.
    pub(super) fn inputs(&self) -> usize {
        self.levels.last().map_or(0, |last| last.input.saturating_add(1))
    }

    pub(super) fn levels(&self) -> Vec<Level> {
        let mut start = 0u32;
        let level = |own: &EmbeddingLevel| {
            let cells = own.cells.min(MOST_CELLS) as u32;
            let mut level =
                Level { input: own.input as u32, start, entries: cells + 1, ..Level::default() };
            (level.cells[0], level.strides[0]) = (cells, 1);
            level.scale[0] = if own.is_category { 1.0 } else { cells as f32 };
            start = start.saturating_add(level.entries);
            level
        };
        self.levels.iter().map(level).collect()
    }

    /// A number's features start as slow waves, so that neighbouring entries are alike. A large
    /// category's start near zero, since some may be seen too seldom to unlearn where they started.
    pub(super) fn initialize(&self, mut entries: &mut [f32], random: &mut impl RngExt) {
        for &EmbeddingLevel { cells, is_category, .. } in &self.levels {
            let own;
            (own, entries) = entries.split_at_mut((cells + 1) * self.features);
            if is_category || cells <= 4 {
                let (bound, first) =
                    (if cells <= 12 { 1.0 } else { 0.02 }, usize::from(is_category));
                own[first * self.features..].fill_with(|| random.random_range(-bound..bound));
                continue;
            }
            for feature in 0..self.features {
                let (turns, phase) = (3.0 * random.random::<f32>(), random.random::<f32>());
                for (entry, value) in own[feature..].iter_mut().step_by(self.features).enumerate() {
                    *value = libm::sinf(TAU * (turns * entry as f32 / cells as f32 + phase));
                }
            }
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        let features = self.features;
        ensure!(
            [1, 2, 4, 8].contains(&features),
            Shape,
            "an embedding takes 1, 2, 4 or 8 features, not {features}"
        );
        let in_order = self.levels.windows(2).all(|it| it[1].input.wrapping_sub(it[0].input) <= 1);
        ensure!(
            in_order && self.levels.first().is_some_and(|first| first.input == 0),
            Shape,
            "an embedding's levels must read the inputs 0, 1, 2, … in order, and leave none out"
        );
        let fits = self.levels.iter().all(|level| (1..=MOST_CELLS).contains(&level.cells));
        ensure!(fits, Shape, "an embedding's level takes 1 to {MOST_CELLS} cells");
        Ok(())
    }
}

//! The rows of a batch, described without listing them.

use std::ops::Range;
use std::sync::Arc;

use super::Permutation;
use crate::platform::with_widest_simd;

/// One batch of an *order*: a selection of a storage's rows, optionally permuted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchRows<'a> {
    pub selection: &'a Arc<[u32]>,
    pub permutation: Option<Permutation>,
    /// The order's last batch may have fewer rows.
    pub batch_size: usize,
    pub batch_index: usize,
}

impl<'a> BatchRows<'a> {
    /// A whole selection, as one batch.
    pub fn all(selection: &'a Arc<[u32]>) -> Self {
        Self { selection, permutation: None, batch_size: selection.len(), batch_index: 0 }
    }

    /// Its range within the order.
    pub fn get_positions(self) -> Range<usize> {
        let start = self.batch_index * self.batch_size;
        start..self.selection.len().min(start.saturating_add(self.batch_size))
    }

    pub fn row_count(self) -> usize {
        self.get_positions().len()
    }

    /// The same rows in batches of `batch_size`, which must divide its first position.
    pub fn rebatch(self, batch_size: usize) -> impl Iterator<Item = Self> + use<'a> {
        let starts = self.get_positions().step_by(batch_size);
        starts.map(move |start| Self { batch_size, batch_index: start / batch_size, ..self })
    }

    /// Writes the storage's row index for each position of the order from `start`.
    pub fn write_indices(self, start: usize, indices: &mut [u32]) {
        match self.permutation {
            None => indices.copy_from_slice(&self.selection[start..start + indices.len()]),
            Some(permutation) => {
                with_widest_simd(
                    #[inline(always)]
                    || permutation.write_indices(start, indices),
                );
                indices.iter_mut().for_each(|index| *index = self.selection[*index as usize]);
            }
        }
    }

    pub fn to_indices(self) -> Vec<u32> {
        let mut indices = vec![0; self.row_count()];
        self.write_indices(self.get_positions().start, &mut indices);
        indices
    }
}

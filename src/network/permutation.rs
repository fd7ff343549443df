//! The shuffle: a keyed bijection on `0..count`, so that any position's row can be computed
//! independently, and no backend stores or uploads an order. `shaders/shuffle.wgsl` is the same for
//! the GPU.
//!
//! An index is split into `low` and `high` digits, whose ranges multiply to slightly more than
//! `count`. Each round of a Feistel network adds a keyed hash of one digit to the other, which is
//! invertible. A result of `count` or more is permuted again (cycle walking), which is rare.

use rand::RngExt;

use super::random::{Purpose, generator, hash_bits};

/// Smaller digits would mix poorly, so a small count walks a domain of at least 2⁴ × 2⁴.
const MIN_DIGIT_BITS: u32 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Permutation {
    pub count: u32,
    /// One for each pair of rounds.
    pub keys: [u32; 4],
    /// The range of `low` is a power of two. That of `high` is at most 2¹⁶.
    pub low_bit_count: u32,
    pub high_count: u32,
}

impl Permutation {
    pub fn new(count: usize, seed: u64, epoch: usize) -> Self {
        let count = count as u32;
        let low_bit_count = count.bit_width().div_ceil(2).max(MIN_DIGIT_BITS);
        let high_count = count.div_ceil(1 << low_bit_count).max(1 << MIN_DIGIT_BITS);
        let keys = generator(seed, Purpose::Shuffle { epoch }).random();
        Self { count, keys, low_bit_count, high_count }
    }

    #[inline(always)]
    fn apply_rounds(&self, index: u32) -> u32 {
        let low_mask = (1 << self.low_bit_count) - 1;
        let (mut low, mut high) = (index & low_mask, index >> self.low_bit_count);
        for key in self.keys {
            low = low.wrapping_add(hash_bits(high ^ key)) & low_mask;
            let offset =
                (hash_bits(low.wrapping_add(!key)) >> 16).wrapping_mul(self.high_count) >> 16;
            high = high.wrapping_add(offset);
            high = high.min(high.wrapping_sub(self.high_count));
        }
        (high << self.low_bit_count) | low
    }

    /// Writes the images of the positions from `start`.
    #[inline(always)]
    pub fn write_indices(&self, start: usize, indices: &mut [u32]) {
        // The cycle walk is a separate loop, so that this one vectorises.
        for (offset, index) in indices.iter_mut().enumerate() {
            *index = self.apply_rounds((start as u32).wrapping_add(offset as u32));
        }
        for index in indices {
            while *index >= self.count {
                *index = self.apply_rounds(*index);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draw_order(count: usize, seed: u64, epoch: usize) -> Vec<u32> {
        let mut order = vec![0; count];
        Permutation::new(count, seed, epoch).write_indices(0, &mut order);
        order
    }

    /// Pearson's test, at five standard deviations, that all cells are equally likely.
    #[track_caller]
    fn assert_uniform(counts: &[usize], label: &str) {
        let expected = counts.iter().sum::<usize>() as f64 / counts.len() as f64;
        let statistic: f64 =
            counts.iter().map(|&count| (count as f64 - expected).powi(2) / expected).sum();
        let freedom = (counts.len() - 1) as f64;
        assert!(statistic < freedom + 5.0 * (2.0 * freedom).sqrt(), "{label}: χ² = {statistic}");
    }

    #[test]
    fn every_count_gives_a_permutation() {
        for count in (1..=600).chain([1023, 1024, 1025, 4097, 65_535, 65_537, 1_000_003]) {
            let mut order = draw_order(count, count as u64, 3);
            order.sort_unstable();
            assert!(order.into_iter().eq(0..count as u32), "{count}");
        }
    }

    #[test]
    fn the_largest_count_gives_distinct_indices_in_range() {
        let (count, mut indices) = (u32::MAX as usize, vec![0; 100_000]);
        Permutation::new(count, 0, 0).write_indices(count - indices.len(), &mut indices);
        indices.sort_unstable();
        assert!(indices.is_sorted_by(|a, b| a < b) && indices[99_999] < u32::MAX);
        assert!(indices[0] < 1 << 20 && indices[99_999] > u32::MAX - (1 << 20));
    }

    #[test]
    fn all_orders_of_a_few_rows_are_equally_likely() {
        for (count, order_count) in [(2, 2), (3, 6), (4, 24), (5, 120)] {
            let mut counts = std::collections::BTreeMap::new();
            (0..6000)
                .for_each(|epoch| *counts.entry(draw_order(count, 1, epoch)).or_insert(0) += 1);
            assert_eq!(counts.len(), order_count);
            assert_uniform(&Vec::from_iter(counts.into_values()), &format!("{count} rows"));
        }
    }

    #[test]
    fn a_position_takes_any_row_independently_of_its_neighbour() {
        for count in [7, 17, 100, 255, 256, 257, 1031] {
            let (mut rows, mut distances) = (vec![0; count], vec![0; count - 1]);
            for seed in 0..20 * count as u64 {
                let mut pair = [0; 2];
                Permutation::new(count, seed, 0).write_indices(count / 2, &mut pair);
                rows[pair[0] as usize] += 1;
                distances[(count + pair[1] as usize - pair[0] as usize) % count - 1] += 1;
            }
            assert_uniform(&rows, &format!("rows of {count}"));
            assert_uniform(&distances, &format!("distances of {count}"));
        }
    }

    #[test]
    fn each_batch_samples_all_parts_of_sorted_or_periodic_data() {
        for count in [4099, 65_536, 65_537, 300_007] {
            let (mut by_range, mut by_residue) = (vec![0; 32 * 16], vec![0; 32 * 16]);
            for (position, row) in draw_order(count, 5, 0).into_iter().enumerate() {
                let (batch, row) = (position * 32 / count, row as usize);
                by_range[batch * 16 + row * 16 / count] += 1;
                by_residue[batch * 16 + row % 16] += 1;
            }
            assert_uniform(&by_range, &format!("ranges of {count}"));
            assert_uniform(&by_residue, &format!("residues of {count}"));
        }
    }
}

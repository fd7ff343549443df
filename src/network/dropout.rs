//! Dropout masks, as a hash of (seed, step, layer, row, unit), so that every backend drops the same
//! units and a checkpoint needs no generator state. `shaders/dropout.wgsl` is the same for the GPU.

use super::random::hash_bits;

/// The 32 bits of a seed that masks depend on.
pub(crate) fn key(seed: u64) -> u32 {
    hash_bits(hash_bits((seed >> 32) as u32 ^ 0x9e37_79b9) ^ seed as u32)
}

/// One layer's dropout.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dropout {
    /// A unit whose hash is below this is dropped.
    pub threshold: u32,
    /// What the other units are multiplied by, so that the mean stays the same.
    pub scale: f32,
}

impl Dropout {
    pub const NONE: Self = Self { threshold: 0, scale: 1.0 };

    pub fn new(rate: f64) -> Self {
        Self { threshold: (rate * 2f64.powi(32)) as u32, scale: (1.0 / (1.0 - rate)) as f32 }
    }

    pub fn is_on(self) -> bool {
        self.threshold > 0
    }

    /// The hash that the units of one row of the batch share.
    #[inline(always)]
    pub fn row_key(key: u32, step: u32, layer: usize, row: usize) -> u32 {
        let layer_key = hash_bits(hash_bits(key.wrapping_add(step)).wrapping_add(layer as u32));
        hash_bits(layer_key.wrapping_add(row as u32))
    }

    /// What a unit is multiplied by: 0 or `scale`.
    #[inline(always)]
    pub fn factor(self, row_key: u32, unit: u32) -> f32 {
        if hash_bits(row_key.wrapping_add(unit)) < self.threshold { 0.0 } else { self.scale }
    }
}

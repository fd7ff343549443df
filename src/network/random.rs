//! Seeded generators: one independent stream for each use of a seed.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

pub(crate) enum Purpose {
    Weights,
    Split,
    Samples,
    Shuffle { epoch: usize },
}

pub(crate) fn generator(seed: u64, purpose: Purpose) -> ChaCha8Rng {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    generator.set_stream(match purpose {
        Purpose::Weights => 0,
        Purpose::Split => 1,
        Purpose::Samples => 2,
        Purpose::Shuffle { epoch } => 3 + epoch as u64,
    });
    generator
}

/// Chris Wellons' public-domain `lowbias32` hash. `shaders/hash.wgsl` is the same for the GPU.
#[inline(always)]
pub(crate) fn hash_bits(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x7feb_352d);
    bits = (bits ^ (bits >> 15)).wrapping_mul(0x846c_a68b);
    bits ^ (bits >> 16)
}

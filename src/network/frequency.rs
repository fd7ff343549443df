//! The frequency encoding. `shaders/features.wgsl` is the same for the GPU.
//!
//! A row x becomes x, sin(πx), cos(πx), sin(2πx), cos(2πx), sin(4πx), …, each a block as long as x.

use super::real::Real;

pub(crate) fn width(inputs: usize, octaves: usize) -> usize {
    inputs.saturating_mul(octaves.saturating_mul(2).saturating_add(1))
}

/// The sine and the cosine of 2ᵒᶜᵗᵃᵛᵉ·πx.
#[inline(always)]
fn wave<T: Real>(x: f32, octave: usize) -> (T, T) {
    // Whole turns come off exactly, so high octaves lose no accuracy.
    let turns = T::from(x) * T::from(0.5 * (1u32 << octave) as f32);
    ((turns - turns.round()) * T::of(std::f64::consts::TAU)).sin_cos()
}

/// Fills `features`, whose length gives the number of octaves.
#[inline(always)]
pub(crate) fn encode<T: Real>(row: &[f32], features: &mut [T]) {
    let (plain, waves) = features.split_at_mut(row.len());
    for (feature, &x) in plain.iter_mut().zip(row) {
        *feature = x.into();
    }
    for (octave, blocks) in waves.chunks_exact_mut((2 * row.len()).max(1)).enumerate() {
        let (sines, cosines) = blocks.split_at_mut(row.len());
        for ((sine, cosine), &x) in sines.iter_mut().zip(cosines).zip(row) {
            (*sine, *cosine) = wave(x, octave);
        }
    }
}

/// Turns the derivative by a row's features into that by the row.
#[inline(always)]
pub(crate) fn input_gradient<T: Real>(row: &[f32], by_feature: &[T], by_input: &mut [T]) {
    let (plain, waves) = by_feature.split_at(row.len());
    by_input.copy_from_slice(plain);
    for (octave, blocks) in waves.chunks_exact((2 * row.len()).max(1)).enumerate() {
        let frequency = T::of(std::f64::consts::PI * f64::from(1u32 << octave));
        for (at, (sum, &x)) in by_input.iter_mut().zip(row).enumerate() {
            let (sine, cosine) = wave::<T>(x, octave);
            *sum = *sum + frequency * (blocks[at] * cosine - blocks[row.len() + at] * sine);
        }
    }
}

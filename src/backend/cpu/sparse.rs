//! Matrix products that pass over the zeros of their left operand. After a ReLU, half or more of a
//! layer's values are zero, and so are the same deltas.
//!
//! A row of the result is a sum of rows of the right operand, one for each number that is not zero.
//! That takes a load for every multiply-add, so the right operand is copied, a panel at a time, to
//! where it stays in the L1 cache. It has been measured on x86-64 only.

use pulp::Simd;
use pulp::x86::{V3, V4};

use super::buffer::{Buffer, room, zeros};
use super::view::View;

/// The rows of a panel: as many as a mask has bits.
const DEPTH: usize = 64;
/// The vectors in one of them. Eight sums keep two multiply-add units busy.
const VECTORS: usize = 8;

/// Runs `body` with one instruction set: see `with_widest_simd` for why it must be `FnOnce`.
macro_rules! compiled_for {
    ($simd:expr, $body:expr) => {
        $simd.vectorize(once(
            #[inline(always)]
            || $body,
        ))
    };
}

#[inline(always)]
fn once<F: FnOnce()>(body: F) -> F {
    body
}

/// Room for the operands, which grows to fit the first step.
pub(super) struct Sparse {
    left: Buffer,
    panel: Buffer,
    /// For each [`DEPTH`] numbers of each row of the left operand, which of them are not zero.
    masks: Vec<u64>,
}

impl Default for Sparse {
    fn default() -> Self {
        Self { left: zeros(0), panel: zeros(0), masks: Vec::new() }
    }
}

impl Sparse {
    /// How many of a result's `columns` [`Self::multiply`] works out: whole panels only.
    pub fn covers(columns: usize) -> usize {
        let width = if V4::is_available() { 16 * VECTORS } else { 8 * VECTORS };
        if V3::is_available() { columns / width * width } else { 0 }
    }

    /// Writes those first columns of `left · right` to `out`, row-major, or adds them to it.
    pub fn multiply(&mut self, out: &mut [f32], left: View<'_>, right: View<'_>, add: bool) {
        match (V4::try_new(), V3::try_new()) {
            (Some(simd), _) => {
                compiled_for!(simd, self.multiply_with(simd, *simd, out, [left, right], add))
            }
            (None, Some(simd)) => {
                compiled_for!(simd, self.multiply_with(simd, simd, out, [left, right], add))
            }
            (None, None) => {}
        }
    }

    #[inline(always)]
    fn multiply_with<S: Simd>(
        &mut self,
        simd: S,
        avx: V3,
        out: &mut [f32],
        [left, right]: [View<'_>; 2],
        add: bool,
    ) {
        let (rows, inner, columns) = (left.rows, left.columns, right.columns);
        let width = VECTORS * S::F32_LANES;
        let left = match left.transposed {
            true => {
                let copy = room(&mut self.left, rows * inner);
                transpose_with(avx, copy, inner, left.values, rows, (inner, rows), false);
                copy
            }
            false => left.values,
        };
        self.masks.resize(rows * inner.div_ceil(DEPTH), 0);
        for (row, values) in left.chunks_exact(inner).enumerate() {
            for (block, values) in values.chunks(DEPTH).enumerate() {
                self.masks[block * rows + row] = mask(avx, values);
            }
        }

        let panel = room(&mut self.panel, DEPTH * width);
        for column in (0..columns / width * width).step_by(width) {
            for (start, masks) in (0..inner).step_by(DEPTH).zip(self.masks.chunks_exact(rows)) {
                let depth = DEPTH.min(inner - start);
                if right.transposed {
                    let source = &right.values[column * inner + start..];
                    transpose_with(avx, panel, width, source, inner, (width, depth), false);
                } else {
                    for (step, line) in panel.chunks_exact_mut(width).take(depth).enumerate() {
                        line.copy_from_slice(
                            &right.values[(start + step) * columns + column..][..width],
                        );
                    }
                }
                let lines = S::as_simd_f32s(panel).0.as_chunks::<VECTORS>().0;
                let lines: &[_; DEPTH] = lines.try_into().expect("the panel has that size");
                for (row, &mask) in masks.iter().enumerate() {
                    let out = S::as_mut_simd_f32s(&mut out[row * columns + column..][..width]).0;
                    let out: &mut [_; VECTORS] =
                        out.try_into().expect("it is as wide as the panel");
                    let sums =
                        if add || start > 0 { *out } else { [simd.splat_f32s(0.0); VECTORS] };
                    *out = add_lines(simd, sums, mask, &left[row * inner + start..], lines);
                }
            }
        }
    }
}

/// Adds `values[k]` times line k, for each bit k of the mask.
#[inline(always)]
fn add_lines<S: Simd>(
    simd: S,
    mut sums: [S::f32s; VECTORS],
    mut mask: u64,
    values: &[f32],
    lines: &[[S::f32s; VECTORS]; DEPTH],
) -> [S::f32s; VECTORS] {
    while mask != 0 {
        let step = mask.trailing_zeros() as usize;
        mask &= mask - 1;
        let value = simd.splat_f32s(values[step]);
        for (sum, &line) in sums.iter_mut().zip(&lines[step]) {
            *sum = simd.mul_add_f32s(value, line, *sum);
        }
    }
    sums
}

/// A bit for each of at most 64 values, set where it is not zero.
#[inline(always)]
fn mask(V3 { avx, .. }: V3, values: &[f32]) -> u64 {
    let (eights, rest) = values.as_chunks::<8>();
    let mut mask = rest.iter().rev().fold(0, |mask, &value| mask << 1 | u64::from(value != 0.0));
    for &eight in eights.iter().rev() {
        const DIFFERS: i32 = std::arch::x86_64::_CMP_NEQ_UQ;
        let live = avx._mm256_cmp_ps::<DIFFERS>(pulp::cast(eight), avx._mm256_setzero_ps());
        mask = mask << 8 | avx._mm256_movemask_ps(live) as u64;
    }
    mask
}

/// Writes the transpose of a row-major matrix of this (rows, columns) to `out`, or adds it to it.
pub(super) fn transpose(out: &mut [f32], source: &[f32], shape: (usize, usize), add: bool) {
    let avx = V3::try_new().expect("only a product that the kernel covers is transposed");
    compiled_for!(avx, transpose_with(avx, out, shape.0, source, shape.1, shape, add));
}

#[inline(always)]
fn transpose_with(
    avx: V3,
    out: &mut [f32],
    out_stride: usize,
    source: &[f32],
    stride: usize,
    (rows, columns): (usize, usize),
    add: bool,
) {
    let (whole_rows, whole_columns) = (rows / 8 * 8, columns / 8 * 8);
    for column in (0..whole_columns).step_by(8) {
        for row in (0..whole_rows).step_by(8) {
            let mut block = [[0.0; 8]; 8];
            for (line, eight) in block.iter_mut().enumerate() {
                eight.copy_from_slice(&source[(row + line) * stride + column..][..8]);
            }
            for (line, eight) in transpose_block(avx, block).into_iter().enumerate() {
                let out = &mut out[(column + line) * out_stride + row..][..8];
                match add {
                    true => out.iter_mut().zip(eight).for_each(|(out, value)| *out += value),
                    false => out.copy_from_slice(&eight),
                }
            }
        }
    }
    for row in 0..rows {
        for column in if row < whole_rows { whole_columns } else { 0 }..columns {
            let out = &mut out[column * out_stride + row];
            *out = source[row * stride + column] + if add { *out } else { 0.0 };
        }
    }
}

/// Three rounds of swaps: of single numbers, of pairs, and of halves.
#[inline(always)]
fn transpose_block(V3 { avx, .. }: V3, block: [[f32; 8]; 8]) -> [[f32; 8]; 8] {
    let mut lines: [std::arch::x86_64::__m256; 8] = pulp::cast(block);
    for at in [0, 2, 4, 6] {
        let (a, b) = (lines[at], lines[at + 1]);
        (lines[at], lines[at + 1]) = (avx._mm256_unpacklo_ps(a, b), avx._mm256_unpackhi_ps(a, b));
    }
    for at in [0, 4] {
        let [a, b, c, d] = [lines[at], lines[at + 1], lines[at + 2], lines[at + 3]];
        lines[at] = avx._mm256_shuffle_ps::<0x44>(a, c);
        lines[at + 1] = avx._mm256_shuffle_ps::<0xee>(a, c);
        lines[at + 2] = avx._mm256_shuffle_ps::<0x44>(b, d);
        lines[at + 3] = avx._mm256_shuffle_ps::<0xee>(b, d);
    }
    for at in 0..4 {
        let (a, b) = (lines[at], lines[at + 4]);
        lines[at] = avx._mm256_permute2f128_ps::<0x20>(a, b);
        lines[at + 4] = avx._mm256_permute2f128_ps::<0x31>(a, b);
    }
    pulp::cast(lines)
}

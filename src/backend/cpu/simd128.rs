//! The dense product in WebAssembly. A browser has 14 vector registers to give on x86-64, and `gemm`'s
//! tile needs 16. This one keeps 4 rows × 8 columns of sums in 8.

use std::arch::wasm32::{f32x4_add, f32x4_mul, f32x4_splat, v128};

use super::view::View;

const ROWS: usize = 4;
const COLUMNS: usize = 8;
/// The steps along the inner axis in one panel, which stays in the nearest cache.
const DEPTH: usize = 256;

/// Writes `left · right` to `out`, row-major, or adds it to what is there.
#[target_feature(enable = "simd128")]
pub(super) fn multiply(out: &mut [f32], left: View<'_>, right: View<'_>, add: bool) {
    let strides = |view: View<'_>| (view.strides().0 as usize, view.strides().1 as usize);
    let ((left_step, left_row), (right_column, right_step)) = (strides(left), strides(right));
    let mut panel = [[f32x4_splat(0.0); 2]; DEPTH];
    if !add {
        out.fill(0.0);
    }
    for start in (0..left.columns).step_by(DEPTH) {
        let panel = &mut panel[..DEPTH.min(left.columns - start)];
        for column in (0..right.columns).step_by(COLUMNS) {
            let width = COLUMNS.min(right.columns - column);
            for (step, line) in panel.iter_mut().enumerate() {
                let from = &right.values[(start + step) * right_step + column * right_column..];
                let line: &mut [f32; COLUMNS] = bytemuck::cast_mut(line);
                for at in 0..width {
                    line[at] = from[at * right_column];
                }
            }
            for row in (0..left.rows).step_by(ROWS) {
                // Past the last row, the tile repeats it, and those sums are not kept.
                let from = |at: usize| {
                    &left.values[(row + at).min(left.rows - 1) * left_row + start * left_step..]
                };
                let sums = tile([from(0), from(1), from(2), from(3)], left_step, panel);
                for (at, sums) in sums.iter().enumerate().take(left.rows - row) {
                    add_to(&mut out[(row + at) * right.columns + column..][..width], sums);
                }
            }
        }
    }
}

/// Four rows, whose numbers lie `stride` apart, times a panel.
#[target_feature(enable = "simd128")]
#[inline(never)]
fn tile(rows: [&[f32]; ROWS], stride: usize, panel: &[[v128; 2]]) -> [[v128; 2]; ROWS] {
    // The rows end together, so the last is the shortest.
    assert!(rows[0].len().min(rows[1].len()).min(rows[2].len()) >= rows[3].len());
    assert!(rows[3].len() > (panel.len() - 1) * stride);
    let (mut sums, mut at) = ([[f32x4_splat(0.0); 2]; ROWS], 0);
    for &[low, high] in panel {
        macro_rules! multiply_add {
            ($($row:literal)+) => {$(
                // SAFETY: the assertions above cover the last step, and so every step.
                let factor = f32x4_splat(unsafe { *rows[$row].get_unchecked(at) });
                sums[$row][0] = f32x4_add(sums[$row][0], f32x4_mul(factor, low));
                sums[$row][1] = f32x4_add(sums[$row][1], f32x4_mul(factor, high));
            )+};
        }
        multiply_add!(0 1 2 3);
        at += stride;
    }
    sums
}

#[target_feature(enable = "simd128")]
fn add_to(out: &mut [f32], sums: &[v128; 2]) {
    if let ([low, high], []) = out.as_chunks_mut::<4>() {
        *low = bytemuck::cast(f32x4_add(bytemuck::cast(*low), sums[0]));
        *high = bytemuck::cast(f32x4_add(bytemuck::cast(*high), sums[1]));
    } else {
        let sums: &[f32] = bytemuck::cast_slice(sums);
        out.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
    }
}

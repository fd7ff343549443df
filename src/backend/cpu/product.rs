//! Matrix products on slices: a checked front for `gemm`, with short cuts for a single row, for a
//! layer of very few units, and for an operand that is mostly zeros.

use super::elementwise::vectorized;
use super::view::View;

/// One thread's room for its products.
#[derive(Default)]
pub(super) struct Multiplier {
    #[cfg(target_arch = "x86_64")]
    sparse: super::sparse::Sparse,
    /// For an operand or a result that is easier to work with transposed.
    turned: Vec<f32>,
}

impl Multiplier {
    /// Writes `left · right` to the start of `out`, row-major, or adds it to what is there.
    pub fn multiply(
        &mut self,
        out: &mut [f32],
        left: View<'_>,
        right: View<'_>,
        add: bool,
        threads: usize,
    ) {
        assert_eq!(left.columns, right.rows);
        let out = &mut out[..left.rows * right.columns];
        if left.rows == 1 && !right.transposed && !add && threads == 1 {
            return one_row(out, left.values, right.values);
        }
        if threads == 1 && self.multiply_thin(out, left, right, add) {
            return;
        }
        #[cfg(target_arch = "x86_64")]
        if threads == 1 && self.multiply_sparse(out, left, right, add) {
            return;
        }
        #[cfg(target_arch = "wasm32")]
        super::simd128::multiply(out, left, right, add);
        #[cfg(not(target_arch = "wasm32"))]
        dense(out, left, right, add, 0, threads);
    }

    /// Does so if this is a product of a layer with too few units to fill a vector. Its thin
    /// operand is transposed, so that the loops run along the layer's inputs.
    fn multiply_thin(
        &mut self,
        out: &mut [f32],
        left: View<'_>,
        right: View<'_>,
        add: bool,
    ) -> bool {
        const FEW: usize = 4;
        /// Inputs for each unit.
        const MANY: usize = 32;
        let (long, units) = if right.transposed {
            (right.columns, right.rows)
        } else {
            (right.rows, right.columns)
        };
        if units > FEW
            || long < MANY * units
            || (add && !left.transposed)
            || (left.transposed && right.transposed)
        {
            return false;
        }
        self.turned.resize(self.turned.len().max(long * units + left.rows), 0.0);
        let (thin, sums) = self.turned.split_at_mut(long * units);
        for (unit, line) in thin.chunks_exact_mut(long).enumerate() {
            line.iter_mut()
                .zip(right.values.chunks_exact(units))
                .for_each(|(to, from)| *to = from[unit]);
        }
        if left.transposed {
            let sums = &mut sums[..left.rows];
            for (unit, deltas) in thin.chunks_exact(long).enumerate() {
                one_row(sums, deltas, left.values);
                for (out, &sum) in out.chunks_exact_mut(units).zip(&*sums) {
                    out[unit] = if add { out[unit] + sum } else { sum };
                }
            }
            return true;
        }
        let rows = out.chunks_exact_mut(right.columns).zip(left.values.chunks_exact(left.columns));
        vectorized!(for (out, row) in rows {
            for (unit, line) in thin.chunks_exact(long).enumerate() {
                match (right.transposed, unit) {
                    (false, _) => out[unit] = dot(row, line),
                    (true, 0) => out.iter_mut().zip(line).for_each(|(out, it)| *out = row[0] * it),
                    (true, _) => {
                        out.iter_mut().zip(line).for_each(|(out, it)| *out += row[unit] * it)
                    }
                }
            }
        });
        true
    }

    /// Does so by passing over the zeros of either operand, if that pays.
    #[cfg(target_arch = "x86_64")]
    fn multiply_sparse(
        &mut self,
        out: &mut [f32],
        left: View<'_>,
        right: View<'_>,
        add: bool,
    ) -> bool {
        use super::sparse::{Sparse, transpose};
        /// With fewer rows, copying the panels costs more than it saves.
        const FEWEST: usize = 24;
        /// With fewer of them in 100, the dense kernel is as fast.
        const ZEROS: usize = 35;
        let pays = |sparse: View<'_>, columns: usize| {
            let sample = &sparse.values[..sparse.values.len().min(512)];
            sparse.rows.min(sparse.columns) >= FEWEST
                && Sparse::covers(columns) > 0
                && 100 * sample.iter().map(|&value| u32::from(value == 0.0)).sum::<u32>() as usize
                    >= ZEROS * sample.len()
        };
        let mut run = |out: &mut [f32], left, right: View<'_>, add| {
            self.sparse.multiply(out, left, right, add);
            dense(out, left, right, add, Sparse::covers(right.columns), 1);
        };
        if pays(left, right.columns) {
            run(out, left, right, add);
        } else if left.transposed && pays(right, left.rows) {
            // A weight gradient whose deltas have the zeros: (A·B)ᵀ = Bᵀ·Aᵀ.
            self.turned.resize(self.turned.len().max(out.len()), 0.0);
            run(&mut self.turned[..out.len()], right.transpose(), left.transpose(), false);
            transpose(out, &self.turned, (right.columns, left.rows), add);
        } else {
            return false;
        }
        true
    }
}

/// The same on `gemm`, for the columns from `first` on.
#[cfg(not(target_arch = "wasm32"))]
fn dense(
    out: &mut [f32],
    left: View<'_>,
    right: View<'_>,
    add: bool,
    first: usize,
    threads: usize,
) {
    if first >= right.columns {
        return;
    }
    assert_eq!((out.len(), left.columns), (left.rows * right.columns, right.rows));
    let (left_strides, right_strides) = (left.strides(), right.strides());
    let parallelism = match threads {
        1 => gemm::Parallelism::None,
        _ => gemm::Parallelism::Rayon(threads),
    };
    // SAFETY: each of the three slices is exactly as long as the dense matrix that its shape and
    // strides describe, and the columns from `first` on lie inside it. `out` is borrowed
    // mutably, so it overlaps neither operand.
    unsafe {
        gemm::gemm(
            left.rows,
            right.columns - first,
            left.columns,
            out[first..].as_mut_ptr(),
            1,
            right.columns as isize,
            add,
            left.values.as_ptr(),
            left_strides.0,
            left_strides.1,
            right.values[first * right_strides.0 as usize..].as_ptr(),
            right_strides.0,
            right_strides.1,
            1.0,
            1.0,
            false,
            false,
            false,
            parallelism,
        );
    }
}

/// In sixteen strands, which vectorises.
#[inline(always)]
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut strands = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        strands = std::array::from_fn(|lane| strands[lane] + a[lane] * b[lane]);
    }
    let eight: [f32; 8] = std::array::from_fn(|lane| strands[lane] + strands[lane + 8]);
    let four: [f32; 4] = std::array::from_fn(|lane| eight[lane] + eight[lane + 4]);
    let whole = (four[0] + four[2]) + (four[1] + four[3]);
    a_rest.iter().zip(b_rest).fold(whole, |sum, (a, b)| sum + a * b)
}

/// A row times a matrix. It is bound by reading the matrix, so it passes over the matrix's rows
/// that meet a zero, as half do after a ReLU, and keeps its sums in registers.
fn one_row(out: &mut [f32], row: &[f32], matrix: &[f32]) {
    const BATCH: usize = 256;
    out.fill(0.0);
    vectorized!(for (row, matrix) in row.chunks(BATCH).zip(matrix.chunks(BATCH * out.len())) {
        let (mut live, mut count) = ([0u8; BATCH], 0);
        for (at, &value) in row.iter().enumerate() {
            live[count % BATCH] = at as u8;
            count += usize::from(value != 0.0);
        }
        let mut done = 0;
        macro_rules! strips {
            ($($width:literal)+) => {$(
                while out.len() - done >= $width {
                    add_strip::<$width>(out, done, row, &live[..count], matrix);
                    done += $width;
                }
            )+};
        }
        strips!(128 64 32 16 8 4 2 1);
    });
}

#[inline(always)]
fn add_strip<const N: usize>(
    out: &mut [f32],
    start: usize,
    row: &[f32],
    live: &[u8],
    matrix: &[f32],
) {
    let (stride, mut sums) = (out.len(), [0.0; N]);
    for &at in live {
        let (value, weights) =
            (row[usize::from(at)], &matrix[usize::from(at) * stride + start..][..N]);
        for column in 0..N {
            sums[column] += value * weights[column];
        }
    }
    out[start..].iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
}

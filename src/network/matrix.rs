//! A row-major matrix.

use crate::Result;
use crate::error::ensure;

/// Rows of `f32`, all of one length, stored one after another.
///
/// ```
/// use wgpu_mlp::Matrix;
///
/// let matrix = Matrix::new(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 3)?;
/// assert_eq!(matrix, Matrix::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]));
/// assert_eq!(matrix.row(1), [4.0, 5.0, 6.0]);
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    values: Vec<f32>,
    columns: usize,
}

impl Matrix {
    /// Cuts `values` into rows of `columns`.
    pub fn new(values: Vec<f32>, columns: usize) -> Result<Self> {
        let count = values.len();
        ensure!(
            columns > 0 && count.is_multiple_of(columns),
            Shape,
            "{count} values do not make whole rows of {columns}"
        );
        Ok(Self { values, columns })
    }

    /// A matrix of zeros.
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { values: vec![0.0; rows * columns], columns }
    }

    /// A matrix whose entries are `entry(row, column)`, called row by row.
    pub fn from_fn(
        rows: usize,
        columns: usize,
        mut entry: impl FnMut(usize, usize) -> f32,
    ) -> Self {
        let values = (0..rows * columns).map(|at| entry(at / columns, at % columns)).collect();
        Self { values, columns }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.len().checked_div(self.columns).unwrap_or(0)
    }

    /// The length of a row.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// One row. Like indexing a slice, it panics past the end.
    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.columns..][..self.columns]
    }

    /// Each row in turn.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[f32]> {
        self.values.chunks_exact(self.columns.max(1))
    }

    /// All the values, row after row.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// All the values, to change.
    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }

    /// All the values, without a copy.
    pub fn into_values(self) -> Vec<f32> {
        self.values
    }
}

impl<const ROWS: usize, const COLUMNS: usize> From<[[f32; COLUMNS]; ROWS]> for Matrix {
    fn from(rows: [[f32; COLUMNS]; ROWS]) -> Self {
        Self { values: rows.as_flattened().to_vec(), columns: COLUMNS }
    }
}

/// The position of the first NaN or infinity.
pub(crate) fn first_non_finite(values: &[f32]) -> Option<usize> {
    // A fold has no early exit, so it vectorises; the search runs only on failure.
    let any = values.iter().fold(false, |any, value| any | !value.is_finite());
    any.then(|| values.iter().position(|value| !value.is_finite())).flatten()
}

/// The largest absolute value, which is a NaN if there is one.
pub(crate) fn largest_magnitude(values: &[f32]) -> f32 {
    // A NaN's bits, as a number, lie above those of every other float.
    let largest = || values.iter().fold(0, |most: u32, value| most.max(value.abs().to_bits()));
    f32::from_bits(crate::platform::with_widest_simd(largest))
}

/// The Euclidean length of some values.
pub(crate) fn norm(values: &[f32]) -> f64 {
    values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt()
}

/// The Euclidean distance between two results.
pub(crate) fn distance(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum::<f64>().sqrt()
}

pub(crate) fn relative_error(actual: &[f32], expected: &[f32]) -> f64 {
    distance(actual, expected) / norm(expected)
}

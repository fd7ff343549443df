//! Typed columns in memory.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::Result;
use crate::error::ensure;

/// The largest magnitude of a number in a table. Differences of such numbers still fit an f32.
pub(crate) const LARGEST: f64 = 1e37;

/// The values of one column.
#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    /// Numbers. NaN is a missing value.
    Numbers(Vec<f64>),
    /// Days since 1970-01-01 on the local clock, with the time of day as a fraction. NaN is a
    /// missing value.
    Dates(Vec<f64>),
    /// Categories.
    Categories {
        /// Their names.
        labels: Vec<String>,
        /// Each row's index into `labels`, or `None` for a missing value.
        codes: Vec<Option<u32>>,
    },
}

impl Column {
    /// A column of categories, from each row's label, or `None` for a missing value.
    pub fn categories<'a, T: Into<Option<&'a str>>>(rows: impl IntoIterator<Item = T>) -> Self {
        let (mut labels, mut known) = (Vec::new(), HashMap::new());
        let mut code = |label: &'a str| {
            *known.entry(label).or_insert_with(|| {
                labels.push(label.to_string());
                labels.len() as u32 - 1
            })
        };
        let codes = rows.into_iter().map(|row| row.into().map(&mut code)).collect();
        Self::Categories { labels, codes }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Numbers(values) | Self::Dates(values) => values.len(),
            Self::Categories { codes, .. } => codes.len(),
        }
    }

    /// Whether a row's value is missing. Like indexing a slice, it panics past the end.
    pub fn is_missing(&self, row: usize) -> bool {
        match self {
            Self::Numbers(values) | Self::Dates(values) => values[row].is_nan(),
            Self::Categories { codes, .. } => codes[row].is_none(),
        }
    }

    /// Whether every value is missing. Such a column has no type to speak of.
    pub(crate) fn is_blank(&self) -> bool {
        (0..self.rows()).all(|row| self.is_missing(row))
    }

    /// What it holds, in words.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Numbers(_) => "numbers",
            Self::Dates(_) => "dates",
            Self::Categories { .. } => "categories",
        }
    }

    /// Some of the rows, with only the labels that those use.
    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        match self {
            Self::Numbers(values) => Self::Numbers(values[rows].to_vec()),
            Self::Dates(values) => Self::Dates(values[rows].to_vec()),
            Self::Categories { labels, codes } => Self::categories(
                codes[rows].iter().map(|code| code.map(|it| &*labels[it as usize])),
            ),
        }
    }
}

/// A table in memory. Its columns are taken as they are: text is never read as a number, a date or
/// a missing value.
///
/// ```
/// use wgpu_mlp::data::table::{Column, Frame};
///
/// let pets = Frame::new([
///     ("kg", Column::Numbers(vec![3.5, f64::NAN, 21.5])),
///     ("pet", Column::categories(["cat", "cat", "dog"])),
/// ])?;
/// assert_eq!(pets.rows(), 3);
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    names: Vec<String>,
    columns: Vec<Column>,
}

impl Frame {
    /// A table of these columns, which must have different names and the same length.
    pub fn new<S: Into<String>>(columns: impl IntoIterator<Item = (S, Column)>) -> Result<Self> {
        let (names, columns): (Vec<String>, Vec<Column>) =
            columns.into_iter().map(|(name, column)| (name.into(), column)).unzip();
        ensure!(!columns.is_empty(), Shape, "a table needs at least one column");
        let (mut seen, rows) = (HashSet::new(), columns[0].rows());
        for (name, column) in names.iter().zip(&columns) {
            ensure!(seen.insert(name), Data, "two columns are named {name:?}");
            let (own, first) = (column.rows(), &names[0]);
            ensure!(own == rows, Shape, "column {name:?} has {own} rows, but {first:?} has {rows}");
            if let Column::Categories { labels, codes } = column {
                let known = codes.iter().flatten().all(|&code| (code as usize) < labels.len());
                ensure!(known, Data, "column {name:?} has a code past its {} labels", labels.len());
            }
        }
        Ok(Self { names, columns })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.columns[0].rows()
    }

    /// The columns' names.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The columns, in the same order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }
}

/// Some rows of the columns that were asked for.
pub(crate) struct Block {
    pub columns: Vec<Column>,
    /// Each row's line in a text file, or else its number from 1.
    pub places: Vec<u64>,
}

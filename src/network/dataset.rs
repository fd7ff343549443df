//! Rows of inputs with their targets.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::seq::SliceRandom;

use super::random::{Purpose, generator};
use super::{Matrix, Task, first_non_finite, largest_magnitude};
use crate::error::ensure;
use crate::{Error, Result};

/// What each row should give.
#[derive(Clone, Debug, PartialEq)]
pub enum Targets {
    /// A class for each row, numbered from 0.
    Classes(Vec<u32>),
    /// A row of numbers for each row.
    Values(Matrix),
}

impl Targets {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Classes(labels) => labels.len(),
            Self::Values(values) => values.rows(),
        }
    }
}

impl From<Vec<u32>> for Targets {
    fn from(labels: Vec<u32>) -> Self {
        Self::Classes(labels)
    }
}

impl From<Matrix> for Targets {
    fn from(values: Matrix) -> Self {
        Self::Values(values)
    }
}

/// What one row should give.
#[derive(Clone, Copy)]
pub(crate) enum RowTarget<'a> {
    Class(usize),
    Values(&'a [f32]),
    /// As [`TargetUse`] says.
    Chosen(&'a [f32]),
    Gradients(&'a [f32]),
}

/// What target values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TargetUse {
    /// What each output should be.
    Every,
    /// The same, with a NaN for an output that the loss leaves out.
    Chosen,
    /// The derivative of the caller's own loss by each output.
    Gradients,
}

/// The storage that data sets are views of.
#[derive(Clone, Debug)]
pub(crate) struct Storage {
    pub inputs: Matrix,
    pub targets: Targets,
    pub target_use: TargetUse,
    pub weights: Option<Vec<f32>>,
    /// The smallest and the largest label or target value.
    pub target_range: (f64, f64),
    /// The largest magnitude among the inputs.
    pub largest_input: f32,
}

impl Storage {
    #[inline(always)]
    pub fn target(&self, row: usize) -> RowTarget<'_> {
        match &self.targets {
            Targets::Classes(labels) => RowTarget::Class(labels[row] as usize),
            Targets::Values(values) => match self.target_use {
                TargetUse::Every => RowTarget::Values(values.row(row)),
                TargetUse::Chosen => RowTarget::Chosen(values.row(row)),
                TargetUse::Gradients => RowTarget::Gradients(values.row(row)),
            },
        }
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f32 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// The largest magnitude among the inputs and any target values.
    pub fn largest_value(&self) -> f64 {
        let (low, high) = self.target_range;
        let targets = if matches!(self.targets, Targets::Values(_)) { high.max(-low) } else { 0.0 };
        targets.max(self.largest_input.into())
    }

    /// The targets as bytes, with the number of bytes in a row.
    pub fn target_bytes(&self) -> (&[u8], usize) {
        match &self.targets {
            Targets::Classes(labels) => (bytemuck::cast_slice(labels), 4),
            Targets::Values(values) => {
                (bytemuck::cast_slice(values.values()), 4 * values.columns())
            }
        }
    }
}

/// Rows of inputs with their targets, all finite. Cloning, selecting and splitting copy no rows.
///
/// ```
/// use wgpu_mlp::{Dataset, Matrix};
///
/// let inputs = Matrix::from_fn(100, 2, |row, column| (row + column) as f32);
/// let labels: Vec<u32> = (0..100).map(|row| row / 50).collect();
/// let (train, validation) = Dataset::new(inputs, labels)?.split(0.2, 0)?;
/// assert_eq!((train.rows(), validation.rows()), (80, 20));
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dataset {
    pub(crate) storage: Arc<Storage>,
    /// Which rows of the storage this view holds, in order.
    pub(crate) order: Arc<[u32]>,
}

impl Dataset {
    /// Pairs inputs with class labels (`Vec<u32>`) or target values ([`Matrix`]).
    pub fn new(inputs: Matrix, targets: impl Into<Targets>) -> Result<Self> {
        let (targets, rows) = (targets.into(), inputs.rows());
        ensure!(rows > 0, Shape, "the data set has no rows");
        ensure!(
            u32::try_from(rows).is_ok(),
            TooLarge,
            "{rows} rows are more than the limit of 2³² - 1"
        );
        ensure!(
            targets.rows() == rows,
            Shape,
            "there are {rows} rows of inputs, but {} of targets",
            targets.rows()
        );
        let largest_input = largest_magnitude(inputs.values());
        if !largest_input.is_finite() {
            check_finite(inputs.values(), inputs.columns(), "inputs")?;
        }
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let empty = (f64::MAX, f64::MIN);
        let target_range = match &targets {
            Targets::Classes(labels) => labels.iter().map(|&label| label.into()).fold(empty, widen),
            Targets::Values(values) => {
                check_finite(values.values(), values.columns(), "targets")?;
                values.values().iter().map(|&value| value.into()).fold(empty, widen)
            }
        };
        let target_use = TargetUse::Every;
        let storage =
            Storage { inputs, targets, target_use, weights: None, target_range, largest_input };
        Ok(Self { storage: Arc::new(storage), order: (0..rows as u32).collect() })
    }

    /// Pairs inputs with the derivative of a loss of your own by each output. A
    /// [`Trainer`](crate::Trainer)'s `step`, `gradients` and `input_gradients` use them as they are,
    /// with no mean over rows, and report a loss of 0.
    pub fn from_gradients(inputs: Matrix, by_output: Matrix) -> Result<Self> {
        let mut data = Self::new(inputs, by_output)?;
        Arc::make_mut(&mut data.storage).target_use = TargetUse::Gradients;
        Ok(data)
    }

    /// Keeps the targets for which `is_chosen(row, output)` holds, as Q-learning keeps that of the
    /// action taken. A row's loss is then the mean over its chosen outputs, or 0 if it has none.
    pub fn on_outputs(self, mut is_chosen: impl FnMut(usize, usize) -> bool) -> Result<Self> {
        let mut data = self.copy();
        let storage = Arc::make_mut(&mut data.storage);
        let (Targets::Values(values), TargetUse::Every | TargetUse::Chosen) =
            (&mut storage.targets, storage.target_use)
        else {
            return Err(Error::Settings("only target values can be chosen among".into()));
        };
        let columns = values.columns();
        for (at, value) in values.values_mut().iter_mut().enumerate() {
            if !is_chosen(at / columns, at % columns) {
                *value = f32::NAN;
            }
        }
        storage.target_use = TargetUse::Chosen;
        Ok(data)
    }

    /// Gives each row a weight. A batch's loss is then the weighted mean of its rows' losses.
    pub fn with_weights(mut self, weights: &[f32]) -> Result<Self> {
        let (count, rows) = (weights.len(), self.rows());
        ensure!(count == rows, Shape, "there are {count} weights for {rows} rows");
        let mut stored = vec![None; self.storage.inputs.rows()];
        let mut clash = false;
        for (at, (&row, &weight)) in self.order.iter().zip(weights).enumerate() {
            let usable = weight >= 0.0 && weight.is_finite();
            ensure!(usable, Data, "row {} has the weight {weight}, which is not 0 or more", at + 1);
            clash |= stored[row as usize].replace(weight).is_some_and(|other| other != weight);
        }
        if clash {
            // A row that was selected twice needs a copy for each of its weights.
            return self.copy().with_weights(weights);
        }
        let stored = stored.into_iter().map(|weight| weight.unwrap_or(0.0)).collect();
        Arc::make_mut(&mut self.storage).weights = Some(stored);
        Ok(self)
    }

    /// The same rows in storage of their own.
    fn copy(&self) -> Self {
        let inputs = Matrix::from_fn(self.rows(), self.columns(), |row, at| self.input(row)[at]);
        let pick =
            |weights: &Vec<f32>| self.order.iter().map(|&row| weights[row as usize]).collect();
        let weights = self.storage.weights.as_ref().map(pick);
        let storage = Storage { inputs, targets: self.targets(), weights, ..*self.storage };
        Self { storage: Arc::new(storage), order: (0..self.rows() as u32).collect() }
    }

    /// Changes the inputs and targets in place, or in a copy if other data sets share them.
    pub(crate) fn transformed(
        self,
        change: impl FnOnce(&mut Matrix, &mut Targets),
    ) -> Result<Self> {
        let Storage { mut inputs, mut targets, weights, .. } = Arc::unwrap_or_clone(self.storage);
        change(&mut inputs, &mut targets);
        let mut changed = Self::new(inputs, targets)?;
        Arc::make_mut(&mut changed.storage).weights = weights;
        Ok(Self { order: self.order, ..changed })
    }

    /// Whether its targets are classes or numbers.
    pub fn task(&self) -> Task {
        match self.storage.targets {
            Targets::Classes(_) => Task::Classification,
            Targets::Values(_) => Task::Regression,
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.order.len()
    }

    /// The length of an input row.
    pub fn columns(&self) -> usize {
        self.storage.inputs.columns()
    }

    /// One row's inputs. Like indexing a slice, it panics past the end.
    pub fn input(&self, row: usize) -> &[f32] {
        self.storage.inputs.row(self.order[row] as usize)
    }

    /// A copy of the targets, with a NaN for any that [`Self::on_outputs`] has left out.
    pub fn targets(&self) -> Targets {
        let rows = self.order.iter().map(|&row| row as usize);
        match &self.storage.targets {
            Targets::Classes(labels) => Targets::Classes(rows.map(|row| labels[row]).collect()),
            Targets::Values(values) => {
                let pick = |row: usize, column: usize| values.row(self.order[row] as usize)[column];
                Targets::Values(Matrix::from_fn(self.rows(), values.columns(), pick))
            }
        }
    }

    /// The given rows, in the given order. A row may be given more than once.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Result<Self> {
        let missing = |row| Error::Shape(format!("there is no row {row} among {}", self.rows()));
        let pick = |row: usize| self.order.get(row).copied().ok_or_else(|| missing(row));
        let order: Arc<[u32]> = rows.into_iter().map(pick).collect::<Result<_>>()?;
        ensure!(!order.is_empty(), Shape, "the selection has no rows");
        Ok(Self { storage: self.storage.clone(), order })
    }

    /// At most `most` of the rows, evenly spaced.
    pub(crate) fn sample(&self, most: usize) -> Self {
        let (rows, wanted) = (self.rows() as u64, self.rows().min(most) as u64);
        let order = (0..wanted).map(|at| self.order[(at * rows / wanted) as usize]).collect();
        Self { storage: self.storage.clone(), order }
    }

    /// Sets aside a random `fraction` of the rows, and returns (the rest, those set aside). Every
    /// class with two rows or more is on both sides, in about its share.
    pub fn split(&self, fraction: f64, seed: u64) -> Result<(Self, Self)> {
        let (kept, aside) = split_rows(&self.targets(), fraction, seed)?;
        Ok((self.select(kept)?, self.select(aside)?))
    }

    /// A checksum of the rows, by which a checkpoint knows its data.
    pub(crate) fn fingerprint(&self) -> u32 {
        let (targets, stride) = self.storage.target_bytes();
        let mut checksum = flate2::Crc::new();
        for row in self.order.iter().map(|&row| row as usize) {
            checksum.update(bytemuck::cast_slice(self.storage.inputs.row(row)));
            checksum.update(&targets[row * stride..][..stride]);
            checksum.update(&self.storage.weight(row).to_le_bytes());
        }
        checksum.sum()
    }
}

/// The row numbers to train on, and those for validation, of which a `share` of 0 gives none.
pub(crate) fn hold_out(
    targets: &Targets,
    share: f64,
    seed: u64,
) -> Result<(Vec<usize>, Vec<usize>)> {
    match share {
        0.0 => Ok(((0..targets.rows()).collect(), Vec::new())),
        share => split_rows(targets, share, seed),
    }
}

/// The row numbers of a stratified split: (kept, set aside), each in ascending order.
fn split_rows(targets: &Targets, fraction: f64, seed: u64) -> Result<(Vec<usize>, Vec<usize>)> {
    ensure!(
        fraction > 0.0 && fraction < 1.0,
        Settings,
        "the share of rows for validation must be between 0 and 1, not {fraction}"
    );
    let mut strata: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    for row in 0..targets.rows() {
        let class = if let Targets::Classes(labels) = targets { labels[row] } else { 0 };
        strata.entry(class).or_default().push(row);
    }
    let mut random = generator(seed, Purpose::Split);
    let mut is_aside = vec![false; targets.rows()];
    for rows in strata.values_mut().filter(|rows| rows.len() > 1) {
        let count = ((rows.len() as f64 * fraction).round() as usize).clamp(1, rows.len() - 1);
        rows.partial_shuffle(&mut random, count).0.iter().for_each(|&row| is_aside[row] = true);
    }
    let (aside, kept): (Vec<usize>, _) = (0..targets.rows()).partition(|&row| is_aside[row]);
    ensure!(!aside.is_empty(), Data, "there are too few rows to set any aside for validation");
    Ok((kept, aside))
}

/// Names the first NaN or infinity among rows of `columns` values.
pub(crate) fn check_finite(values: &[f32], columns: usize, noun: &str) -> Result<()> {
    first_non_finite(values).map_or(Ok(()), |at| {
        let (row, column, value) = (at / columns + 1, at % columns + 1, values[at]);
        Err(Error::Data(format!("the {noun} hold {value} in row {row}, column {column}")))
    })
}

//! Scores beyond the loss, from a network's outputs.
//!
//! ```
//! use wgpu_mlp::{Loss, Matrix, metrics::Classification};
//!
//! let logits = Matrix::from([[2.0, 0.0], [0.0, 1.0], [1.0, 0.0]]);
//! let report = Classification::new(Loss::CrossEntropy, &logits, &[0, 1, 1])?;
//! assert_eq!(report.classes[1].recall, Some(0.5));
//! assert_eq!(report.roc_auc, Some(1.0));
//! # Ok::<(), wgpu_mlp::Error>(())
//! ```

use std::collections::BTreeMap;

use serde::Serialize;

use super::ranking::reliability;
pub use super::ranking::{Ranking, Threshold};
use crate::Result;
use crate::error::ensure;
use crate::network::{Dataset, Loss, Matrix, Objective, RowTarget, Targets};
use crate::table::Units;

/// The mean loss of some outputs, worked out in f64.
pub fn mean_loss(loss: Loss, outputs: &Matrix, targets: &Targets) -> Result<f64> {
    let data = Dataset::new(outputs.clone(), targets.clone())?;
    let mut row_loss = RowLoss::new(loss, &data, outputs.columns())?;
    let units = vec![Units::SAME; outputs.columns()];
    let each = outputs.iter().enumerate().map(|(row, outputs)| {
        row_loss.of(outputs.iter().map(|&it| it.into()), data.storage.target(row), &units)
    });
    Ok(each.sum::<f64>() / outputs.rows() as f64)
}

/// The loss of one row at a time, in f64.
pub(super) struct RowLoss {
    pub objective: Objective,
    buffers: [Vec<f64>; 3],
    zeros: Vec<f32>,
}

impl RowLoss {
    /// For a network with `width` outputs, if the targets of `data` suit it and the loss.
    pub fn new(loss: Loss, data: &Dataset, width: usize) -> Result<Self> {
        let objective = Objective::plain(loss);
        objective.check(data, width)?;
        Ok(Self { objective, buffers: [(); 3].map(|()| vec![0.0; width]), zeros: vec![0.0; width] })
    }

    /// `units` undoes the scaling of numeric targets.
    pub fn of(
        &mut self,
        outputs: impl Iterator<Item = f64>,
        target: RowTarget<'_>,
        units: &[Units],
    ) -> f64 {
        let [wide, scratch, gradient] = &mut self.buffers;
        wide.iter_mut().zip(outputs).for_each(|(wide, output)| *wide = output);
        match target {
            // These losses see only the error, which in real units may be all that an f32 could hold.
            RowTarget::Values(actual) if self.objective.loss.sees_only_the_error() => {
                for ((wide, &actual), units) in wide.iter_mut().zip(actual).zip(units) {
                    *wide = (*wide - f64::from(actual)) * units.spread;
                }
                self.objective.row(wide, RowTarget::Values(&self.zeros), 0.0, scratch, gradient)
            }
            _ => self.objective.row(wide, target, 0.0, scratch, gradient),
        }
    }
}

/// How well classes are told apart.
#[derive(Clone, Debug, PartialEq)]
pub struct Classification {
    /// The share of rows whose class is right.
    pub accuracy: f64,
    /// The accuracy of always answering the commonest class of these rows.
    pub baseline_accuracy: f64,
    /// Each class's own figures.
    pub classes: Vec<ClassScore>,
    /// The rows for each (actual, predicted) pair of classes that occurs.
    pub confusion: BTreeMap<(usize, usize), usize>,
    /// With two classes: the probability that a row of the second is ranked above a row of the first.
    pub roc_auc: Option<f64>,
    /// With two classes: that, and more of the kind.
    pub ranking: Option<Ranking>,
    /// (probability given, share that came true), in up to ten bins: of the second of two classes,
    /// or else of each row's answer. It is empty if the loss gives no probabilities.
    pub reliability: Vec<(f64, f64)>,
}

/// What the scores need of one row's outputs.
#[derive(Clone, Copy)]
pub(super) struct Guess {
    class: usize,
    /// With two classes, how far they favour the second.
    margin: f32,
    /// Of the second of two classes, or else of `class`.
    probability: Option<f64>,
}

impl Guess {
    pub fn new(loss: Loss, outputs: &[f32]) -> Self {
        let class = loss.class_of(outputs);
        let margin = if let [first, second] = outputs { second - first } else { outputs[0] };
        let probability =
            loss.probabilities(outputs).map(|all| all[if all.len() == 2 { 1 } else { class }]);
        Self { class, margin, probability }
    }
}

/// One class's figures.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ClassScore {
    /// The rows that belong to it.
    pub rows: usize,
    /// The share of the rows predicted as it that belong to it, unless there are none.
    pub precision: Option<f64>,
    /// The share of its rows that are predicted as it, unless there are none.
    pub recall: Option<f64>,
}

impl Classification {
    /// Scores the outputs of a network that was trained with `loss`.
    pub fn new(loss: Loss, outputs: &Matrix, labels: &[u32]) -> Result<Self> {
        let (rows, count) = (outputs.rows(), loss.classes(outputs.columns()));
        ensure!(
            rows == labels.len() && rows > 0,
            Shape,
            "there are {rows} rows of outputs for {} labels",
            labels.len()
        );
        let guesses: Vec<_> = outputs.iter().map(|row| Guess::new(loss, row)).collect();
        Self::from_guesses(count, &guesses, labels)
    }

    /// From each row's guess among `count` classes.
    pub(super) fn from_guesses(count: usize, guesses: &[Guess], labels: &[u32]) -> Result<Self> {
        let (rows, mut confusion) = (labels.len(), BTreeMap::new());
        let [mut actual, mut predicted, mut right] = [(); 3].map(|()| vec![0usize; count]);
        for (&Guess { class: guess, .. }, &label) in guesses.iter().zip(labels) {
            let label = label as usize;
            ensure!(label < count, Data, "label {label} is out of range for {count} classes");
            *confusion.entry((label, guess)).or_default() += 1;
            actual[label] += 1;
            predicted[guess] += 1;
            right[label] += usize::from(label == guess);
        }
        let share = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        let class = |class: usize| ClassScore {
            rows: actual[class],
            precision: share(right[class], predicted[class]),
            recall: share(right[class], actual[class]),
        };
        let each = || guesses.iter().zip(labels.iter().map(|&label| label as usize));
        let ranking = (count == 2 && !actual.contains(&0)).then(|| {
            let rows = each().map(|(guess, label)| (guess.margin, label == 1)).collect();
            Ranking::new(rows, guesses[0].probability.is_some())
        });
        let outcomes = each().filter_map(|(guess, label)| {
            Some((guess.probability?, label == if count == 2 { 1 } else { guess.class }))
        });
        Ok(Self {
            reliability: reliability(outcomes),
            accuracy: right.iter().sum::<usize>() as f64 / rows as f64,
            baseline_accuracy: actual.iter().copied().max().unwrap_or(0) as f64 / rows as f64,
            classes: (0..count).map(class).collect(),
            confusion,
            roc_auc: ranking.as_ref().map(|it| it.roc_auc),
            ranking,
        })
    }

    /// How many rows of the class `actual` were predicted as `predicted`.
    pub fn confused(&self, actual: usize, predicted: usize) -> usize {
        self.confusion.get(&(actual, predicted)).copied().unwrap_or(0)
    }
}

/// How well numbers are predicted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Regression {
    /// The root of the mean squared error.
    pub rmse: f64,
    /// The mean absolute error.
    pub mae: f64,
    /// One less the squared error over the baseline's, unless the targets are all the same.
    pub r2: Option<f64>,
    /// The RMSE of always answering the mean of these rows.
    pub baseline_rmse: f64,
    /// The MAE of the same.
    pub baseline_mae: f64,
}

impl Regression {
    /// Scores (predicted, actual) pairs, given for each target column, over all columns together.
    pub fn new(columns: &[Vec<(f64, f64)>]) -> Result<Self> {
        let count = columns.iter().map(Vec::len).sum::<usize>() as f64;
        ensure!(count > 0.0, Shape, "there are no rows to score");
        let [mut squared, mut absolute, mut spread, mut deviation] = [0.0; 4];
        for pairs in columns {
            let mean = pairs.iter().map(|(_, actual)| actual).sum::<f64>() / pairs.len() as f64;
            for (predicted, actual) in pairs {
                squared += (predicted - actual).powi(2);
                absolute += (predicted - actual).abs();
                spread += (mean - actual).powi(2);
                deviation += (mean - actual).abs();
            }
        }
        Ok(Self {
            rmse: (squared / count).sqrt(),
            mae: absolute / count,
            r2: (spread > 0.0).then(|| 1.0 - squared / spread),
            baseline_rmse: (spread / count).sqrt(),
            baseline_mae: deviation / count,
        })
    }
}

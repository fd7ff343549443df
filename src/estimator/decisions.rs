//! Answers beyond the likeliest one: intervals for numbers, and a threshold between two classes.

use super::evaluation::{Evaluation, Scores};
use super::model::Model;
use crate::Result;
use crate::error::ensure;
use crate::network::{Matrix, Task};

/// The most residuals that a model keeps for a target, and the most targets that it keeps them for.
const MOST_RESIDUALS: usize = 999;
const MOST_TARGETS: usize = 64;

impl Evaluation {
    /// For [`Model::residuals`].
    pub(super) fn residuals(&self) -> Vec<Vec<f64>> {
        let Scores::Numbers(_, targets) = &self.scores else { return Vec::new() };
        let each = targets.iter().filter(|_| targets.len() <= MOST_TARGETS).map(|target| {
            let mut all: Vec<f64> =
                target.pairs.iter().map(|(ours, actual)| (ours - actual).abs()).collect();
            all.sort_by(f64::total_cmp);
            // Number k of m stands at the same quantile, k / (m + 1), as it does among all.
            let kept = all.len().min(MOST_RESIDUALS);
            (1..=kept).map(|at| all[(at * (all.len() + 1)).div_ceil(kept + 1) - 1]).collect()
        });
        each.collect()
    }
}

impl Model {
    /// For each numeric target: how far on either side of an answer the truth lies, in the share
    /// `coverage` of rows like those of training. These are conformal intervals, from the errors on
    /// rows that were held out.
    pub fn interval(&self, coverage: f64) -> Result<Vec<f64>> {
        ensure!(
            coverage > 0.0 && coverage < 1.0,
            Settings,
            "`interval` takes a share between 0 and 1, not {coverage}"
        );
        ensure!(
            self.task() == Task::Regression,
            Settings,
            "`interval` is for numbers, but the model predicts classes"
        );
        ensure!(
            !self.residuals.is_empty(),
            Settings,
            "`interval` needs the errors on held-out rows, and the model has none\n  train a new one with `folds` or `validation`"
        );
        let each = self.residuals.iter().map(|sorted| {
            let (count, rank) = (
                sorted.len(),
                ((sorted.len() + 1) as f64 * coverage - 1e-9).ceil().max(1.0) as usize,
            );
            ensure!(
                rank <= count,
                Settings,
                "the model's {count} held-out errors are too few for an `interval` of {coverage}"
            );
            Ok(sorted[rank - 1])
        });
        each.collect()
    }

    /// Refuses a model whose outputs are not the logits of classes.
    pub fn check_probabilities(&self) -> Result<()> {
        ensure!(
            self.task() == Task::Classification && self.loss.is_cross_entropy(),
            Settings,
            "`probabilities` needs a model of classes with a cross-entropy loss, but this one predicts {} with {}",
            if self.task() == Task::Regression { "numbers" } else { "classes" },
            self.loss
        );
        Ok(())
    }

    /// For rows of outputs: the probability of each class or the value of each target, row after
    /// row; and how many of those a row has.
    pub fn numbers(&self, outputs: &Matrix) -> Result<(Vec<f64>, usize)> {
        if self.task() == Task::Regression {
            return Ok((
                outputs.iter().flat_map(|row| self.values(row)).collect(),
                outputs.columns(),
            ));
        }
        self.check_probabilities()?;
        let each = outputs.iter().filter_map(|row| self.loss.probabilities(row));
        Ok((each.flatten().collect(), self.classes.len()))
    }

    /// Refuses what [`Self::class_at`] cannot work with.
    pub fn check_threshold(&self, threshold: f64) -> Result<()> {
        ensure!(
            (0.0..=1.0).contains(&threshold),
            Settings,
            "`threshold` takes a probability, not {threshold}"
        );
        ensure!(
            self.classes.len() == 2 && self.loss.is_cross_entropy(),
            Settings,
            "`threshold` needs a model of two classes with a cross-entropy loss"
        );
        Ok(())
    }

    /// The label for a row of outputs: the second of two, if its probability reaches a `threshold`;
    /// or with none, the likeliest.
    pub fn class_at(&self, outputs: &[f32], threshold: Option<f64>) -> &str {
        let second =
            threshold.and_then(|least| Some(*self.loss.probabilities(outputs)?.get(1)? >= least));
        &self.classes[second.map_or_else(|| self.loss.class_of(outputs), usize::from)]
    }
}

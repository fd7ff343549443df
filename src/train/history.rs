//! What a run reports.

use serde::{Deserialize, Serialize};

use crate::network::Totals;
use crate::network::{Dataset, FitOptions, Schedule, Targets};

/// How well a network does on some rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The mean loss, weighted by any row and class weights, without the L2 penalty.
    pub loss: f64,
    /// The share of rows whose class is right, where the targets are classes.
    pub accuracy: Option<f64>,
}

impl Score {
    /// The score of a pass over `row_count` rows of `data`, whose total weight is 1 / `normalizer`.
    pub(super) fn new(totals: Totals, data: &Dataset, row_count: usize, normalizer: f64) -> Self {
        let classes = matches!(data.storage.targets, Targets::Classes(_));
        Self {
            loss: totals.loss * normalizer,
            accuracy: classes.then(|| totals.correct / row_count as f64),
        }
    }

    fn mean(scores: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        let scores: Vec<Self> = scores.collect::<Option<_>>()?;
        let accuracy: Option<f64> = scores.iter().map(|score| score.accuracy).sum();
        let (loss, count) =
            (scores.iter().map(|score| score.loss).sum::<f64>(), scores.len() as f64);
        Some(Self { loss: loss / count, accuracy: accuracy.map(|sum| sum / count) })
    }
}

/// One finished epoch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// Its number, from 1.
    pub number: usize,
    /// The mean over its steps, with dropout and label smoothing as they were trained with.
    pub training: Score,
    /// The score on the validation rows at its end, if there are any.
    pub validation: Option<Score>,
    /// Beside that, the score on some of the training rows, measured the same way. It is only
    /// taken where dropout or smoothing keeps `training` from being compared with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub training_sample: Option<Score>,
    /// The rate of its last step.
    pub learning_rate: f64,
}

impl Epoch {
    /// What a run watches to choose its best epoch and to stop. Lower is better.
    pub(super) fn watched(&self, options: &FitOptions) -> Option<f64> {
        match (self.validation, options.tolerance) {
            (Some(Score { accuracy: Some(accuracy), .. }), Some(_)) => Some(-accuracy),
            (Some(score), _) => Some(score.loss),
            (None, tolerance) => tolerance.map(|_| self.training.loss),
        }
    }

    /// The mean of the same epoch of several members, if there are any.
    pub(super) fn mean(epochs: &[Self]) -> Option<Self> {
        let (first, each) = (epochs.first()?, || epochs.iter());
        Some(Self {
            training: Score::mean(each().map(|it| Some(it.training)))?,
            validation: Score::mean(each().map(|it| it.validation)),
            training_sample: Score::mean(each().map(|it| it.training_sample)),
            ..*first
        })
    }
}

/// The epochs of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// Each finished epoch, in order.
    pub epochs: Vec<Epoch>,
}

impl History {
    /// Each epoch's mean over the members that reached it.
    pub(crate) fn mean<'a>(members: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let at = |index: usize| {
            members.clone().filter_map(|it| it.epochs.get(index).copied()).collect::<Vec<_>>()
        };
        Self { epochs: (0..).map_while(|index| Epoch::mean(&at(index))).collect() }
    }

    /// How often a plateau has cut the rate, and whether the patience has run out for good.
    pub(super) fn plateaus(&self, options: &FitOptions) -> (i32, bool) {
        let Some(patience) = options.patience else { return (0, false) };
        let (mut best, mut waited, mut cuts) = (f64::INFINITY, 0, 0);
        for value in self.epochs.iter().filter_map(|epoch| epoch.watched(options)) {
            let gains = options.tolerance.map_or(value < best, |least| value <= best - least);
            (best, waited) = (best.min(value), if gains { 0 } else { waited + 1 });
            if waited == patience {
                let rate = options.learning_rate * options.gamma.powi(cuts);
                if options.schedule != Schedule::Plateau || rate <= 1e-6 {
                    return (cuts, true);
                }
                (waited, cuts) = (0, cuts + 1);
            }
        }
        (cuts, false)
    }

    /// The first epoch with the lowest validation loss, whose weights a run ends with.
    pub fn best(&self) -> Option<&Epoch> {
        let validated =
            self.epochs.iter().filter_map(|epoch| Some((epoch.validation?.loss, epoch)));
        validated.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, epoch)| epoch)
    }
}

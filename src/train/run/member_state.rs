//! One member's state during a run.

use crate::network::{BatchRows, Dataset, FitOptions, Objective, Parameters, Permutation};
use crate::network::{Schedule, Step};
use crate::train::Position;

/// The maximum number of training rows that are scored beside the validation rows.
const MAX_SAMPLE_SIZE: usize = 1000;

/// Where the weights of the best epoch so far are.
pub(super) enum BestWeights {
    Host(Parameters),
    Engine,
}

pub(super) struct MemberState {
    pub options: FitOptions,
    pub train: Dataset,
    pub validation: Option<Dataset>,
    /// Evenly spaced training rows, if dropout or smoothing makes the training loss incomparable
    /// with the validation loss.
    pub training_sample: Option<Dataset>,
    /// Of those three data sets, computed once so that an epoch's end costs nothing for each row.
    pub normalizers: [f64; 3],
    pub position: Position,
    pub best: Option<BestWeights>,
}

impl MemberState {
    pub fn new(train: Dataset, validation: Option<Dataset>, options: FitOptions) -> Self {
        let is_regularized =
            options.label_smoothing > 0.0 || options.dropout.iter().any(|&rate| rate > 0.0);
        let training_sample = (validation.as_ref().filter(|_| is_regularized))
            .map(|validation| train.sample(validation.rows().min(MAX_SAMPLE_SIZE)));
        let (normalizers, position) = Default::default();
        Self { options, train, validation, training_sample, normalizers, position, best: None }
    }

    pub fn get_datasets(&self) -> [Option<&Dataset>; 3] {
        [Some(&self.train), self.validation.as_ref(), self.training_sample.as_ref()]
    }

    pub fn compute_normalizers(&mut self, objective: &Objective) {
        let compute = |data: &Dataset| objective.normalizer(&data.storage, &data.order);
        self.normalizers = self.get_datasets().map(|data| data.map_or(0.0, compute));
    }

    pub fn steps_per_epoch(&self) -> usize {
        self.train.rows().div_ceil(self.options.batch)
    }

    pub fn epochs_done(&self) -> usize {
        self.position.history.epochs.len()
    }

    pub fn steps_done(&self) -> usize {
        self.position.steps_done(&self.options, self.steps_per_epoch())
    }

    pub fn total_steps(&self) -> usize {
        self.options.length(self.steps_per_epoch())
    }

    pub fn is_over(&self) -> bool {
        self.position.is_over(&self.options, self.steps_per_epoch())
    }

    pub fn rows_in(&self, steps: usize) -> u64 {
        let (epochs, rest) = (steps / self.steps_per_epoch(), steps % self.steps_per_epoch());
        epochs as u64 * self.train.rows() as u64 + (rest * self.options.batch) as u64
    }

    /// The steps that it has yet to take in the current epoch.
    pub fn steps_left(&self) -> usize {
        let left = (self.steps_per_epoch() - self.position.step)
            .min(self.total_steps() - self.steps_done());
        if self.is_over() { 0 } else { left }
    }

    /// The learning rate of a step of an epoch, given the history so far.
    pub fn get_learning_rate(&self, epoch: usize, step: usize) -> f64 {
        let (options, per_epoch) = (&self.options, self.steps_per_epoch());
        let earlier = epoch * per_epoch;
        let factor = match options.schedule {
            Schedule::InverseScaling => (1.0 + self.rows_in(earlier) as f64).powf(-options.gamma),
            Schedule::Plateau => options.gamma.powi(self.position.history.plateaus(options).0),
            _ => 1.0,
        };
        factor * options.rate_at(earlier + step, per_epoch)
    }

    /// The first `step_count` batches of an epoch, as one batch.
    pub fn get_first_batches(&self, epoch: usize, step_count: usize) -> BatchRows<'_> {
        let FitOptions { shuffle, seed, batch, .. } = self.options;
        BatchRows {
            selection: &self.train.order,
            permutation: shuffle.then(|| Permutation::new(self.train.rows(), seed, epoch)),
            batch_size: step_count.saturating_mul(batch),
            batch_index: 0,
        }
    }

    fn list_steps(&self, epoch: usize, indices: std::ops::Range<usize>) -> Vec<Step<'_>> {
        let first = self.get_first_batches(epoch, 1);
        let create_step = |batch_index| Step {
            rows: BatchRows { batch_index, ..first },
            normalizer: None,
            learning_rate: self.get_learning_rate(epoch, batch_index),
            seed: self.options.seed,
        };
        indices.map(create_step).collect()
    }

    /// Its next steps in the current epoch.
    pub fn list_next_steps(&self, max_count: usize) -> Vec<Step<'_>> {
        let first = self.position.step;
        self.list_steps(self.epochs_done(), first..first + max_count.min(self.steps_left()))
    }

    /// At an epoch's end: the first steps of the next epoch, assuming that this one's scores neither
    /// stop the run nor lower the learning rate.
    pub fn predict_next_steps(&self, max_count: usize) -> Vec<Step<'_>> {
        let remaining = if self.is_over() { 0 } else { self.total_steps() - self.steps_done() };
        self.list_steps(
            self.epochs_done() + 1,
            0..max_count.min(self.steps_per_epoch()).min(remaining),
        )
    }
}

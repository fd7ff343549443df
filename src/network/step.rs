//! One step, as the training loop asks a backend for it.

use super::dropout::Dropout;
use super::objective::Objective;
use super::real::Real;
use super::{Architecture, BatchRows, Dataset, Loss, Optimizer, OptimizerKind};
use super::{Permutation, Storage, Update};
use crate::Result;
use crate::error::ensure;

/// What a backend does with the rows of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    /// Forward and loss, without dropout or smoothing.
    Evaluate,
    /// Forward, loss and backward, leaving the result for the backend's `gradient`.
    Differentiate,
    /// Forward, loss, backward and update.
    Train,
    /// Forward, loss and backward to the inputs, for the backend's `input_gradients`. It leaves out
    /// the weights' gradient.
    InputGradients,
}

/// A member's steps in one call to a backend take consecutive batches of one order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step<'a> {
    pub rows: BatchRows<'a>,
    /// The factor for the summed loss. With `None`, it is the reciprocal of the batch's weight.
    pub normalizer: Option<f64>,
    pub learning_rate: f64,
    /// Decides the dropout masks.
    pub seed: u64,
}

/// Everything that distinguishes a step, with its selection as an address.
pub(crate) type StepIdentity = (usize, Option<Permutation>, [usize; 2], Option<f64>, f64, u64);

impl<'a> Step<'a> {
    /// All of `data` as one batch, at a learning rate of 0.
    pub fn on_all_rows(data: &'a Dataset, normalizer: f64) -> Self {
        let rows = BatchRows::all(&data.order);
        Self { rows, normalizer: Some(normalizer), learning_rate: 0.0, seed: 0 }
    }

    /// Without weights, this takes constant time.
    pub fn get_normalizer(&self, objective: &Objective, storage: &Storage) -> f64 {
        self.normalizer.unwrap_or_else(|| match objective.is_weighted(storage) {
            true => objective.normalizer(storage, &self.rows.to_indices()),
            false => (self.rows.row_count() as f64).recip(),
        })
    }

    pub fn identify(&self) -> StepIdentity {
        let BatchRows { selection, permutation, batch_size, batch_index } = self.rows;
        let (address, batch) = (selection.as_ptr().addr(), [batch_size, batch_index]);
        (address, permutation, batch, self.normalizer, self.learning_rate, self.seed)
    }
}

/// Sums over the rows that have been run.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Totals {
    pub loss: f64,
    pub correct: f64,
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.loss += other.loss;
        self.correct += other.correct;
    }
}

/// What is the same for every step of a run. [`FitOptions`](crate::FitOptions) describes each field.
/// A GPU plans its work once for each value of this, so the learning rate and the seed are not here.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StepSettings {
    pub loss: Loss,
    pub batch: usize,
    pub optimizer: Optimizer,
    pub dropout: Vec<f64>,
    pub l2: f64,
    pub clip: Option<f64>,
    pub lookup_rate: f64,
    pub lookup_decay: f64,
    pub label_smoothing: f64,
    pub class_weights: Vec<f32>,
}

impl StepSettings {
    pub fn objective(&self, work: Work) -> Objective {
        // Smoothing is a device for training, so scores leave it out.
        let smoothing = if work == Work::Evaluate { 0.0 } else { self.label_smoothing };
        Objective { loss: self.loss, smoothing, class_weights: self.class_weights.clone() }
    }

    /// The constants of update number `count`, for the two groups of parameters: the layers, and the
    /// lookup's entries.
    pub fn updates<T: Real>(&self, rate: f64, count: u32) -> [Update<T>; 2] {
        let kind = if self.optimizer.kind == OptimizerKind::Sgd {
            OptimizerKind::Sgd
        } else {
            OptimizerKind::Adam
        };
        let for_lookup = Optimizer { kind, weight_decay: self.lookup_decay, ..self.optimizer };
        [
            Update::new(&self.optimizer, rate, count),
            Update::new(&for_lookup, rate * self.lookup_rate, count),
        ]
    }

    /// Refuses what cannot go with the derivatives of the caller's own loss.
    pub fn check_supplied_gradients(&self) -> Result<()> {
        ensure!(
            self.dropout.iter().all(|&rate| rate == 0.0),
            Settings,
            "dropout cannot go with supplied gradients, which come from a forward pass without it"
        );
        ensure!(
            self.label_smoothing == 0.0,
            Settings,
            "label smoothing cannot go with supplied gradients"
        );
        Ok(())
    }

    /// The dropout of each layer, of which the input and the output layer have none.
    pub fn dropouts(&self, architecture: &Architecture) -> Vec<Dropout> {
        let hidden = (0..architecture.layers().len() - 1).map(|layer| {
            let rate = self.dropout.get(layer).or(self.dropout.first());
            rate.map_or(Dropout::NONE, |&rate| Dropout::new(rate))
        });
        [Dropout::NONE].into_iter().chain(hidden).chain([Dropout::NONE]).collect()
    }
}

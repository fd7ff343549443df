//! The settings of a training run.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use super::step::StepSettings;
use super::{Architecture, Loss, Optimizer, Schedule};
use crate::Result;
use crate::error::ensure;

/// The settings of a training run. The default is plain Adam at 0.001 for 10 epochs of batch 256.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FitOptions {
    /// Passes over the training rows.
    pub epochs: usize,
    /// The run's length in steps, which then takes the place of `epochs`. Its last epoch may be short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<usize>,
    /// Rows in a step. The last step of an epoch takes the rows that are left.
    pub batch: usize,
    /// The rule that moves the weights.
    pub optimizer: Optimizer,
    /// The learning rate, or the highest that the schedule reaches.
    pub learning_rate: f64,
    /// How the rate changes.
    pub schedule: Schedule,
    /// Steps over which the rate first climbs in a straight line.
    pub warmup: usize,
    /// The constant of a [`Schedule`] that has one.
    pub gamma: f64,
    /// The share of units dropped: no value, one for all hidden layers, or one for each.
    pub dropout: Vec<f64>,
    /// λ in the penalty λ/2·Σw², which spares the biases.
    pub l2: f64,
    /// The largest norm of the layers' whole gradient. A longer one is scaled down to it, and a
    /// lookup's by as much.
    pub clip: Option<f64>,
    /// The rate of a [lookup](crate::Parameters::lookup)'s entries, as a multiple of the layers'.
    pub lookup_rate: f64,
    /// Their decay, in place of the optimizer's: this times an entry is added to its gradient, under
    /// AdamW too. Like the step itself, it reaches only the entries whose gradient is not zero.
    pub lookup_decay: f64,
    /// The share of each target spread evenly over the classes, for the cross-entropies.
    pub label_smoothing: f64,
    /// A weight for each class, or none.
    pub class_weights: Vec<f32>,
    /// Stops after this many epochs without a new lowest validation loss.
    pub patience: Option<usize>,
    /// With this, `patience` follows scikit-learn's rule. An epoch must beat the best by this much:
    /// in validation accuracy, or else validation loss, or with no such rows, training loss.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<f64>,
    /// Whether each epoch takes the rows in a new random order.
    pub shuffle: bool,
    /// Decides the shuffles and the dropout masks.
    pub seed: u64,
}

impl Default for FitOptions {
    fn default() -> Self {
        Self {
            epochs: 10,
            steps: None,
            batch: 256,
            optimizer: Optimizer::ADAM,
            learning_rate: 1e-3,
            schedule: Schedule::Constant,
            warmup: 0,
            gamma: 0.95,
            dropout: Vec::new(),
            l2: 0.0,
            clip: None,
            lookup_rate: 1.0,
            lookup_decay: 0.0,
            label_smoothing: 0.0,
            class_weights: Vec::new(),
            patience: None,
            tolerance: None,
            shuffle: true,
            seed: 0,
        }
    }
}

impl FitOptions {
    /// The learning rate of step `step`, from 0, in a run of `steps_per_epoch` steps an epoch.
    /// It leaves out the two schedules that follow the run itself, inverse scaling and plateau.
    ///
    /// ```
    /// use wgpu_mlp::{FitOptions, Schedule};
    ///
    /// let options = FitOptions {
    ///     learning_rate: 0.1, schedule: Schedule::Cosine, epochs: 10, ..Default::default()
    /// };
    /// assert!((options.rate_at(50, 10) - 0.05).abs() < 1e-12);
    /// ```
    pub fn rate_at(&self, step: usize, steps_per_epoch: usize) -> f64 {
        if step < self.warmup {
            return self.learning_rate * (step + 1) as f64 / self.warmup as f64;
        }
        let at = (step - self.warmup) as f64;
        let length = self.length(steps_per_epoch).saturating_sub(self.warmup) as f64;
        let glide =
            |from: f64, to: f64, part: f64| to + (from - to) * (1.0 + (PI * part).cos()) / 2.0;
        let factor = match self.schedule {
            Schedule::Constant | Schedule::InverseScaling | Schedule::Plateau => 1.0,
            Schedule::Cosine => glide(1.0, 0.0, at / length),
            Schedule::OneCycle => match 0.3 * length - 1.0 {
                peak if at < peak => glide(0.04, 1.0, at / peak),
                peak => glide(1.0, 4e-6, (at - peak) / (length - 1.0 - peak)),
            },
            Schedule::Exponential => self.gamma.powf((at / steps_per_epoch as f64).floor()),
        };
        self.learning_rate * factor
    }

    /// The steps in the whole run.
    pub(crate) fn length(&self, steps_per_epoch: usize) -> usize {
        self.steps.unwrap_or(self.epochs.saturating_mul(steps_per_epoch))
    }

    /// What one step depends on. The rest is the loop's.
    pub(crate) fn step_settings(&self, loss: Loss) -> StepSettings {
        let Self {
            batch,
            optimizer,
            dropout,
            l2,
            clip,
            lookup_rate,
            lookup_decay,
            label_smoothing,
            class_weights,
            ..
        } = self.clone();
        StepSettings {
            loss,
            batch,
            optimizer,
            dropout,
            l2,
            clip,
            lookup_rate,
            lookup_decay,
            label_smoothing,
            class_weights,
        }
    }

    pub(crate) fn validate(&self, architecture: &Architecture, loss: Loss) -> Result<()> {
        let optimizer = &self.optimizer;
        let counts = [
            ("epochs", self.epochs),
            ("steps", self.steps.unwrap_or(1)),
            ("batch", self.batch),
            ("patience", self.patience.unwrap_or(1)),
        ];
        for (name, count) in counts {
            ensure!(count > 0, Settings, "{name} must be at least 1");
        }
        let sizes = [
            ("the learning rate", self.learning_rate),
            ("weight decay", optimizer.weight_decay),
            ("the L2 penalty", self.l2),
            ("the tolerance", self.tolerance.unwrap_or(0.0)),
            ("the lookup's rate", self.lookup_rate),
            ("the lookup's decay", self.lookup_decay),
        ];
        let class_weights =
            self.class_weights.iter().map(|&weight| ("a class weight", weight.into()));
        for (name, value) in sizes.into_iter().chain(class_weights) {
            ensure!(
                value >= 0.0 && value.is_finite(),
                Settings,
                "{name} must be 0 or more, not {value}"
            );
        }
        let positive = [
            ("epsilon", optimizer.epsilon),
            ("gamma", self.gamma),
            ("the clipping norm", self.clip.unwrap_or(1.0)),
        ];
        for (name, value) in positive {
            ensure!(
                value > 0.0 && value.is_finite(),
                Settings,
                "{name} must be above 0, not {value}"
            );
        }
        ensure!(
            optimizer.epsilon >= 1e-30,
            Settings,
            "epsilon must be at least 1e-30, or an f32 would lose it"
        );
        let shares = [
            ("momentum", optimizer.momentum),
            ("beta2", optimizer.beta2),
            ("label smoothing", self.label_smoothing),
        ];
        for (name, value) in
            shares.into_iter().chain(self.dropout.iter().map(|&rate| ("dropout", rate)))
        {
            ensure!(
                (0.0..1.0).contains(&value),
                Settings,
                "{name} must be from 0 to below 1, not {value}"
            );
        }

        ensure!(
            self.schedule != Schedule::Plateau || self.patience.is_some(),
            Settings,
            "`schedule` plateau needs `patience`"
        );
        let (rates, hidden) = (self.dropout.len(), architecture.layers().len() - 1);
        ensure!(
            rates <= 1 || rates == hidden,
            Settings,
            "there are {rates} dropout rates for {hidden} hidden layers: give one, or one for each"
        );
        let (weights, classes) = (self.class_weights.len(), loss.classes(architecture.outputs()));
        ensure!(
            weights == 0 || weights == classes,
            Settings,
            "there are {weights} class weights for {classes} classes"
        );
        ensure!(
            self.label_smoothing == 0.0 || loss.is_cross_entropy(),
            Settings,
            "label smoothing needs a cross-entropy loss, not {loss}"
        );
        Ok(())
    }
}

//! The settings that a user gives, laid over a recipe.

use serde::Deserialize;

use super::field::GridOverrides;
use super::recipe::Recipe;
use crate::error::ensure;
use crate::network::{
    Activation, Architecture, Dataset, FitOptions, Loss, Optimizer, OptimizerKind, Schedule,
    Targets,
};
use crate::read::Size;
use crate::table::Consumer;
use crate::{Error, Result};

/// The settings of a [`Job`](super::Job) that should not be left to its [`Recipe`]. One that is
/// given is obeyed exactly. [`FitOptions`] describes those of the run.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the undocumented fields are those of `FitOptions`")]
pub struct Overrides {
    /// The widths of the hidden layers. With none, the model is linear.
    pub hidden: Option<Vec<usize>>,
    /// One activation for all hidden layers, or one for each.
    pub activations: Vec<Activation>,
    /// The last layer's activation. Targets are then not standardised.
    pub output_activation: Option<Activation>,
    /// A hash grid on the first inputs of an array. A picture gets one unless it has `frequencies`.
    pub grid: Option<GridOverrides>,
    /// Octaves of a frequency encoding of the inputs.
    pub frequencies: Option<usize>,
    /// How many networks train together, each leaving out one fold of the rows. With 1 there are no folds.
    pub folds: Option<usize>,
    /// What training makes small.
    pub loss: Option<Loss>,
    /// Naming one gives the textbook run: ReLU, a constant rate, unscaled arrays, and nothing else
    /// that is not asked for.
    pub optimizer: Option<OptimizerKind>,
    pub learning_rate: Option<f64>,
    pub schedule: Option<Schedule>,
    pub warmup: Option<usize>,
    pub gamma: Option<f64>,
    pub batch: Option<usize>,
    pub epochs: Option<usize>,
    /// A ceiling in place of `epochs`. The run takes all of it, unless that is more than both the
    /// recipe's epochs and 5,000 steps.
    pub most_epochs: Option<usize>,
    pub steps: Option<usize>,
    pub patience: Option<usize>,
    /// On validation rows of numbers, it is a share of the targets' variance: a gain in R².
    pub tolerance: Option<f64>,
    pub shuffle: Option<bool>,
    /// SGD's momentum, or Adam's β₁.
    pub momentum: Option<f64>,
    /// Whether SGD's momentum is Nesterov's.
    pub nesterov: bool,
    /// Adam's β₂.
    pub beta2: Option<f64>,
    /// Adam's ε.
    pub epsilon: Option<f64>,
    /// The optimizer's weight decay.
    pub weight_decay: Option<f64>,
    pub l2: Option<f64>,
    pub dropout: Option<Vec<f64>>,
    pub clip: Option<f64>,
    pub lookup_rate: Option<f64>,
    pub lookup_decay: Option<f64>,
    pub label_smoothing: Option<f64>,
    pub class_weights: Option<ClassWeights>,
    /// Decides the initial weights, the split, the shuffles and the dropout.
    pub seed: u64,
}

/// How much each class counts.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClassWeights {
    /// All classes the same in total, however many rows each has.
    Balanced,
    /// A weight for each class, in order.
    #[serde(untagged)]
    Each(Vec<f32>),
}

impl Overrides {
    pub(super) fn is_textbook(&self) -> bool {
        self.optimizer.is_some()
    }

    /// The kind of network that a table is encoded for.
    pub(super) fn consumer(&self) -> Consumer {
        let straight = !self.activations.is_empty()
            && self.activations.iter().all(|&it| it == Activation::Identity);
        let embeds = !self.is_textbook() && self.frequencies.is_none();
        match straight || self.hidden.as_ref().is_some_and(Vec::is_empty) {
            true => Consumer::Linear { embeds },
            false if embeds => Consumer::Embedding,
            false => Consumer::Plain,
        }
    }

    /// The share of rows to set aside when no validation is asked for.
    pub(super) fn validation(&self, recipe: &Recipe) -> f64 {
        match self.patience {
            Some(_) => recipe.validation.max(0.1),
            None if self.is_textbook() => 0.0,
            None => recipe.validation,
        }
    }

    /// A table's recipe, for the network that is asked for.
    pub(super) fn adapt(&self, recipe: Recipe) -> Recipe {
        let hidden = self.hidden.as_ref().unwrap_or(&recipe.hidden).clone();
        let activation = self.activations.first().copied().unwrap_or(recipe.activation);
        recipe.for_own_network(hidden, activation)
    }

    /// The recipe for arrays, which are a picture's if it has a `size`.
    pub(super) fn array_recipe(&self, data: &Dataset, size: Option<Size>) -> Result<Recipe> {
        let (rows, has_waves) = (data.rows(), self.frequencies.is_some_and(|octaves| octaves > 0));
        let usual = (size.is_some() && self.frequencies.is_none()).then(GridOverrides::default);
        let recipe = Recipe::for_arrays(rows, data.task());
        Ok(match self.grid.clone().or(usual).filter(|grid| grid.dimensions != Some(0)) {
            Some(grid) if size.is_some() => recipe.for_picture(rows, grid.grid(data, size)?),
            Some(grid) => recipe.for_grid(rows, grid.grid(data, size)?),
            None if has_waves || size.is_some() => recipe.for_frequencies(rows),
            // SIREN's weights are small, and its first layer's large on purpose.
            None if self.activations.contains(&Activation::Sine) => {
                let options = FitOptions { learning_rate: 0.002, l2: 0.0, ..recipe.options };
                Recipe { options, ..recipe }
            }
            None => recipe,
        })
    }

    pub(super) fn architecture(
        &self,
        recipe: &Recipe,
        inputs: usize,
        outputs: usize,
    ) -> Result<Architecture> {
        let (hidden, given) =
            (self.hidden.as_ref().unwrap_or(&recipe.hidden), self.activations.len());
        ensure!(
            given <= 1 || given == hidden.len(),
            Settings,
            "there are {given} activations for {} hidden layers: give one, or one for each",
            hidden.len()
        );
        let usual = if self.is_textbook() { Activation::Relu } else { recipe.activation };
        let activations = self.activations.iter().copied().cycle().chain(std::iter::repeat(usual));
        let start = recipe.encoded(inputs).frequency_encoding(self.frequencies.unwrap_or(0));
        let layers = hidden.iter().zip(activations);
        let network =
            layers.fold(start, |network, (&width, activation)| network.layer(width, activation));
        Ok(network.layer(outputs, self.output_activation.unwrap_or(Activation::Identity)))
    }

    pub(super) fn options(
        &self,
        recipe: &Recipe,
        loss: Loss,
        train: &Dataset,
        is_validated: bool,
        classes: usize,
    ) -> Result<FitOptions> {
        let mut base = recipe.options.clone();
        if let Some(kind) = self.optimizer {
            let learning_rate = if kind == OptimizerKind::Sgd { 0.01 } else { 0.001 };
            let (epochs, batch) = (base.epochs, base.batch);
            base = FitOptions {
                optimizer: kind.into(),
                learning_rate,
                epochs,
                batch,
                ..FitOptions::default()
            };
        }
        if !loss.is_cross_entropy() {
            base.label_smoothing = 0.0;
        }
        if let Some(rate) =
            self.learning_rate.filter(|&rate| !self.is_textbook() && rate > base.learning_rate)
        {
            // AdamW's decay grows with the rate, and the recipe's would then wipe out the weights.
            base.optimizer.weight_decay *= base.learning_rate / rate;
        }
        let (schedule, batch) =
            (self.schedule.unwrap_or(base.schedule), self.batch.unwrap_or(base.batch));
        ensure!(
            self.gamma.is_none() || schedule.uses_gamma(),
            Settings,
            "`gamma` goes with `schedule` exponential, inverse-scaling or plateau"
        );
        ensure!(
            self.steps.is_none() || self.epochs.is_none(),
            Settings,
            "give `epochs` or `steps`, not both"
        );
        ensure!(
            base.optimizer.kind != OptimizerKind::Sgd || self.beta2.or(self.epsilon).is_none(),
            Settings,
            "`beta2` and `epsilon` are Adam's, and SGD has neither"
        );
        let in_epochs = |steps: usize| steps.div_ceil(train.rows().div_ceil(batch.max(1))).max(1);
        let enough = base.epochs.max(in_epochs(5000));
        let whole_epochs =
            self.steps.map(in_epochs).or(self.most_epochs.map(|most| most.min(enough)));
        let unit = if is_validated && loss == Loss::Mse && self.tolerance.is_some() {
            variance(train)
        } else {
            1.0
        };
        Ok(FitOptions {
            epochs: self.epochs.or(whole_epochs).unwrap_or(base.epochs),
            steps: self.steps,
            batch,
            optimizer: Optimizer {
                momentum: self.momentum.unwrap_or(base.optimizer.momentum),
                weight_decay: self.weight_decay.unwrap_or(base.optimizer.weight_decay),
                beta2: self.beta2.unwrap_or(base.optimizer.beta2),
                epsilon: self.epsilon.unwrap_or(base.optimizer.epsilon),
                nesterov: self.nesterov,
                ..base.optimizer
            },
            learning_rate: self.learning_rate.unwrap_or(base.learning_rate),
            schedule,
            warmup: self.warmup.unwrap_or(base.warmup),
            gamma: self.gamma.unwrap_or(base.gamma),
            dropout: self.dropout.clone().unwrap_or(base.dropout),
            l2: self.l2.unwrap_or(base.l2),
            clip: self.clip.or(base.clip),
            lookup_rate: self.lookup_rate.unwrap_or(base.lookup_rate),
            lookup_decay: self.lookup_decay.unwrap_or(base.lookup_decay),
            label_smoothing: self.label_smoothing.unwrap_or(base.label_smoothing),
            class_weights: self
                .class_weights
                .as_ref()
                .map_or(Ok(Vec::new()), |it| it.each(train, classes))?,
            patience: self.patience,
            tolerance: self.tolerance.map(|it| it * unit),
            shuffle: self.shuffle.unwrap_or(true),
            seed: self.seed,
        })
    }
}

/// The mean over numeric targets of each one's variance, or 1 for classes.
fn variance(data: &Dataset) -> f64 {
    let Targets::Values(values) = data.targets() else { return 1.0 };
    let of = |column: usize| {
        let each = || values.iter().map(move |row| f64::from(row[column]));
        let mean = each().sum::<f64>() / values.rows() as f64;
        each().map(|it| (it - mean).powi(2)).sum::<f64>()
    };
    (0..values.columns()).map(of).sum::<f64>() / values.values().len() as f64
}

impl ClassWeights {
    fn each(&self, train: &Dataset, classes: usize) -> Result<Vec<f32>> {
        match (self, train.targets()) {
            (_, Targets::Values(_)) => {
                Err(Error::Settings("`class_weights` needs classes as targets".into()))
            }
            (Self::Each(weights), _) => Ok(weights.clone()),
            (Self::Balanced, Targets::Classes(labels)) => {
                let mut counts = vec![0usize; classes];
                let known = labels.iter().filter(|&&label| (label as usize) < classes);
                known.for_each(|&label| counts[label as usize] += 1);
                Ok(counts
                    .iter()
                    .map(|&it| labels.len() as f32 / (classes * it.max(1)) as f32)
                    .collect())
            }
        }
    }
}

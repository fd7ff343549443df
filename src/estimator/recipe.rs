//! Good settings for a data set, from its size and task alone.

use crate::network::{
    Activation, Architecture, FitOptions, HashGrid, Loss, Optimizer, Schedule, Task,
};
use crate::train::Checkpoint;

/// A network and a way to train it.
///
/// ```
/// use wgpu_mlp::{Recipe, data::Task};
///
/// let recipe = Recipe::for_arrays(60_000, Task::Classification);
/// assert_eq!(recipe.architecture(784, 10).outputs(), 10);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    /// The widths of the hidden layers.
    pub hidden: Vec<usize>,
    /// Their activation.
    pub activation: Activation,
    /// The grid before them, if there is one.
    pub grid: Option<HashGrid>,
    /// The loss.
    pub loss: Loss,
    /// How many networks train together, each leaving out a fold.
    pub folds: usize,
    /// For a single network: the share of rows to set aside for validation, which may be 0.
    pub validation: f64,
    /// The settings of the run.
    pub options: FitOptions,
}

impl Recipe {
    /// For dense inputs, such as pixels. Few rows make a short run, which needs a higher rate, and
    /// an L2 penalty against learning them by heart.
    pub fn for_arrays(rows: usize, task: Task) -> Self {
        let (classes, batch) = (task == Task::Classification, (rows / 16).clamp(16, 256));
        // From 1 at 5,000 rows to 0 at 50,000.
        let fewness = ((50_000.0 / rows.max(1) as f64 - 1.0) / 9.0).clamp(0.0, 1.0);
        let learning_rate = rounded(0.002 + 0.018 * fewness);
        Self {
            hidden: vec![256, 256],
            activation: Activation::Relu,
            grid: None,
            loss: if classes { Loss::CrossEntropy } else { Loss::Mse },
            folds: 1,
            // Probabilities are calibrated on these rows.
            validation: match rows {
                10_000.. => 0.05,
                200.. if classes => 0.1,
                _ => 0.0,
            },
            options: FitOptions {
                epochs: epochs(rows, batch, 30),
                batch,
                optimizer: Optimizer {
                    weight_decay: rounded(if classes { 2e-4 } else { 2e-5 } / learning_rate),
                    ..Optimizer::ADAMW
                },
                learning_rate,
                l2: rounded(5.0 * fewness / rows.max(200) as f64),
                schedule: Schedule::OneCycle,
                dropout: if classes { vec![0.1] } else { Vec::new() },
                ..FitOptions::default()
            },
        }
    }

    /// For an encoded table with this many classes, or 0 to predict numbers.
    ///
    /// Both an embedding and the first layer bear an L2 penalty. On their product that acts like a
    /// lasso, which switches off the columns that say nothing. It weighs less as rows grow.
    pub fn for_table(rows: usize, classes: usize) -> Self {
        let base = Self::for_arrays(
            rows,
            if classes > 0 { Task::Classification } else { Task::Regression },
        );
        let batch = (2 * rows.isqrt()).clamp(32, 1024) / 16 * 16;
        let is_small = rows < 5000;
        let (hidden, steps) =
            if is_small { (vec![128; 2], 1500) } else { (vec![192; 3], 2000usize) };
        // On few rows, cross-entropy would grow the weights until every row is certain.
        let (l2, lookup_rate, lookup_decay) =
            if is_small && classes > 0 { (4.0, 12.0, 8.0) } else { (0.4, 6.0, 4.0) };
        let per_row = |amount: f64| rounded(amount / rows.max(200) as f64);
        let options = FitOptions {
            epochs: steps.div_ceil((rows * 4 / 5).div_ceil(batch).max(1)).clamp(4, 100),
            batch,
            optimizer: Optimizer { weight_decay: 0.0, beta2: 0.95, ..Optimizer::ADAMW },
            learning_rate: 0.01,
            dropout: vec![0.05],
            l2: per_row(l2),
            lookup_rate,
            lookup_decay: per_row(lookup_decay),
            ..base.options
        };
        let (folds, validation) = if rows < 20 { (1, 0.0) } else { (5, 0.1) };
        Self { hidden, folds, validation, options, ..base }
    }

    /// A table's recipe for other hidden layers. Dropout would keep a narrow one from learning, so it
    /// falls with the width.
    #[must_use]
    pub fn for_own_network(self, hidden: Vec<usize>, activation: Activation) -> Self {
        let mut options = self.options;
        let share = hidden.iter().min().map_or(0.0, |&width| (width as f64 / 64.0).min(1.0));
        options.dropout.iter_mut().for_each(|rate| *rate = rounded(*rate * share));
        options.dropout.retain(|&rate| rate > 0.0);
        // A few weights have further to go, and a penalty would flatten a line that cannot overfit anyway.
        options.learning_rate = rounded(options.learning_rate * (2.0 - share));
        options.l2 = rounded(options.l2 * share * share);
        Self { hidden, activation, options, ..self }
    }

    /// The same for a network that has been trained before, and should keep what it knows. Dropout
    /// and smoothing that it has not met would change its answers, so they are off.
    #[must_use]
    pub fn for_further_training(self) -> Self {
        Self {
            options: FitOptions {
                optimizer: if self.grid.is_some() {
                    self.options.optimizer
                } else {
                    Optimizer::ADAMW
                },
                learning_rate: if self.grid.is_some() { 0.002 } else { 3e-4 },
                dropout: Vec::new(),
                label_smoothing: 0.0,
                ..self.options
            },
            validation: if self.folds > 1 { 0.0 } else { self.validation },
            ..self
        }
    }

    /// What a run that is taken up again began with, whatever the recipe has become since.
    pub(super) fn for_resuming(self, network: &Architecture, checkpoint: &Checkpoint) -> Self {
        let hidden = &network.layers()[..network.layers().len() - 1];
        let was_validated = checkpoint.members[0].position.data.is_some_and(|data| data[1].0 > 0);
        Self {
            hidden: hidden.iter().map(|layer| layer.width).collect(),
            activation: hidden.first().map_or(self.activation, |layer| layer.activation),
            grid: self.grid.and(network.grid().cloned()),
            validation: if was_validated { self.validation } else { 0.0 },
            options: checkpoint.options().clone(),
            ..self
        }
    }

    /// The recipe's network for these inputs and outputs.
    pub fn architecture(&self, inputs: usize, outputs: usize) -> Architecture {
        self.encoded(inputs)
            .hidden(&self.hidden, self.activation)
            .layer(outputs, Activation::Identity)
    }

    /// What comes before the layers.
    pub(super) fn encoded(&self, inputs: usize) -> Architecture {
        self.grid.iter().cloned().fold(Architecture::new(inputs), Architecture::hash_grid)
    }
}

/// To two digits, so that it prints well.
fn rounded(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}

/// `usual` epochs, but more if one has under ten steps, and fewer on very many rows.
fn epochs(rows: usize, batch: usize, usual: usize) -> usize {
    let rows = rows.max(1);
    (5_000_000 / rows).clamp(5, usual).max((10 * usual).div_ceil(rows.div_ceil(batch)))
}

//! The flags that shape a network and its run.

use crate::{Activation, ClassWeights, GridOverrides, Loss, OptimizerKind, Overrides, Schedule};

use crate::command::flags::one_of;

#[derive(clap::Args, Clone)]
#[group(id = "settings")]
#[command(next_help_heading = "Settings (those not given are chosen to suit the data)")]
pub struct Flags {
    /// The widths of the hidden layers, or `none` for a linear model
    #[arg(long, value_name = "WIDTHS", value_parser = widths)]
    hidden: Option<Widths>,
    /// One activation for all hidden layers, or one for each
    #[arg(long, value_delimiter = ',', value_parser = one_of(Activation::ALL, Activation::name))]
    activation: Vec<Activation>,
    /// The last layer's activation, such as sigmoid for targets from 0 to 1
    #[arg(long, value_name = "ACTIVATION", value_parser = one_of(Activation::ALL, Activation::name))]
    output_activation: Option<Activation>,
    /// Octaves of a frequency encoding of the inputs, for coordinates
    #[arg(long, value_name = "N")]
    frequencies: Option<usize>,
    /// How many networks train together, each leaving out one fold of the rows; 1 for one quick network
    #[arg(long, value_name = "N")]
    folds: Option<usize>,
    /// What training makes small
    #[arg(long, value_parser = one_of(Loss::ALL, Loss::name))]
    loss: Option<Loss>,
    /// Naming one gives the textbook run: nothing is on unless it is asked for
    #[arg(long, value_parser = one_of(OptimizerKind::ALL, OptimizerKind::name))]
    optimizer: Option<OptimizerKind>,
    /// The learning rate, or the highest that the schedule reaches
    #[arg(long)]
    lr: Option<f64>,
    /// How the rate changes
    #[arg(long, value_parser = one_of(Schedule::ALL, Schedule::name))]
    schedule: Option<Schedule>,
    /// Steps over which the rate first climbs
    #[arg(long, value_name = "STEPS")]
    warmup: Option<usize>,
    /// The exponential schedule's factor for each epoch
    #[arg(long)]
    gamma: Option<f64>,
    /// Rows in a step
    #[arg(long)]
    batch: Option<usize>,
    /// Passes over the training rows
    #[arg(long)]
    epochs: Option<usize>,
    /// The length of the run in steps, in place of --epochs
    #[arg(long, conflicts_with = "epochs")]
    steps: Option<usize>,
    /// Stop after this many epochs without a new lowest validation loss
    #[arg(long, value_name = "EPOCHS")]
    patience: Option<usize>,
    /// SGD's momentum, or Adam's first beta
    #[arg(long)]
    momentum: Option<f64>,
    /// Adam's second beta
    #[arg(long)]
    beta2: Option<f64>,
    /// Adam's epsilon
    #[arg(long)]
    epsilon: Option<f64>,
    /// The optimizer's weight decay, on weights and biases
    #[arg(long)]
    weight_decay: Option<f64>,
    /// A penalty of L2/2 times the squared weights, which spares the biases
    #[arg(long)]
    l2: Option<f64>,
    /// The share of units dropped: one for all hidden layers, or one for each
    #[arg(long, value_delimiter = ',')]
    dropout: Option<Vec<f64>>,
    /// The largest norm of the layers' whole gradient
    #[arg(long, value_name = "NORM")]
    clip: Option<f64>,
    /// The share of each target spread evenly over the classes
    #[arg(long)]
    label_smoothing: Option<f64>,
    /// A weight for each class, in order, or `balanced`
    #[arg(long, value_name = "WEIGHTS")]
    class_weights: Option<String>,
    /// Decides the initial weights, the split, the shuffles and the dropout
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The learning rate of a grid's or an embedding's entries, as a multiple of --lr
    #[arg(long, value_name = "FACTOR")]
    lookup_rate: Option<f64>,
    /// Their L2 penalty
    #[arg(long, value_name = "DECAY")]
    lookup_decay: Option<f64>,
    #[command(flatten)]
    grid: Option<GridFlags>,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Hash grid (a picture gets one unless told otherwise)")]
struct GridFlags {
    /// Put a trainable grid on an array's coordinates: all its 1 to 4 inputs, or the first N. 0 is for none
    #[arg(long, value_name = "N")]
    grid: Option<Option<usize>>,
    /// How many resolutions it has
    #[arg(long, value_name = "N")]
    grid_levels: Option<usize>,
    /// The numbers in an entry: 1, 2, 4 or 8
    #[arg(long, value_name = "N")]
    grid_features: Option<usize>,
    /// A level has at most 2^N entries
    #[arg(long, value_name = "N")]
    grid_log2_entries: Option<u32>,
    /// The cells along the first level
    #[arg(long, value_name = "CELLS")]
    grid_coarsest: Option<u32>,
    /// The cells along the last level
    #[arg(long, value_name = "CELLS")]
    grid_finest: Option<u32>,
}

#[derive(Clone)]
struct Widths(Vec<usize>);

fn widths(text: &str) -> Result<Widths, std::num::ParseIntError> {
    text.split(',')
        .filter(|_| text != "none")
        .map(|width| width.trim().parse())
        .collect::<Result<_, _>>()
        .map(Widths)
}

fn class_weights(text: String) -> anyhow::Result<ClassWeights> {
    let each = text.split(',').map(|weight| weight.trim().parse()).collect();
    match each {
        Ok(weights) => Ok(ClassWeights::Each(weights)),
        Err(_) if text == "balanced" => Ok(ClassWeights::Balanced),
        Err(_) => anyhow::bail!("--class-weights takes numbers or `balanced`, not {text:?}"),
    }
}

impl Flags {
    pub fn overrides(self) -> anyhow::Result<Overrides> {
        Ok(Overrides {
            hidden: self.hidden.map(|widths| widths.0),
            activations: self.activation,
            learning_rate: self.lr,
            class_weights: self.class_weights.map(class_weights).transpose()?,
            frequencies: self.frequencies,
            output_activation: self.output_activation,
            grid: self.grid.map(|flags| GridOverrides {
                dimensions: flags.grid.flatten(),
                levels: flags.grid_levels,
                features: flags.grid_features,
                log2_entries: flags.grid_log2_entries,
                coarsest: flags.grid_coarsest,
                finest: flags.grid_finest,
            }),
            folds: self.folds,
            beta2: self.beta2,
            epsilon: self.epsilon,
            lookup_rate: self.lookup_rate,
            lookup_decay: self.lookup_decay,
            loss: self.loss,
            optimizer: self.optimizer,
            schedule: self.schedule,
            warmup: self.warmup,
            gamma: self.gamma,
            batch: self.batch,
            epochs: self.epochs,
            steps: self.steps,
            patience: self.patience,
            momentum: self.momentum,
            weight_decay: self.weight_decay,
            l2: self.l2,
            dropout: self.dropout,
            clip: self.clip,
            label_smoothing: self.label_smoothing,
            seed: self.seed,
            ..Overrides::default()
        })
    }
}

//! A network with what is needed to use it.

use serde::{Deserialize, Serialize};

use super::scaling::Scaling;
use crate::Result;
use crate::error::ensure;
use crate::network::{Activation, FitOptions, Layer, Loss, Mlp, Task};
use crate::read::Size;
use crate::table::{Encoding, Units};
use crate::train::History;

/// A network with its loss, its class labels and its column encoding: what a model file holds.
///
/// ```
/// use wgpu_mlp::{Activation::*, Answer, Architecture, Loss, Mlp, Model};
///
/// let mlp = Mlp::random(Architecture::new(4).layer(8, Relu).layer(2, Identity), 0)?;
/// let model = Model { classes: vec!["no".into(), "yes".into()], ..Model::new(mlp, Loss::CrossEntropy) };
/// assert_eq!(model.answer(&[0.1, 0.7]), Answer::Class("yes".into()));
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// model.save(&path)?;
/// assert_eq!(Model::load(&path)?, model);
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The network, or the first member of an ensemble.
    pub mlp: Mlp,
    /// The other members. The model's outputs are the mean of all members': see [`Self::members`].
    pub others: Vec<Mlp>,
    /// The loss that it is scored by.
    pub loss: Loss,
    /// The label of each class, or none if it predicts numbers.
    pub classes: Vec<String>,
    /// How a table's columns become its inputs, if it was trained on a table.
    pub encoding: Option<Encoding>,
    /// The size of the picture that it was trained on, if it was. Its inputs are then a [`Size::point`].
    pub picture: Option<Size>,
    /// For each numeric target: the sizes of some errors on held-out rows, in ascending order.
    pub residuals: Vec<Vec<f64>>,
    /// How it was trained, if that is known.
    pub training: Option<Training>,
    /// Whether nobody has said what its outputs mean, so that its loss and classes are a guess.
    pub assumed: bool,
}

/// What a model's outputs stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning<'a> {
    /// One of these classes.
    Classes(&'a [String]),
    /// Numbers.
    Values,
    /// It is not known, as with an imported network. The data that it is scored or trained on decides.
    Unknown,
}

/// How a model was trained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Training {
    /// The number of training rows.
    pub rows: usize,
    /// The device, in words.
    pub device: String,
    /// The settings.
    pub options: FitOptions,
    /// The epochs.
    pub history: History,
    /// How its arrays were standardised. The weights have that folded in.
    #[serde(skip)]
    pub(crate) scaling: Scaling,
}

/// What a model says of one row, in the labels and units of its training data.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The label of the likeliest class.
    Class(String),
    /// A number for each target.
    Values(Vec<f64>),
}

/// The labels `0`, `1`, … of classes that have no others.
pub(super) fn numbered(classes: usize) -> Vec<String> {
    (0..classes).map(|class| class.to_string()).collect()
}

impl Model {
    /// A model of a bare network. Under a cross-entropy its classes are `0`, `1`, …, and under any
    /// other loss it predicts numbers.
    pub fn new(mlp: Mlp, loss: Loss) -> Self {
        let count =
            if loss.is_cross_entropy() { loss.classes(mlp.architecture().outputs()) } else { 0 };
        Self {
            mlp,
            loss,
            classes: numbered(count),
            encoding: None,
            picture: None,
            others: Vec::new(),
            residuals: Vec::new(),
            training: None,
            assumed: true,
        }
    }

    /// All its networks, for [`Predictor::ensemble`](crate::Predictor::ensemble).
    pub fn members(&self) -> Vec<&Mlp> {
        [&self.mlp].into_iter().chain(&self.others).collect()
    }

    /// A network from elsewhere, whose file does not say what its outputs mean.
    pub(crate) fn imported(mlp: Mlp) -> Self {
        let logits = |last: &Layer| last.width > 1 && last.activation == Activation::Identity;
        let classes = mlp.architecture().layers().last().is_some_and(logits);
        let loss = if classes { Loss::CrossEntropy } else { Loss::Mse };
        Self::new(mlp, loss)
    }

    /// What its outputs stand for.
    pub fn meaning(&self) -> Meaning<'_> {
        match self.task() {
            _ if self.assumed && self.encoding.is_none() => Meaning::Unknown,
            Task::Classification => Meaning::Classes(&self.classes),
            Task::Regression => Meaning::Values,
        }
    }

    /// What it answers with, whether that is known or assumed.
    pub fn task(&self) -> Task {
        if self.classes.is_empty() { Task::Regression } else { Task::Classification }
    }

    /// Says what its outputs mean. If that is news, it gets the usual loss and classes for the task.
    /// Returns a note if the network had to change.
    pub fn set_task(&mut self, task: Task) -> Option<String> {
        self.assumed = false;
        let is_binary =
            self.mlp.architecture().outputs() == 1 || self.last_activation() == Activation::Sigmoid;
        match task {
            _ if task == self.task() => None,
            Task::Regression => self.set_loss(Loss::Mse),
            Task::Classification if is_binary => self.set_loss(Loss::BinaryCrossEntropy),
            Task::Classification => self.set_loss(Loss::CrossEntropy),
        }
    }

    /// Gives it a loss, and with that the classes of [`Self::new`], unless it has its own. Returns
    /// a note if the network had to change.
    pub fn set_loss(&mut self, loss: Loss) -> Option<String> {
        let (note, count) =
            (self.change_loss(loss), loss.classes(self.mlp.architecture().outputs()));
        if !loss.is_cross_entropy() || self.classes.len() != count {
            self.classes = numbered(if loss.is_cross_entropy() { count } else { 0 });
        }
        self.assumed = false;
        note
    }

    /// Changes the loss, but not the answers: a cross-entropy applies a sigmoid of its own.
    pub(super) fn change_loss(&mut self, loss: Loss) -> Option<String> {
        let before = std::mem::replace(&mut self.loss, loss);
        let (activation, note) = match self.last_activation() {
            Activation::Sigmoid if loss.is_cross_entropy() && !before.is_cross_entropy() => (
                Activation::Identity,
                "the final sigmoid is now part of the loss, so the raw outputs are logits",
            ),
            Activation::Identity
                if before == Loss::BinaryCrossEntropy && !loss.is_cross_entropy() =>
            {
                (Activation::Sigmoid, "the loss's sigmoid is now the last layer's")
            }
            _ => return None,
        };
        self.others
            .iter_mut()
            .chain([&mut self.mlp])
            .for_each(|it| it.set_last_activation(activation));
        Some(note.into())
    }

    fn last_activation(&self) -> Activation {
        self.mlp.architecture().layers().last().map_or(Activation::Identity, |last| last.activation)
    }

    /// What numeric targets are called: their columns, or their numbers from 0.
    pub fn target_names(&self) -> Vec<String> {
        match &self.encoding {
            Some(encoding) => encoding.targets().map(String::from).collect(),
            None => {
                (0..self.mlp.architecture().outputs()).map(|output| output.to_string()).collect()
            }
        }
    }

    /// What a row of the network's outputs stands for. It panics if the row has another length.
    pub fn answer(&self, outputs: &[f32]) -> Answer {
        match self.task() {
            Task::Regression => Answer::Values(self.values(outputs).collect()),
            Task::Classification => {
                Answer::Class(self.classes[self.loss.class_of(outputs)].clone())
            }
        }
    }

    /// The numbers that a row of outputs stands for, in the units of their columns. Under a
    /// cross-entropy the outputs are logits, and these their probabilities.
    pub fn values(&self, outputs: &[f32]) -> impl Iterator<Item = f64> {
        self.scaled_values(outputs).enumerate().map(|(target, value)| self.in_units(target, value))
    }

    pub(super) fn scaled_values(&self, outputs: &[f32]) -> impl Iterator<Item = f64> {
        let probabilities = self.loss.probabilities(outputs);
        outputs.iter().enumerate().map(move |(target, &output)| {
            // A single logit has two probabilities, of which its own comes last.
            probabilities
                .as_ref()
                .map_or(output.into(), |all| all[all.len() - outputs.len() + target])
        })
    }

    /// Undoes the scaling of target number `target`.
    pub fn in_units(&self, target: usize, scaled: f64) -> f64 {
        self.units_of(target).unscale(scaled)
    }

    fn units_of(&self, target: usize) -> Units {
        let column = self.encoding.as_ref().and_then(|encoding| encoding.targets.get(target));
        column.map_or(Units::SAME, |column| column.units)
    }

    pub(super) fn units(&self) -> Vec<Units> {
        (0..self.mlp.architecture().outputs()).map(|target| self.units_of(target)).collect()
    }

    /// Checks that its parts fit together.
    pub(crate) fn validate(&self) -> Result<()> {
        self.members().iter().try_for_each(|it| it.check_replaces(self.mlp.architecture()))?;
        let (inputs, outputs) =
            (self.mlp.architecture().inputs(), self.mlp.architecture().outputs());
        let (labels, residuals) = (self.classes.len(), self.residuals.len());
        ensure!(
            residuals == 0 || residuals == outputs,
            Shape,
            "the model has residuals for {residuals} of {outputs} outputs"
        );
        ensure!(
            labels == 0 || labels == self.loss.classes(outputs),
            Shape,
            "the model has {labels} class labels for {outputs} outputs"
        );
        if let Some(size) = self.picture {
            size.check()?;
            ensure!(
                inputs == 2 && outputs <= 4,
                Shape,
                "a picture needs 2 inputs and at most 4 outputs, not {inputs} and {outputs}"
            );
        }
        if let Some(encoding) = &self.encoding {
            let (width, targets) = (encoding.width(), encoding.targets.len());
            ensure!(encoding.is_sound(), Data, "the model's column encoding is damaged");
            ensure!(
                width == inputs,
                Shape,
                "the column encoding gives {width} inputs, but the network takes {inputs}"
            );
            ensure!(
                targets == if labels > 0 { 1 } else { outputs },
                Shape,
                "the column encoding has {targets} targets for {outputs} outputs"
            );
        }
        Ok(())
    }
}

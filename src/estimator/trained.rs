//! A job done: from the weights of its run to a model, and its scores on rows that it has not seen.

use std::ops::Range;

use super::calibration::{calibrate, match_class_shares};
use super::evaluation::{Evaluation, Part};
use super::importance::{self, Importance};
use super::model::{Model, Training};
use super::scaling::Scaling;
use crate::Result;
use crate::backend::Device;
use crate::network::{Dataset, FitOptions, Mlp};
use crate::table::Units;
use crate::train::History;

/// What surrounds a run's weights.
pub(super) struct Context {
    /// Its weights are for the rows as they are here, which may be scaled.
    pub model: Model,
    pub scaling: Scaling,
    pub train: Dataset,
    /// Each member's, or none.
    pub validation: Vec<Dataset>,
    /// The members whose validation rows give an honest score.
    pub scored: Range<usize>,
    /// Of the training rows, if they come in groups.
    pub group_count: Option<usize>,
    pub calibrates: bool,
    pub options: FitOptions,
    pub device: Device,
}

impl Context {
    /// The validation rows of a single network.
    pub fn set_aside(&self) -> Option<&Dataset> {
        self.validation.first().filter(|_| self.model.others.is_empty())
    }

    /// The model that takes and gives raw values, from weights that were trained here.
    pub fn raw_model(&self, members: &[Mlp], history: History) -> Model {
        let fold = |mlp: &Mlp| {
            Mlp::from_parts(mlp.architecture().clone(), self.scaling.fold(mlp.parameters()))
        };
        let (rows, device, options) =
            (self.train.rows(), self.device.to_string(), self.options.clone());
        let Model { loss, classes, encoding, picture, .. } = &self.model;
        Model {
            mlp: fold(&members[0]),
            others: members[1..].iter().map(fold).collect(),
            loss: *loss,
            classes: classes.clone(),
            encoding: encoding.clone(),
            picture: *picture,
            residuals: Vec::new(),
            training: Some(Training {
                rows,
                device,
                options,
                history,
                scaling: self.scaling.clone(),
            }),
            assumed: false,
        }
    }

    pub async fn conclude(mut self, mut members: Vec<Mlp>, history: History) -> Result<Trained> {
        if self.calibrates {
            calibrate(&mut members, &self.validation, &self.device).await?;
        }
        (self.model.mlp, self.model.others) = (members[0].clone(), members[1..].to_vec());
        let mut held_out = None;
        if !self.scored.is_empty() {
            let evaluation = self.evaluate(&self.held_out()).await?;
            let sample_count = self.group_count.unwrap_or(evaluation.rows);
            held_out = Some(Evaluation { sample_count, ..evaluation });
        }
        if self.calibrates && members.len() > 1 {
            match_class_shares(&mut members, &self.train, &self.device).await?;
        }
        let mut model = self.raw_model(&members, history);
        (self.model.mlp, self.model.others) = (members.remove(0), members);
        model.residuals = held_out.as_ref().map_or(Vec::new(), Evaluation::residuals);
        Ok(Trained {
            model,
            interrupted: false,
            seconds: 0.0,
            notes: Vec::new(),
            held_out,
            context: self,
        })
    }

    /// Each scored member, with its validation rows.
    fn held_out(&self) -> Vec<Part<'_>> {
        let part = |index: usize| Part {
            members: vec![self.model.members()[index]],
            data: &self.validation[index],
        };
        self.scored.clone().map(part).collect()
    }

    fn trained_on(&self) -> Vec<Part<'_>> {
        vec![Part { members: self.model.members(), data: &self.train }]
    }

    fn units(&self) -> Vec<Units> {
        if self.scaling.targets.is_empty() {
            self.model.units()
        } else {
            self.scaling.targets.clone()
        }
    }

    async fn evaluate(&self, parts: &[Part<'_>]) -> Result<Evaluation> {
        Evaluation::new(&self.model, &self.units(), &self.device, parts).await
    }
}

/// What a [`Job`](super::Job) has made.
pub struct Trained {
    /// The model, with its record of the run.
    pub model: Model,
    /// Whether the run was ended before its time.
    pub interrupted: bool,
    /// How long it ran, without reading the data.
    pub seconds: f64,
    /// As [`Fit::notes`](super::Fit::notes).
    pub notes: Vec<String>,
    held_out: Option<Evaluation>,
    context: Context,
}

impl Trained {
    /// The scores of a single network on its validation rows, if it had any.
    pub fn on_validation_rows(&self) -> Option<&Evaluation> {
        self.held_out.as_ref().filter(|_| self.model.others.is_empty())
    }

    /// The scores of a new ensemble's members, each on the fold that it left out; or, for rows in
    /// order of time, of the one that left out the latest. All members together usually do better.
    pub fn cross_validated(&self) -> Option<&Evaluation> {
        self.held_out.as_ref().filter(|_| !self.model.others.is_empty())
    }

    /// For each epoch, on a single network's validation rows: the accuracy, or else the share of the
    /// baseline's loss that it saves, which for squared error is R².
    pub fn validation_scores(&self) -> Option<Vec<f64>> {
        let (kept, history) = (self.on_validation_rows()?, &self.model.training.as_ref()?.history);
        // The history's losses may be of standardised targets.
        let baseline = history.best()?.validation?.loss * kept.baseline_loss / kept.loss;
        let scores = history.epochs.iter().filter_map(|epoch| epoch.validation);
        Some(scores.map(|it| it.accuracy.unwrap_or(1.0 - it.loss / baseline)).collect())
    }

    /// The scores on the rows that it was trained on, which flatter it.
    pub async fn on_training_rows_async(&self) -> Result<Evaluation> {
        self.context.evaluate(&self.context.trained_on()).await
    }

    /// The columns, most important first: on rows that were held out, if any were.
    pub async fn importance_async(&self) -> Result<Vec<Importance>> {
        let context = &self.context;
        let parts = if self.held_out.is_some() { context.held_out() } else { context.trained_on() };
        importance::rank(&context.model, &context.units(), &context.device, &parts).await
    }

    /// For a picture: the peak signal-to-noise ratio over all its pixels, in decibels.
    pub async fn psnr_async(&self) -> Result<Option<f64>> {
        let sets = [&self.context.train].into_iter().chain(self.context.set_aside());
        self.model.psnr(&self.context.device, &Vec::from_iter(sets)).await
    }
}

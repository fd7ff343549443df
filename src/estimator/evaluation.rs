//! A model's scores on rows with known answers, beside a baseline's.

use serde_json::{Value, json};

use super::answers::BLOCK_OUTPUTS;
use super::importance::{self, Importance};
use super::metrics::{Classification, Guess, Regression, RowLoss};
use super::model::Model;
use super::placement::Placement;
use crate::Result;
use crate::backend::Device;
use crate::network::{Dataset, Loss, Mlp, RowTarget, Targets};
use crate::read::{Data, Split};
use crate::table::Units;
use crate::train::Predictor;

/// What `mlp eval` finds.
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// The rows that were scored.
    pub rows: usize,
    /// The model's kind of loss.
    pub loss_kind: Loss,
    /// Its mean, in the targets' own units.
    pub loss: f64,
    /// The same for always giving these rows' mean, or the share of each of their classes.
    pub baseline_loss: f64,
    /// The scores that suit the task.
    pub scores: Scores,
    /// In a cross-validation: each fold's own scores.
    pub folds: Vec<FoldScore>,
    /// The columns, most important first, if they have been ranked.
    pub importance: Vec<Importance>,
    /// For a picture: the peak signal-to-noise ratio, in decibels.
    pub psnr: Option<f64>,
    /// The device, in words.
    pub device: String,
    /// What a user should know of how the data was read and the device chosen.
    pub notes: Vec<String>,
    /// The number of independent samples among the rows: fewer than the rows, if they come in groups.
    pub(super) sample_count: usize,
}

/// The scores of one member on the rows that it left out.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct FoldScore {
    /// As [`Evaluation::loss`].
    pub loss: f64,
    /// For classes.
    pub accuracy: Option<f64>,
    /// For numbers.
    pub rmse: Option<f64>,
}

/// Some rows, with the networks whose mean answers for them.
pub(super) struct Part<'a> {
    pub members: Vec<&'a Mlp>,
    pub data: &'a Dataset,
}

/// Scores for classes or for numbers.
#[derive(Clone, Debug)]
pub enum Scores {
    /// With the label of each class.
    Classes(Classification, Vec<String>),
    /// Over all targets together, and each target's own.
    Numbers(Regression, Vec<TargetScore>),
}

/// One numeric target's scores.
#[derive(Clone, Debug)]
pub struct TargetScore {
    /// Its column, or its number from 0.
    pub name: String,
    /// Its scores.
    pub score: Regression,
    /// (predicted, actual) for each row, in its own units.
    pub pairs: Vec<(f64, f64)>,
}

impl Model {
    /// Scores the model on data with known answers, as `mlp eval` does.
    pub async fn evaluate_async(
        &self,
        data: impl Into<Data>,
        device: impl Into<Placement>,
    ) -> Result<Evaluation> {
        self.score(data.into(), &device.into(), false).await
    }

    /// The same, with [`Evaluation::importance`].
    pub async fn evaluate_with_importance_async(
        &self,
        data: impl Into<Data>,
        device: impl Into<Placement>,
    ) -> Result<Evaluation> {
        self.score(data.into(), &device.into(), true).await
    }

    async fn score(&self, data: Data, placement: &Placement, ranks: bool) -> Result<Evaluation> {
        self.validate()?;
        let (mut model, mut notes) = (self.clone(), Vec::new());
        let data =
            placement.host()?.install(|| model.read_labelled(data, Split::Test, &mut notes))?.data;
        let device = placement.open(Some(&model.workload(data.rows())), &mut notes).await?;
        let (units, parts) = (model.units(), [Part { members: model.members(), data: &data }]);
        let importance = if ranks {
            importance::rank(&model, &units, &device, &parts).await?
        } else {
            Vec::new()
        };
        Ok(Evaluation {
            notes,
            importance,
            ..Evaluation::new(&model, &units, &device, &parts).await?
        })
    }
}

impl Evaluation {
    /// The parts' rows are selections of one data set. `units` undoes the scaling of its numeric targets.
    pub(super) async fn new(
        model: &Model,
        units: &[Units],
        device: &Device,
        parts: &[Part<'_>],
    ) -> Result<Self> {
        let order = parts.iter().flat_map(|part| part.data.order.iter().copied()).collect();
        let data = &Dataset { order, storage: parts[0].data.storage.clone() };
        let (loss, width, rows) = (model.loss, model.mlp.architecture().outputs(), data.rows());
        let (mut row_loss, targets) = (RowLoss::new(loss, data, width)?, data.targets());
        let (mut guesses, mut pairs) = (Vec::new(), vec![Vec::new(); units.len()]);
        let (block, mut total, mut folds) = ((BLOCK_OUTPUTS / width).max(1), 0.0, Vec::new());
        for Part { members, data } in parts {
            let mut predictor = Predictor::ensemble_async(device, members).await?;
            let (mut own_total, mut right, mut squares) = (0.0, 0.0, 0.0);
            for start in (0..data.rows()).step_by(block) {
                let some = data.select(start..data.rows().min(start + block))?;
                for (outputs, &row) in
                    predictor.predict_rows_async(&some).await?.iter().zip(some.order.iter())
                {
                    let target = data.storage.target(row as usize);
                    own_total += row_loss.of(outputs.iter().map(|&it| it.into()), target, units);
                    if let RowTarget::Class(class) = target {
                        right += f64::from(loss.class_of(outputs) == class);
                        guesses.push(Guess::new(loss, outputs));
                    } else if let RowTarget::Values(actual) = target {
                        for (at, predicted) in model.scaled_values(outputs).enumerate() {
                            let pair = (
                                units[at].unscale(predicted),
                                units[at].unscale(actual[at].into()),
                            );
                            squares += (pair.0 - pair.1).powi(2) / width as f64;
                            pairs[at].push(pair);
                        }
                    }
                }
            }
            let (count, has_classes) = (data.rows() as f64, !guesses.is_empty());
            let (accuracy, rmse) = (
                has_classes.then_some(right / count),
                (!has_classes).then(|| (squares / count).sqrt()),
            );
            folds.extend((parts.len() > 1).then_some(FoldScore {
                loss: own_total / count,
                accuracy,
                rmse,
            }));
            total += own_total;
        }
        let baseline_loss = baseline(&mut row_loss, &targets, units, width) / rows as f64;
        let scores = match &targets {
            Targets::Classes(labels) => Scores::Classes(
                Classification::from_guesses(loss.classes(width), &guesses, labels)?,
                model.classes.clone(),
            ),
            Targets::Values(_) => {
                let whole = Regression::new(&pairs)?;
                let own = |(name, pairs)| {
                    Ok(TargetScore {
                        name,
                        score: Regression::new(std::slice::from_ref(&pairs))?,
                        pairs,
                    })
                };
                Scores::Numbers(
                    whole,
                    model.target_names().into_iter().zip(pairs).map(own).collect::<Result<_>>()?,
                )
            }
        };
        let psnr = model.psnr(device, &[data]).await?;
        let (device, notes) = (device.to_string(), Vec::new());
        Ok(Self {
            rows,
            loss_kind: loss,
            loss: total / rows as f64,
            baseline_loss,
            scores,
            folds,
            importance: Vec::new(),
            psnr,
            device,
            notes,
            sample_count: rows,
        })
    }

    /// Whether its loss is below the baseline's by more than luck would give.
    pub fn beats_baseline(&self) -> bool {
        self.loss < self.baseline_loss * (0.995 - 4.0 / self.sample_count as f64)
    }

    /// The standard deviation of a score over the folds, if they have it.
    pub fn spread(&self, score: impl Fn(&FoldScore) -> Option<f64>) -> Option<f64> {
        let scores: Vec<f64> = self.folds.iter().filter_map(score).collect();
        let (count, sum) = (scores.len() as f64, scores.iter().sum::<f64>());
        let squares: f64 = scores.iter().map(|score| (score - sum / count).powi(2)).sum();
        (count > 1.0).then(|| (squares / (count - 1.0)).sqrt())
    }

    /// The object that `mlp eval --json` prints.
    pub fn to_json(&self) -> Value {
        let with = |mut object: Value, key: &str, value: Value| {
            object[key] = value;
            object
        };
        let mut object = match &self.scores {
            Scores::Classes(report, labels) => {
                let each = labels.iter().zip(&report.classes);
                let classes: Vec<_> =
                    each.map(|(label, it)| with(json!(it), "label", json!(label))).collect();
                let all = || 0..labels.len();
                let line =
                    |actual| all().map(|guess| report.confused(actual, guess)).collect::<Vec<_>>();
                json!({
                    "accuracy": report.accuracy,
                    "baseline_accuracy": report.baseline_accuracy,
                    "roc_auc": report.roc_auc,
                    "average_precision": report.ranking.as_ref().map(|it| it.average_precision),
                    "thresholds": report.ranking.as_ref().map(|it| &it.thresholds),
                    "classes": classes,
                    "confusion": (labels.len() <= 1000).then(|| all().map(line).collect::<Vec<_>>()),
                })
            }
            Scores::Numbers(whole, targets) => {
                let each = targets.iter().map(|it| with(json!(it.score), "name", json!(it.name)));
                with(json!(whole), "targets", each.collect())
            }
        };
        (object["rows"], object["loss"]) = (json!(self.rows), json!(self.loss));
        object["beats_baseline"] = json!(self.beats_baseline());
        if !self.folds.is_empty() {
            let (accuracy, rmse) = (self.spread(|it| it.accuracy), self.spread(|it| it.rmse));
            object["spread"] = json!({ "loss": self.spread(|it| Some(it.loss)), "accuracy": accuracy, "rmse": rmse });
            object["folds"] = json!(self.folds);
        }
        if !self.importance.is_empty() {
            object["importance"] = json!(self.importance);
        }
        self.psnr.iter().for_each(|psnr| object["psnr"] = json!(psnr));
        with(object, "baseline_loss", json!(self.baseline_loss))
    }
}

/// The summed loss of outputs that stand for the mean target.
fn baseline(row_loss: &mut RowLoss, targets: &Targets, units: &[Units], width: usize) -> f64 {
    let (loss, rows) = (row_loss.objective.loss, targets.rows() as f64);
    let output = |sum: &f64| match (loss, (sum / rows).clamp(1e-12, 1.0 - 1e-12)) {
        (Loss::CrossEntropy, share) => share.ln(),
        (Loss::BinaryCrossEntropy, share) => (share / (1.0 - share)).ln(),
        _ => sum / rows,
    };
    match targets {
        Targets::Classes(labels) => {
            let mut counts = vec![0.0; loss.classes(width)];
            labels.iter().for_each(|&label| counts[label as usize] += 1.0);
            // A single output stands for the second of two classes.
            let outputs: Vec<f64> = counts[counts.len() - width..].iter().map(output).collect();
            let present = counts.iter().enumerate().filter(|(_, count)| **count > 0.0);
            present
                .map(|(class, count)| {
                    count * row_loss.of(outputs.iter().copied(), RowTarget::Class(class), units)
                })
                .sum()
        }
        Targets::Values(values) => {
            let mut sums = vec![0.0; width];
            values.iter().for_each(|row| {
                sums.iter_mut().zip(row).for_each(|(sum, &it)| *sum += f64::from(it))
            });
            let outputs: Vec<f64> = sums.iter().map(output).collect();
            values
                .iter()
                .map(|row| row_loss.of(outputs.iter().copied(), RowTarget::Values(row), units))
                .sum()
        }
    }
}

//! A loss as a step applies it to a row: with label smoothing and class weights.

use super::dataset::{Dataset, RowTarget, Storage, TargetUse, Targets};
use super::loss::Loss;
use super::real::{Real, choose};
use crate::error::ensure;
use crate::{Error, Result};

/// A loss with its label smoothing and class weights.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Objective {
    pub loss: Loss,
    pub smoothing: f64,
    /// Empty when classes weigh the same.
    pub class_weights: Vec<f32>,
}

impl Objective {
    pub fn plain(loss: Loss) -> Self {
        Self { loss, smoothing: 0.0, class_weights: Vec::new() }
    }

    /// One over the weight of some rows. Rows that all weigh nothing teach nothing.
    pub fn normalizer(&self, rows: &Storage, order: &[u32]) -> f64 {
        if rows.target_use == TargetUse::Gradients {
            return 1.0;
        }
        let weight = self.weight(rows, order);
        if weight > 0.0 { weight.recip() } else { 0.0 }
    }

    /// Smoothing turns a target t into `keep`·t + `floor`.
    pub fn keep_and_floor(&self, outputs: usize) -> (f64, f64) {
        let choices = if self.loss == Loss::CrossEntropy { outputs } else { 2 };
        (1.0 - self.smoothing, self.smoothing / choices as f64)
    }

    /// What the summed loss of these rows is divided by: the sum of their weights.
    pub fn weight(&self, rows: &Storage, order: &[u32]) -> f64 {
        match self.is_weighted(rows) {
            true => order.iter().map(|&row| f64::from(self.get_row_weight(rows, row))).sum(),
            false => order.len() as f64,
        }
    }

    /// Whether rows can differ in weight.
    pub fn is_weighted(&self, storage: &Storage) -> bool {
        storage.weights.is_some() || !self.class_weights.is_empty()
    }

    /// A row's weight times that of its class.
    pub fn get_row_weight(&self, storage: &Storage, row: u32) -> f32 {
        storage.weight(row as usize) * self.class_weight(storage.target(row as usize))
    }

    #[inline(always)]
    fn class_weight(&self, target: RowTarget<'_>) -> f32 {
        match target {
            RowTarget::Class(class) => self.class_weights.get(class).copied().unwrap_or(1.0),
            _ => 1.0,
        }
    }

    /// Returns one row's loss, and writes `scale` times its derivative by each output to
    /// `gradient`. `scratch` is as long as the outputs.
    #[inline(always)]
    pub fn row<T: Real>(
        &self,
        outputs: &[T],
        target: RowTarget<'_>,
        scale: T,
        scratch: &mut [T],
        gradient: &mut [T],
    ) -> T {
        let (keep, floor) = self.keep_and_floor(outputs.len());
        let (keep, floor) = (T::of(keep), T::of(floor));
        match target {
            RowTarget::Class(class) if outputs.len() == self.loss.classes(outputs.len()) => {
                scratch.fill(floor);
                scratch[class] = keep + floor;
            }
            RowTarget::Class(class) => scratch[0] = keep * T::of(class as f64) + floor,
            RowTarget::Values(values) => {
                for (slot, &value) in scratch.iter_mut().zip(values) {
                    *slot = keep * value.into() + floor;
                }
            }
            RowTarget::Chosen(values) => {
                let chosen = values.iter().filter(|value| !value.is_nan()).count();
                let (share, mut loss) = (T::of(1.0 / chosen.max(1) as f64), T::ZERO);
                for ((derivative, &output), &value) in gradient.iter_mut().zip(outputs).zip(values)
                {
                    let element = self.loss.element(output, keep * value.into() + floor);
                    let (own, unscaled) = choose(value.is_nan(), (T::ZERO, T::ZERO), element);
                    (loss, *derivative) = (loss + own, (unscaled * share * scale).flush());
                }
                return loss * share;
            }
            RowTarget::Gradients(values) => {
                gradient
                    .iter_mut()
                    .zip(values)
                    .for_each(|(slot, &value)| *slot = scale * value.into());
                return T::ZERO;
            }
        }
        if self.loss == Loss::CrossEntropy {
            for (slot, &weight) in scratch.iter_mut().zip(&self.class_weights) {
                *slot = *slot * weight.into();
            }
            return cross_entropy(outputs, scratch, scale, gradient);
        }
        let share = T::from(self.class_weight(target)) / T::of(outputs.len() as f64);
        for ((slot, derivative), &output) in scratch.iter_mut().zip(gradient).zip(outputs) {
            let (value, unscaled) = self.loss.element(output, *slot);
            (*slot, *derivative) = (value, (unscaled * share * scale).flush());
        }
        sum(scratch) * share
    }

    /// Refuses targets that a network with this many outputs cannot be scored against.
    pub fn check(&self, data: &Dataset, outputs: usize) -> Result<()> {
        let (loss, (low, high)) = (self.loss, data.storage.target_range);
        // The storage's range settles most cases at once. But rows outside a selection don't count.
        let rows = || data.order.iter().map(|&row| row as usize).zip(1..);
        match &data.storage.targets {
            Targets::Classes(labels) => {
                let classes = loss.classes(outputs);
                if high >= classes as f64
                    && let Some((row, number)) = rows().find(|it| labels[it.0] as usize >= classes)
                {
                    return Err(Error::Data(format!(
                        "label {} in row {number} is out of range: the network has {classes} \
                         classes, numbered from 0",
                        labels[row]
                    )));
                }
            }
            Targets::Values(values) => {
                let columns = values.columns();
                ensure!(
                    columns == outputs,
                    Shape,
                    "the targets have {columns} columns, but the network has {outputs} outputs"
                );
                ensure!(
                    self.class_weights.is_empty(),
                    Settings,
                    "class weights need class labels as targets"
                );
                let target_use = data.storage.target_use;
                ensure!(
                    target_use != TargetUse::Chosen || loss != Loss::CrossEntropy,
                    Settings,
                    "cross-entropy compares all of a row's outputs, so it cannot take chosen ones"
                );
                let stray = |(row, number): (usize, usize)| {
                    let is_stray = |value: &&f32| !(value.is_nan() || (0.0..=1.0).contains(*value));
                    let value = values.row(row).iter().find(is_stray)?;
                    Some((value, number))
                };
                if loss.is_cross_entropy()
                    && target_use != TargetUse::Gradients
                    && (low < 0.0 || high > 1.0)
                    && let Some((value, number)) = rows().find_map(stray)
                {
                    return Err(Error::Data(format!(
                        "{loss} needs targets from 0 to 1, but row {number} has {value}\n  use mse \
                         for numbers"
                    )));
                }
            }
        }
        Ok(())
    }
}

/// −Σ t·ln softmax(z), with the largest logit taken out so that nothing overflows.
#[inline(always)]
fn cross_entropy<T: Real>(logits: &[T], targets: &mut [T], scale: T, gradient: &mut [T]) -> T {
    let largest = logits.iter().fold(logits[0], |most, &logit| choose(logit > most, logit, most));
    for (slot, &logit) in gradient.iter_mut().zip(logits) {
        *slot = (logit - largest).exp();
    }
    let (total, mass) = (sum(gradient), sum(targets));
    let (log_total, share) = (total.ln(), mass / total);
    for ((slot, target), &logit) in gradient.iter_mut().zip(targets.iter_mut()).zip(logits) {
        *slot = ((*slot * share - *target) * scale).flush();
        *target = *target * (log_total - (logit - largest));
    }
    sum(targets)
}

/// A sum in sixteen strands, which vectorises and rounds less than a single running total.
#[inline(always)]
fn sum<T: Real>(values: &[T]) -> T {
    let (chunks, rest) = values.as_chunks::<16>();
    let mut total = rest.iter().fold(T::ZERO, |total, &value| total + value);
    if !chunks.is_empty() {
        let mut strands = [T::ZERO; 16];
        for chunk in chunks {
            strands = std::array::from_fn(|lane| strands[lane] + chunk[lane]);
        }
        total = strands.iter().fold(total, |total, &strand| total + strand);
    }
    total
}

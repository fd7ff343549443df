//! What a plan is for: predicting, evaluating or training on some number of rows.

use crate::backend::layout::Layout;
use crate::network::{Architecture, StepSettings, Storage, TargetUse, Targets, Work};

/// What the `targets` buffer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::backend::gpu) enum TargetKind {
    Classes,
    Values,
    /// The gradient of the caller's loss with respect to each output.
    Gradients,
    /// Values, with a NaN for each output that the loss excludes.
    MaskedValues,
    /// Nothing: the gradient with respect to each output is 1.
    Ones,
}

impl TargetKind {
    pub fn from_storage(storage: &Storage) -> Self {
        match (&storage.targets, storage.target_use) {
            (Targets::Classes(_), _) => Self::Classes,
            (_, TargetUse::Every) => Self::Values,
            (_, TargetUse::Chosen) => Self::MaskedValues,
            (_, TargetUse::Gradients) => Self::Gradients,
        }
    }

    /// Whether one of the library's losses gives the gradient.
    pub fn has_loss(self) -> bool {
        !matches!(self, Self::Gradients | Self::Ones)
    }
}

/// How rows are scored.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::backend::gpu) struct Scoring {
    pub settings: StepSettings,
    pub work: Work,
    pub targets: TargetKind,
    /// Whether rows are located through an `order` buffer.
    pub has_order: bool,
    /// Whether rows have weights or, with an order, either rows or classes do.
    pub is_weighted: bool,
    pub has_input_gradients: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::backend::gpu) struct Pass {
    /// The typical row count. Any other count runs too, on the same pipelines.
    pub row_count: usize,
    /// `None` to predict.
    pub scoring: Option<Scoring>,
    /// Whether the device must count the micro-batches that it completes.
    pub counts_completions: bool,
}

impl Pass {
    /// For batches of a data set.
    pub fn for_dataset(
        settings: StepSettings,
        work: Work,
        targets: TargetKind,
        is_weighted: bool,
    ) -> Self {
        let (row_count, has_input_gradients) = (settings.batch, work == Work::InputGradients);
        let scoring =
            Scoring { settings, work, targets, has_order: true, is_weighted, has_input_gradients };
        Self { row_count, scoring: Some(scoring), counts_completions: true }
    }

    pub fn for_prediction(row_count: usize, counts_completions: bool) -> Self {
        Self { row_count, scoring: None, counts_completions }
    }

    fn work(&self) -> Option<Work> {
        self.scoring.as_ref().map(|scoring| scoring.work)
    }

    pub fn get_row_flops(&self, architecture: &Architecture) -> f64 {
        match self.has_backward_pass() {
            true => architecture.training_flops(),
            false => architecture.forward_flops(),
        }
    }

    pub fn has_backward_pass(&self) -> bool {
        self.work().is_some_and(|work| work != Work::Evaluate)
    }

    pub fn computes_weight_gradient(&self) -> bool {
        matches!(self.work(), Some(Work::Train | Work::Differentiate))
    }

    pub fn updates_weights(&self) -> bool {
        self.work() == Some(Work::Train)
    }

    pub fn has_input_gradients(&self) -> bool {
        self.scoring.as_ref().is_some_and(|scoring| scoring.has_input_gradients)
    }

    pub fn has_order(&self) -> bool {
        self.scoring.as_ref().is_some_and(|scoring| scoring.has_order)
    }

    pub fn is_weighted(&self) -> bool {
        self.scoring.as_ref().is_some_and(|scoring| scoring.is_weighted)
    }

    /// Whether the backward pass continues to layer 0.
    pub fn reaches_inputs(&self, layout: &Layout) -> bool {
        self.has_input_gradients() || (self.computes_weight_gradient() && layout.lookup.is_on())
    }

    /// Whether it trains on an application's buffers, which the host has not checked.
    pub fn checks_finite(&self) -> bool {
        self.updates_weights() && !self.has_order()
    }
}

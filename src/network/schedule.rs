//! How the learning rate changes over a run.

/// How the learning rate changes over the steps that follow the warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// It stays.
    Constant,
    /// Half a cosine down to 0: PyTorch's `CosineAnnealingLR`, stepped after each batch.
    Cosine,
    /// Up from 1/25 of the rate over 30% of the steps, then down to almost 0: PyTorch's
    /// `OneCycleLR` with `cycle_momentum=False`.
    OneCycle,
    /// Times [`gamma`](crate::FitOptions::gamma) after each epoch: PyTorch's `ExponentialLR`.
    Exponential,
    /// Over (1 + the rows of earlier epochs) to the power `gamma`: scikit-learn's `invscaling`.
    InverseScaling,
    /// Times `gamma` whenever the patience runs out, which ends the run only once the rate is down
    /// to 10⁻⁶: scikit-learn's `adaptive`.
    Plateau,
}

crate::named::named! {
    Schedule, "schedule",
    Constant = "constant", Cosine = "cosine", OneCycle = "one-cycle", Exponential = "exponential",
    InverseScaling = "inverse-scaling", Plateau = "plateau",
}

impl Schedule {
    pub(crate) fn uses_gamma(self) -> bool {
        matches!(self, Self::Exponential | Self::InverseScaling | Self::Plateau)
    }

    /// Whether the rate at a step depends on how long the run is.
    pub(crate) fn spans_the_run(self) -> bool {
        matches!(self, Self::Cosine | Self::OneCycle)
    }
}

//! Losses and their gradients. `shaders/loss.wgsl` is the same for the GPU.

use super::activation::Activation;
use super::real::{Real, choose};

/// What training makes small. Each that PyTorch has equals its own, with `reduction="mean"`.
///
/// Any loss takes either kind of [`Targets`](crate::Targets). A class stands for its one-hot row or, where the
/// network has a single output, for the number 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loss {
    /// Softmax cross-entropy on logits, averaged over rows.
    CrossEntropy,
    /// A sigmoid on each logit, averaged over all elements.
    BinaryCrossEntropy,
    /// Squared error, averaged over all elements.
    Mse,
    /// Absolute error, averaged over all elements.
    L1,
    /// Half the squared error up to an error of 1 and linear beyond, averaged over all elements.
    Huber,
    /// error² / (output² + 0.01), averaged over all elements, for values that span orders of
    /// magnitude, such as radiance. The divisor counts as a constant in the gradient, so noise in
    /// the targets leaves no bias (Lehtinen et al., 2018).
    RelativeL2,
}

crate::named::named! {
    Loss, "loss",
    CrossEntropy = "cross-entropy", BinaryCrossEntropy = "binary-cross-entropy", Mse = "mse",
    L1 = "l1", Huber = "huber", RelativeL2 = "relative-l2",
}

impl Loss {
    /// The class that a row of outputs stands for: the first of its largest values or, for a
    /// single output, the side of the boundary that it lies on.
    #[inline]
    pub fn class_of(self, outputs: &[f32]) -> usize {
        if let [only] = outputs {
            return usize::from(self != Self::CrossEntropy && *only > self.boundary());
        }
        (1..outputs.len()).fold(0, |best, at| choose(outputs[at] > outputs[best], at, best))
    }

    /// The probability of each class, from a row of outputs. A single logit gives two classes. Only
    /// the cross-entropies train their outputs to mean probabilities, so the others give `None`.
    pub fn probabilities(self, outputs: &[f32]) -> Option<Vec<f64>> {
        let logits = outputs.iter().map(|&logit| f64::from(logit));
        let sigmoid = |logit| Activation::Sigmoid.apply(logit);
        match (self, outputs) {
            (Self::CrossEntropy, _) => {
                let largest = logits.clone().fold(f64::MIN, f64::max);
                let sum: f64 = logits.clone().map(|logit| (logit - largest).exp()).sum();
                Some(logits.map(|logit| (logit - largest).exp() / sum).collect())
            }
            (Self::BinaryCrossEntropy, &[logit]) => {
                Some(vec![sigmoid(-f64::from(logit)), sigmoid(f64::from(logit))])
            }
            (Self::BinaryCrossEntropy, _) => Some(logits.map(sigmoid).collect()),
            _ => None,
        }
    }

    /// Whether it trains outputs to be the logits of probabilities.
    pub fn is_cross_entropy(self) -> bool {
        matches!(self, Self::CrossEntropy | Self::BinaryCrossEntropy)
    }

    /// Whether it depends on the error alone, so that targets may be shifted and scaled for it.
    pub(crate) fn sees_only_the_error(self) -> bool {
        matches!(self, Self::Mse | Self::L1 | Self::Huber)
    }

    /// How many classes a network with this many outputs tells apart.
    pub fn classes(self, outputs: usize) -> usize {
        if outputs == 1 && self != Self::CrossEntropy { 2 } else { outputs }
    }

    /// Where a single output turns from class 0 to class 1.
    pub(crate) fn boundary(self) -> f32 {
        if self == Self::BinaryCrossEntropy { 0.0 } else { 0.5 }
    }

    /// One element's loss and its derivative, for the losses that are a mean over elements.
    #[inline(always)]
    pub(super) fn element<T: Real>(self, output: T, target: T) -> (T, T) {
        let error = output - target;
        let sign = choose(error > T::ZERO, T::ONE, choose(error < T::ZERO, -T::ONE, T::ZERO));
        match self {
            Self::BinaryCrossEntropy => {
                // softplus(z) - z·t, arranged so that a confident, correct output cancels nothing.
                let (tail, _) = Activation::Softplus.value_and_derivative(-output.abs());
                let linear = output * (choose(output > T::ZERO, T::ONE, T::ZERO) - target);
                (linear + tail, Activation::Sigmoid.value_and_derivative(output).0 - target)
            }
            Self::L1 => (error.abs(), sign),
            Self::Huber => {
                let derivative = choose(error.abs() < T::ONE, error, sign);
                (derivative * (error - T::of(0.5) * derivative), derivative)
            }
            Self::RelativeL2 => {
                let relative = error / (output * output + T::of(0.01));
                (relative * error, relative + relative)
            }
            Self::Mse | Self::CrossEntropy => (error * error, error + error),
        }
    }
}

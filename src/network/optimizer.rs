//! Optimizers. `shaders/optimizer.wgsl` is the same for the GPU.

use serde::{Deserialize, Serialize};

use super::real::{Real, choose};

/// The rule by which an [`Optimizer`] moves a weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OptimizerKind {
    /// Gradient descent, with momentum if that is above 0.
    Sgd,
    /// Adam, whose weight decay is added to the gradient.
    Adam,
    /// Adam, whose weight decay shrinks the weight directly.
    AdamW,
}

crate::named::named!(OptimizerKind, "optimizer", Sgd = "sgd", Adam = "adam", AdamW = "adamw");

/// An optimizer and its constants. Rules and defaults are those of `torch.optim`.
///
/// ```
/// use wgpu_mlp::Optimizer;
///
/// let heavy_ball = Optimizer { momentum: 0.9, ..Optimizer::SGD };
/// assert_eq!(heavy_ball.weight_decay, 0.0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Optimizer {
    /// The rule.
    pub kind: OptimizerKind,
    /// SGD's momentum, or Adam's β₁.
    pub momentum: f64,
    /// Adam's β₂.
    pub beta2: f64,
    /// Adam's ε.
    pub epsilon: f64,
    /// Weight decay, on weights and biases alike. [`FitOptions::l2`](crate::FitOptions::l2) is
    /// the penalty that spares biases.
    pub weight_decay: f64,
    /// Whether SGD's momentum looks a step ahead, as Nesterov's does.
    #[serde(default)]
    pub nesterov: bool,
}

impl Optimizer {
    /// Plain gradient descent.
    pub const SGD: Self = Self { kind: OptimizerKind::Sgd, momentum: 0.0, ..Self::ADAM };
    /// Adam.
    pub const ADAM: Self = Self {
        kind: OptimizerKind::Adam,
        momentum: 0.9,
        beta2: 0.999,
        epsilon: 1e-8,
        weight_decay: 0.0,
        nesterov: false,
    };
    /// AdamW, with a weight decay of 0.01.
    pub const ADAMW: Self = Self { kind: OptimizerKind::AdamW, weight_decay: 0.01, ..Self::ADAM };

    /// How many running averages it keeps for each parameter.
    pub(crate) fn moments(&self) -> usize {
        match self.kind {
            OptimizerKind::Sgd => usize::from(self.momentum > 0.0),
            OptimizerKind::Adam | OptimizerKind::AdamW => 2,
        }
    }
}

impl From<OptimizerKind> for Optimizer {
    fn from(kind: OptimizerKind) -> Self {
        match kind {
            OptimizerKind::Sgd => Self::SGD,
            OptimizerKind::Adam => Self::ADAM,
            OptimizerKind::AdamW => Self::ADAMW,
        }
    }
}

/// The constants of one step, worked out once for all parameters.
#[derive(Clone, Copy)]
pub(crate) struct Update<T> {
    /// Multiplies the weight before the step: AdamW's decay.
    shrink: T,
    /// Times the weight, joins the gradient: SGD's and Adam's decay.
    pull: T,
    rate: T,
    beta: [T; 2],
    one_minus_beta: [T; 2],
    second_correction: T,
    epsilon: T,
    nesterov: bool,
}

impl<T: Real> Update<T> {
    /// `count` numbers this update from 1.
    pub fn new(optimizer: &Optimizer, rate: f64, count: u32) -> Self {
        let beta = [optimizer.momentum, optimizer.beta2];
        let correction = beta.map(|beta| 1.0 - beta.powf(count.into()));
        let (shrink, pull, rate) = match optimizer.kind {
            OptimizerKind::Sgd => (1.0, optimizer.weight_decay, rate),
            OptimizerKind::Adam => (1.0, optimizer.weight_decay, rate / correction[0]),
            OptimizerKind::AdamW => {
                (1.0 - rate * optimizer.weight_decay, 0.0, rate / correction[0])
            }
        };
        Self {
            shrink: T::of(shrink),
            pull: T::of(pull),
            rate: T::of(rate),
            beta: beta.map(T::of),
            one_minus_beta: beta.map(|beta| T::of(1.0 - beta)),
            second_correction: T::of(correction[1].sqrt().recip()),
            epsilon: T::of(optimizer.epsilon),
            nesterov: optimizer.nesterov,
        }
    }

    /// Returns the new weight. `moments` has the length that [`Optimizer::moments`] gives.
    #[inline(always)]
    pub fn apply(&self, weight: T, gradient: T, moments: &mut [T]) -> T {
        let gradient = (gradient + self.pull * weight).flush();
        let direction = match moments {
            [velocity] => {
                *velocity = (self.beta[0] * *velocity + gradient).flush();
                choose(self.nesterov, gradient + self.beta[0] * *velocity, *velocity)
            }
            [mean, square] => {
                *mean = (self.beta[0] * *mean + self.one_minus_beta[0] * gradient).flush();
                *square = self.beta[1] * *square + self.one_minus_beta[1] * gradient * gradient;
                // The average of an idle unit would otherwise decay into the denormals.
                *square = choose(*square < T::of(1e-37), T::ZERO, *square);
                *mean / (square.sqrt() * self.second_correction + self.epsilon)
            }
            _ => gradient,
        };
        (weight * self.shrink - self.rate * direction).flush()
    }
}

/// What a gradient is multiplied by so that its norm is at most `limit`.
pub(crate) fn clip_factor(limit: f64, squared_norm: f64) -> f64 {
    (limit / (squared_norm.sqrt() + 1e-6)).min(1.0)
}

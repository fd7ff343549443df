//! Activations and their derivatives. `shaders/activation.wgsl` is the same for the GPU.

use super::dropout::Dropout;
use super::real::{Real, choose};

/// The function σ that a layer applies to each of its sums. Each equals PyTorch's of that name.
///
/// ```
/// use wgpu_mlp::Activation;
///
/// assert_eq!(Activation::Relu.apply(-2.0), 0.0);
/// assert_eq!(Activation::Sigmoid.derivative(0.0), 0.25);
/// assert_eq!("leaky-relu".parse::<Activation>()?, Activation::LeakyRelu);
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Activation {
    /// z
    Identity,
    /// max(z, 0), whose derivative at 0 is 0.
    Relu,
    /// z above 0, and 0.01·z below.
    LeakyRelu,
    /// 1 / (1 + e⁻ᶻ)
    Sigmoid,
    /// tanh z
    Tanh,
    /// z·Φ(z), with the exact normal distribution function Φ.
    Gelu,
    /// z·sigmoid(z)
    Silu,
    /// ln(1 + eᶻ)
    Softplus,
    /// sin z
    Sine,
}

crate::named::named! {
    Activation, "activation",
    Identity = "identity", Relu = "relu", LeakyRelu = "leaky-relu", Sigmoid = "sigmoid",
    Tanh = "tanh", Gelu = "gelu", Silu = "silu", Softplus = "softplus", Sine = "sine",
}

/// How the backward pass learns a layer's derivatives, σ′(z) times the dropout factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DerivativeSource {
    /// They are all 1.
    One,
    /// The sign of the layer's output tells them, as with a ReLU.
    Sign,
    /// The forward pass stores them, which is cheaper than working them out again from z.
    Stored,
}

impl Activation {
    /// σ(z)
    pub fn apply(self, z: f64) -> f64 {
        self.value_and_derivative(z).0
    }

    /// σ′(z)
    pub fn derivative(self, z: f64) -> f64 {
        self.value_and_derivative(z).1
    }

    /// The bounds of its values, or nearly.
    pub(crate) fn range(self) -> (f64, f64) {
        match self {
            Self::Identity | Self::LeakyRelu => (f64::NEG_INFINITY, f64::INFINITY),
            Self::Relu | Self::Softplus | Self::Gelu | Self::Silu => (0.0, f64::INFINITY),
            Self::Sigmoid => (0.0, 1.0),
            Self::Tanh | Self::Sine => (-1.0, 1.0),
        }
    }

    pub(crate) fn derivative_source(self, dropout: Dropout) -> DerivativeSource {
        match self {
            Self::Identity if !dropout.is_on() => DerivativeSource::One,
            Self::Relu => DerivativeSource::Sign,
            _ => DerivativeSource::Stored,
        }
    }

    /// σ(z) and σ′(z), which share most of their work. A NaN stays a NaN.
    #[inline(always)]
    pub(crate) fn value_and_derivative<T: Real>(self, z: T) -> (T, T) {
        let (zero, one) = (T::ZERO, T::ONE);
        match self {
            Self::Identity => (z, one),
            Self::Relu => (choose(z <= zero, zero, z), choose(z <= zero, zero, one)),
            Self::LeakyRelu => {
                let derivative = choose(z > zero, one, T::of(0.01));
                (z * derivative, derivative)
            }
            Self::Sigmoid => sigmoid(z),
            Self::Tanh => {
                let (_, derivative) = sigmoid(z + z);
                (z.tanh(), T::of(4.0) * derivative)
            }
            Self::Gelu => {
                let tail = z.abs().normal_tail();
                let below = choose(z > zero, one - tail, tail);
                let density = (T::of(-0.5) * z * z).exp() * T::of(0.398_942_280_401_432_7);
                (z * below, below + z * density)
            }
            Self::Silu => {
                let (value, derivative) = sigmoid(z);
                (z * value, value + z * derivative)
            }
            Self::Softplus => (choose(z > zero, z, zero) + (-z.abs()).exp().ln_1p(), sigmoid(z).0),
            Self::Sine => z.sin_cos(),
        }
    }
}

/// Written in e^-|z|, which cannot overflow.
#[inline(always)]
fn sigmoid<T: Real>(z: T) -> (T, T) {
    let e = (-z.abs()).exp();
    let larger = T::ONE / (T::ONE + e);
    (choose(z > T::ZERO, larger, e * larger), e * larger * larger)
}

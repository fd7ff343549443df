//! The passes between products. Each goes over a block once, in the widest SIMD the CPU has.

use crate::network::Activation;
use crate::network::dropout::Dropout;
use crate::network::real::{Real, choose};

/// Runs plain loops compiled for the best instruction set of this CPU. Only code that is inlined
/// into `body` gains from it.
macro_rules! vectorized {
    ($body:expr) => {
        $crate::platform::with_widest_simd(
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use vectorized;

/// Repeats `body` for each activation as a constant, so that no loop holds a `match`.
macro_rules! specialized {
    ($activation:expr, $constant:ident => $body:expr) => {
        specialized!($activation, $constant => $body;
            Identity Relu LeakyRelu Sigmoid Tanh Gelu Silu Softplus Sine)
    };
    ($activation:expr, $constant:ident => $body:expr; $($variant:ident)+) => {
        match $activation {
            $(Activation::$variant => {
                const $constant: Activation = Activation::$variant;
                vectorized!($body)
            })+
        }
    };
}

/// Turns products into σ(product + bias).
pub(super) fn activate(activation: Activation, bias: &[f32], values: &mut [f32]) {
    specialized!(activation, SIGMA => for row in values.chunks_exact_mut(bias.len()) {
        for (value, bias) in row.iter_mut().zip(bias) {
            *value = SIGMA.value_and_derivative(*value + bias).0;
        }
    });
}

/// The same, and keeps σ′ for the backward pass.
pub(super) fn activate_with_derivatives(
    activation: Activation,
    bias: &[f32],
    values: &mut [f32],
    derivatives: &mut [f32],
) {
    let rows = values.chunks_exact_mut(bias.len()).zip(derivatives.chunks_exact_mut(bias.len()));
    specialized!(activation, SIGMA => for (values, derivatives) in rows {
        for ((value, derivative), bias) in values.iter_mut().zip(derivatives).zip(bias) {
            let pair = SIGMA.value_and_derivative(*value + bias);
            (*value, *derivative) = (pair.0.flush(), pair.1.flush());
        }
    });
}

/// Applies dropout to one row of values, and to its derivatives if there are any.
#[inline(always)]
pub(super) fn drop_units(
    dropout: Dropout,
    row_key: u32,
    values: &mut [f32],
    derivatives: &mut [f32],
) {
    if derivatives.is_empty() {
        for (unit, value) in values.iter_mut().enumerate() {
            *value *= dropout.factor(row_key, unit as u32);
        }
    }
    for (unit, (value, derivative)) in values.iter_mut().zip(derivatives).enumerate() {
        let factor = dropout.factor(row_key, unit as u32);
        (*value, *derivative) = (*value * factor, *derivative * factor);
    }
}

/// Multiplies each delta by `derivative(kept)`, and adds the rows to the bias gradient.
#[inline(always)]
fn chain(
    deltas: &mut [f32],
    kept: &[f32],
    bias_gradient: &mut [f32],
    derivative: impl Fn(f32) -> f32,
) {
    let width = bias_gradient.len();
    for (deltas, kept) in deltas.chunks_exact_mut(width).zip(kept.chunks_exact(width)) {
        for ((delta, &kept), sum) in deltas.iter_mut().zip(kept).zip(bias_gradient.iter_mut()) {
            *delta = (*delta * derivative(kept)).flush();
            *sum += *delta;
        }
    }
}

/// Where the backward pass finds a layer's derivatives.
pub(super) enum Derivatives<'a> {
    /// They are all 1. The slice is any that is long enough.
    One(&'a [f32]),
    /// They are `scale` where these outputs of a ReLU are positive, and 0 elsewhere.
    Relu {
        values: &'a [f32],
        scale: f32,
    },
    Stored(&'a [f32]),
}

/// Turns derivatives by a layer's values into derivatives by its sums, and adds up the latter,
/// which is the bias gradient.
pub(super) fn back_through(
    derivatives: Derivatives<'_>,
    deltas: &mut [f32],
    bias_gradient: &mut [f32],
) {
    vectorized!(match derivatives {
        Derivatives::One(any) => chain(deltas, any, bias_gradient, |_| 1.0),
        Derivatives::Relu { values, scale } => {
            chain(deltas, values, bias_gradient, |value| choose(value > 0.0, scale, 0.0));
        }
        Derivatives::Stored(derivatives) =>
            chain(deltas, derivatives, bias_gradient, |derivative| derivative),
    });
}

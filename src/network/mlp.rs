//! A network with its weights, and how they start.

use rand::RngExt;

use super::random::{Purpose, generator};
use super::{Activation, Architecture, Parameters, first_non_finite};
use crate::Result;
use crate::error::ensure;

/// An [`Architecture`] and its [`Parameters`], in host memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Mlp {
    architecture: Architecture,
    parameters: Parameters,
}

impl Mlp {
    /// A network whose weights and biases are all zero, to be filled in.
    pub fn zeros(architecture: Architecture) -> Result<Self> {
        architecture.validate()?;
        Ok(Self { parameters: Parameters::zeros(&architecture), architecture })
    }

    /// A network ready to train. Its weights depend on `seed` alone.
    ///
    /// They are uniform, with the range that suits each layer's activation: He's for ReLU and its
    /// relatives, Glorot's for sigmoid, tanh and identity, and SIREN's for sine, with the
    /// frequency of 30 folded into the first layer. Biases are zero, except under a sine. A grid
    /// starts within ±0.0001.
    pub fn random(architecture: Architecture, seed: u64) -> Result<Self> {
        use Activation::*;
        let mut mlp = Self::zeros(architecture)?;
        let mut random = generator(seed, Purpose::Weights);
        let mut fill = |values: &mut [f32], bound: f32| {
            values.fill_with(|| (2.0 * random.random::<f32>() - 1.0) * bound);
        };
        for (index, (outputs, inputs)) in mlp.architecture.shapes().enumerate() {
            let activation = mlp.architecture.layers()[index].activation;
            let bound = match activation {
                Sine if index == 0 => 30.0 / inputs as f32,
                Relu | LeakyRelu | Gelu | Silu | Softplus | Sine => (6.0 / inputs as f32).sqrt(),
                Identity | Sigmoid | Tanh => (6.0 / (inputs + outputs) as f32).sqrt(),
            };
            fill(mlp.parameters.weights_mut(index), bound);
            if activation == Sine {
                // Without a phase, a network of sines starts as an odd function.
                fill(mlp.parameters.bias_mut(index), std::f32::consts::PI);
            }
        }
        match mlp.architecture.embedded() {
            Some(embedding) => embedding.initialize(mlp.parameters.lookup_mut(), &mut random),
            None => fill(mlp.parameters.lookup_mut(), 1e-4),
        }
        Ok(mlp)
    }

    pub(crate) fn from_parts(architecture: Architecture, parameters: Parameters) -> Self {
        Self { architecture, parameters }
    }

    /// Its shape.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// Changes the last layer's activation, as when a loss takes over a final sigmoid.
    pub fn set_last_activation(&mut self, activation: Activation) {
        self.architecture.last_layer_mut().activation = activation;
    }

    /// Its weights and biases.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// Its weights and biases, to change.
    pub fn parameters_mut(&mut self) -> &mut Parameters {
        &mut self.parameters
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let fits = self.architecture.shapes().eq(self.parameters.shapes().iter().copied())
            && self.architecture.parameter_count() == self.parameters.values().len();
        ensure!(fits, Shape, "the parameters are not those of the network {}", self.architecture);
        for layer in 0..self.architecture.layers().len() {
            let tensors = [self.parameters.weights(layer), self.parameters.bias(layer)];
            let finite = tensors.iter().all(|tensor| first_non_finite(tensor).is_none());
            ensure!(finite, Data, "layer {layer} of the network holds a NaN or an infinity");
        }
        let finite = first_non_finite(self.parameters.lookup()).is_none();
        ensure!(finite, Data, "the entries that the network looks up hold a NaN or an infinity");
        Ok(())
    }

    /// Refuses it as new weights for a network of another architecture.
    pub(crate) fn check_replaces(&self, ours: &Architecture) -> Result<()> {
        let theirs = &self.architecture;
        ensure!(ours == theirs, Shape, "the weights must be for the network {ours}, not {theirs}");
        self.validate()
    }
}

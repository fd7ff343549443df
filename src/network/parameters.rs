//! A number for each weight and bias of a network.

use std::ops::Range;

use super::{Architecture, Matrix};
use crate::Result;
use crate::error::ensure;

/// A number for each weight and bias: the parameters themselves, or their gradients.
///
/// Layers count from 0. Like indexing a slice, naming a layer past the last one panics.
///
/// ```
/// use wgpu_mlp::{Activation::Sigmoid, Architecture, Matrix, Mlp};
///
/// let mut and_gate = Mlp::zeros(Architecture::new(2).layer(1, Sigmoid))?;
/// and_gate.parameters_mut().set_theta(0, &Matrix::from([[-30.0, 20.0, 20.0]]))?;
/// assert_eq!(and_gate.parameters().weights(0), [20.0, 20.0]);
/// assert_eq!(and_gate.parameters().bias(0), [-30.0]);
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    shapes: Vec<(usize, usize)>,
    /// The entries of a lookup, and the numbers in each.
    pub(crate) lookup_shape: (usize, usize),
    values: Vec<f32>,
}

impl Parameters {
    pub(crate) fn zeros(architecture: &Architecture) -> Self {
        Self::from_values(architecture, vec![0.0; architecture.parameter_count()])
    }

    pub(crate) fn from_values(architecture: &Architecture, values: Vec<f32>) -> Self {
        debug_assert_eq!(values.len(), architecture.parameter_count());
        let lookup = architecture.lookup();
        let lookup_shape = (lookup.entries(), lookup.features);
        Self { shapes: architecture.shapes().collect(), lookup_shape, values }
    }

    /// Where a layer's weights and its bias lie in [`Self::values`].
    pub(crate) fn ranges(&self, layer: usize) -> (Range<usize>, Range<usize>) {
        let start = self.shapes[..layer].iter().map(|(rows, columns)| rows * (columns + 1)).sum();
        let (rows, columns) = self.shapes[layer];
        let middle = start + rows * columns;
        (start..middle, middle..middle + rows)
    }

    /// The shape `(out, in)` of each layer's weights.
    pub fn shapes(&self) -> &[(usize, usize)] {
        &self.shapes
    }

    /// Everything, in PyTorch's order: each layer's weights, then its bias; and last [`Self::lookup`].
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// Everything, to change.
    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }

    /// A layer's weights, row-major `[out, in]`.
    pub fn weights(&self, layer: usize) -> &[f32] {
        &self.values[self.ranges(layer).0]
    }

    /// A layer's weights, to change.
    pub fn weights_mut(&mut self, layer: usize) -> &mut [f32] {
        let (weights, _) = self.ranges(layer);
        &mut self.values[weights]
    }

    /// A layer's bias.
    pub fn bias(&self, layer: usize) -> &[f32] {
        &self.values[self.ranges(layer).1]
    }

    /// A layer's bias, to change.
    pub fn bias_mut(&mut self, layer: usize) -> &mut [f32] {
        let (_, bias) = self.ranges(layer);
        &mut self.values[bias]
    }

    /// How many of the values belong to the layers.
    pub(crate) fn layer_count(&self) -> usize {
        self.values.len() - self.lookup_shape.0 * self.lookup_shape.1
    }

    /// The entries that inputs look up, as a grid's do: row-major `[entries, features]`, level after
    /// level. It is empty if the network has none.
    pub fn lookup(&self) -> &[f32] {
        &self.values[self.layer_count()..]
    }

    /// Those entries, to change.
    pub fn lookup_mut(&mut self) -> &mut [f32] {
        let start = self.layer_count();
        &mut self.values[start..]
    }

    /// A layer as courses write it: Θ, of shape `out × (in + 1)`, with the bias in column 0.
    pub fn theta(&self, layer: usize) -> Matrix {
        let (rows, columns) = self.shapes[layer];
        let (weights, bias) = (self.weights(layer), self.bias(layer));
        Matrix::from_fn(rows, columns + 1, |row, column| match column {
            0 => bias[row],
            _ => weights[row * columns + column - 1],
        })
    }

    /// Sets a layer from its Θ.
    pub fn set_theta(&mut self, layer: usize, theta: &Matrix) -> Result<()> {
        let depth = self.shapes.len();
        ensure!(layer < depth, Shape, "there is no layer {layer}: the network has {depth}, from 0");
        let (rows, columns) = self.shapes[layer];
        ensure!(
            (theta.rows(), theta.columns()) == (rows, columns + 1),
            Shape,
            "Θ for layer {layer} must be {rows} × {}, with the bias in column 0, not {} × {}",
            columns + 1,
            theta.rows(),
            theta.columns()
        );
        for (unit, row) in theta.iter().enumerate() {
            self.bias_mut(layer)[unit] = row[0];
            self.weights_mut(layer)[unit * columns..][..columns].copy_from_slice(&row[1..]);
        }
        Ok(())
    }

    /// Each layer's weights and its bias, and then the lookup if there is one.
    pub(crate) fn tensors(&self) -> impl Iterator<Item = &[f32]> {
        let layers =
            (0..self.shapes.len()).flat_map(|layer| [self.weights(layer), self.bias(layer)]);
        layers.chain(Some(self.lookup()).filter(|entries| !entries.is_empty()))
    }

    /// The sum of the squared weights, without the biases.
    pub(crate) fn squared_weights(&self) -> f64 {
        let weights = (0..self.shapes.len()).flat_map(|layer| self.weights(layer));
        weights.map(|&weight| f64::from(weight).powi(2)).sum()
    }
}

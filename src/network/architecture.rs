//! The shape of a network.

use serde::{Deserialize, Serialize};

use super::{Activation, Embedding, HashGrid, Lookup, frequency};
use crate::Result;
use crate::error::ensure;

/// One layer: `H = σ(X·Wᵀ + b)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// How many units it has.
    pub width: usize,
    /// Its σ.
    pub activation: Activation,
}

/// The inputs and layers of a network. Losses take logits, so the last layer is usually
/// [`Activation::Identity`].
///
/// ```
/// use wgpu_mlp::{Activation::*, Architecture};
///
/// let architecture = Architecture::new(784).layer(256, Relu).layer(10, Identity);
/// assert_eq!(architecture.parameter_count(), 203_530);
/// assert_eq!(architecture.to_string(), "784 → 256 relu → 10");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Architecture {
    inputs: usize,
    frequencies: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    grid: Option<HashGrid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    embedding: Option<Embedding>,
    layers: Vec<Layer>,
}

impl Architecture {
    /// The most layers in a network.
    pub const MAX_LAYERS: usize = 255;
    /// The most inputs, or units in a layer.
    pub const MAX_WIDTH: usize = 200_000;
    /// The most weights and biases in a network.
    pub const MAX_PARAMETERS: usize = crate::platform::MOST_PARAMETERS;
    /// The most octaves in a frequency encoding: an f32 has no finer detail.
    pub const MAX_FREQUENCIES: usize = 24;

    /// Starts a network that takes rows of `inputs` numbers.
    pub fn new(inputs: usize) -> Self {
        Self { inputs, frequencies: 0, grid: None, embedding: None, layers: Vec::new() }
    }

    /// Appends a layer.
    #[must_use]
    pub fn layer(mut self, width: usize, activation: Activation) -> Self {
        self.layers.push(Layer { width, activation });
        self
    }

    /// Appends a layer for each width, all with one activation.
    #[must_use]
    pub fn hidden(self, widths: &[usize], activation: Activation) -> Self {
        widths.iter().fold(self, |network, &width| network.layer(width, activation))
    }

    /// Puts a frequency encoding before the first layer, which helps a network to fit fine detail
    /// in coordinates of about -1..1. The first layer then sees the inputs `x`, followed by
    /// `sin(2ᵏπx)` and `cos(2ᵏπx)` for each `k` in `0..octaves`.
    #[must_use]
    pub fn frequency_encoding(mut self, octaves: usize) -> Self {
        self.frequencies = octaves;
        self
    }

    /// Puts a trainable grid before the first layer. It takes the first inputs as its coordinates.
    /// The first layer then sees the grid's features, followed by the other inputs, with their
    /// frequency encoding if there is one.
    #[must_use]
    pub fn hash_grid(mut self, grid: HashGrid) -> Self {
        self.grid = Some(grid);
        self
    }

    /// The grid, if there is one.
    pub fn grid(&self) -> Option<&HashGrid> {
        self.grid.as_ref()
    }

    /// Replaces the first inputs with trainable features, as a grid does.
    #[must_use]
    pub fn embedding(mut self, embedding: Embedding) -> Self {
        self.embedding = Some(embedding);
        self
    }

    /// The embedding, if there is one.
    pub fn embedded(&self) -> Option<&Embedding> {
        self.embedding.as_ref()
    }

    /// Its trainable inputs, level by level.
    pub(crate) fn lookup(&self) -> Lookup {
        match (&self.grid, &self.embedding) {
            (Some(it), _) => {
                Lookup { levels: it.levels(), dimensions: it.axes.len(), features: it.features }
            }
            (_, Some(it)) => Lookup { levels: it.levels(), dimensions: 1, features: it.features },
            _ => Lookup::default(),
        }
    }

    /// How many inputs the lookup takes, and how many features it gives for them.
    pub(crate) fn looked_up(&self) -> (usize, usize) {
        match (&self.grid, &self.embedding) {
            (Some(it), _) => (it.axes.len(), it.levels.saturating_mul(it.features)),
            (_, Some(it)) => (it.inputs(), it.levels.len().saturating_mul(it.features)),
            _ => (0, 0),
        }
    }

    /// The same inputs and encodings, with no layers.
    pub(crate) fn without_layers(&self) -> Self {
        Self { layers: Vec::new(), ..self.clone() }
    }

    /// The length of an input row.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The length of an output row.
    pub fn outputs(&self) -> usize {
        self.width(self.layers.len())
    }

    /// The octaves of the frequency encoding, or 0.
    pub fn frequencies(&self) -> usize {
        self.frequencies
    }

    /// The layers, first to last.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// Of a network that has been validated.
    pub(super) fn last_layer_mut(&mut self) -> &mut Layer {
        let last = self.layers.len() - 1;
        &mut self.layers[last]
    }

    /// The width of a layer as the backends number them: 0 is the input layer, after any lookup
    /// and encoding, and `i + 1` is `layers()[i]`.
    pub(crate) fn width(&self, layer: usize) -> usize {
        match layer.checked_sub(1) {
            Some(index) => self.layers[index].width,
            None => {
                let (taken, given) = self.looked_up();
                frequency::width(self.inputs.saturating_sub(taken), self.frequencies)
                    .saturating_add(given)
            }
        }
    }

    pub(crate) fn widths(&self) -> impl Iterator<Item = usize> + '_ {
        (0..=self.layers.len()).map(|layer| self.width(layer))
    }

    /// The shape `(out, in)` of each layer's weights.
    pub fn shapes(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        self.widths().skip(1).zip(self.widths())
    }

    /// How many weights and biases there are, with the numbers in a grid or an embedding.
    pub fn parameter_count(&self) -> usize {
        let each = self.shapes().map(|(rows, columns)| rows.saturating_mul(columns + 1));
        let lookup = self.lookup();
        each.fold(lookup.entries().saturating_mul(lookup.features), usize::saturating_add)
    }

    /// Floating-point operations in the matrix products of one row's forward pass.
    pub fn forward_flops(&self) -> f64 {
        self.shapes().map(|(rows, columns)| 2.0 * rows as f64 * columns as f64).sum()
    }

    /// The same for a forward and a backward pass. The first layer needs no input gradient.
    pub fn training_flops(&self) -> f64 {
        let first = self.shapes().next().map_or(0.0, |(rows, columns)| (rows * columns) as f64);
        3.0 * self.forward_flops() - 2.0 * first
    }

    /// Refuses rows of another length than its inputs.
    pub(crate) fn check_columns(&self, columns: usize) -> Result<()> {
        let inputs = self.inputs();
        ensure!(
            columns == inputs,
            Shape,
            "the rows have {columns} columns, but the network takes {inputs} inputs"
        );
        Ok(())
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let (depth, octaves) = (self.layers.len(), self.frequencies);
        ensure!(depth > 0, Shape, "a network needs at least one layer");
        self.grid.as_ref().map_or(Ok(()), HashGrid::validate)?;
        self.embedding.as_ref().map_or(Ok(()), Embedding::validate)?;
        ensure!(
            self.grid.is_none() || self.embedding.is_none(),
            Shape,
            "a network takes a grid or an embedding, not both"
        );
        let ((taken, _), inputs) = (self.looked_up(), self.inputs);
        ensure!(
            taken <= inputs,
            Shape,
            "the lookup takes {taken} inputs, but there are only {inputs}"
        );
        ensure!(
            taken == 0 || taken < inputs || octaves == 0,
            Shape,
            "the lookup takes every input, so there is none for the frequency encoding"
        );
        ensure!(self.widths().all(|width| width > 0), Shape, "the network {self} has a width of 0");
        let within = |count: usize, noun: &str, limit: usize| {
            ensure!(
                count <= limit,
                TooLarge,
                "the network has {count} {noun}; the limit is {limit}"
            );
            Ok(())
        };
        within(depth, "layers", Self::MAX_LAYERS)?;
        within(octaves, "frequencies", Self::MAX_FREQUENCIES)?;
        within(self.width(0), "inputs", Self::MAX_WIDTH)?;
        within(self.widths().max().unwrap_or(0), "units in one layer", Self::MAX_WIDTH)?;
        within(self.parameter_count(), "parameters", Self::MAX_PARAMETERS)
    }
}

impl std::fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.inputs)?;
        let (passed, mut joint) = (self.width(0) - self.looked_up().1, '→');
        if let Some(grid) = &self.grid {
            write!(formatter, " → {grid}")?;
            joint = '+';
        }
        if self.embedding.is_some() {
            write!(formatter, " → {} embedded", self.looked_up().1)?;
            joint = '+';
        }
        if self.frequencies > 0 {
            write!(formatter, " {joint} {passed} frequency features")?;
        } else if joint == '+' && passed > 0 {
            write!(formatter, " + {passed}")?;
        }
        self.layers.iter().try_for_each(|layer| match layer.activation {
            Activation::Identity => write!(formatter, " → {}", layer.width),
            activation => write!(formatter, " → {} {activation}", layer.width),
        })
    }
}

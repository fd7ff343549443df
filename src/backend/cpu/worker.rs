//! One thread's part of a step: blocks of rows that stay in cache through all the layers.

use super::buffer::{Buffer, room, zeros};
use super::elementwise::{self, Derivatives, vectorized};
use super::lookup::{LANES, Points};
use super::product::Multiplier;
use super::view::View;
use crate::backend::layout::Layout;
use crate::network::dropout::Dropout;
use crate::network::{DerivativeSource, Objective, RowTarget, Storage, frequency};
use crate::network::{Totals, Work};

/// Floats in the part of a core's L2 cache that a block may fill.
const CACHE_FLOATS: usize = 64 * 1024;

pub(super) struct Weights<'a> {
    pub layout: &'a Layout,
    pub weights: &'a [f32],
    /// Threads for each product: more than one only when there are too few rows to share.
    pub threads: usize,
}

impl Weights<'_> {
    fn matrix(&self, layer: usize) -> View<'_> {
        let (layout, weights) = (self.layout, self.weights);
        View::new(
            &weights[layout.weights[layer].clone()],
            layout.strides[layer],
            layout.strides[layer + 1],
        )
    }

    fn bias(&self, layer: usize) -> &[f32] {
        &self.weights[self.layout.biases[layer].clone()]
    }

    fn entries(&self) -> &[f32] {
        &self.weights[self.layout.entries.clone()]
    }

    /// The length of the equal blocks that `rows` rows are cut into.
    fn block(&self, rows: usize) -> usize {
        let floats_per_row: usize = self.layout.strides.iter().sum();
        // Weights that overflow the cache are fetched again for each block, so blocks grow.
        let most = match self.layout.layer_count() > 2 * CACHE_FLOATS {
            true => (64 * CACHE_FLOATS / floats_per_row).clamp(16, 512),
            false => (CACHE_FLOATS / floats_per_row).clamp(48, 512),
        };
        let block = rows.div_ceil(rows.div_ceil(most).max(1)).max(1);
        block.next_multiple_of(if self.layout.lookup.is_on() { LANES } else { 1 })
    }
}

/// What the workers of one step share.
pub(super) struct Batch<'a> {
    pub work: Work,
    pub rows: &'a Storage,
    pub objective: &'a Objective,
    pub normalizer: f32,
    /// Each layer's dropout, or `None` to score the rows without a backward pass.
    pub dropouts: Option<&'a [Dropout]>,
    pub dropout_key: u32,
    pub step: u32,
}

/// A thread's buffers. They grow to fit the first step, and later steps allocate nothing.
pub(super) struct Worker {
    /// A block's values, for each layer.
    values: Vec<Buffer>,
    /// A block's derivatives, for each layer that stores them.
    derivatives: Vec<Buffer>,
    /// The derivatives of the current layer, and room for those of the one before.
    deltas: [Buffer; 2],
    multiplier: Multiplier,
    /// What its share of the batch looks up.
    pub points: Points,
    /// Of the layers' parameters.
    pub gradient: Buffer,
    pub input_gradients: Vec<f32>,
    pub totals: Totals,
}

impl Default for Worker {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            derivatives: Vec::new(),
            deltas: [zeros(0), zeros(0)],
            multiplier: Multiplier::default(),
            points: Points::default(),
            gradient: zeros(0),
            input_gradients: Vec::new(),
            totals: Totals::default(),
        }
    }
}

impl Worker {
    pub fn predict(&mut self, network: &Weights<'_>, inputs: &[f32], outputs: &mut [f32]) {
        let Layout { architecture, strides, lookup, .. } = network.layout;
        let (width, depth) = (architecture.inputs(), network.layout.depth());
        let block = network.block(inputs.len() / width);
        for (inputs, outputs) in
            inputs.chunks(block * width).zip(outputs.chunks_mut(block * strides[depth]))
        {
            let rows = inputs.len() / width;
            let [mut current, mut next] = self.deltas.each_mut();
            let encoded = architecture.frequencies() > 0 || lookup.is_on();
            if lookup.is_on() {
                self.points.set(lookup, inputs.chunks(width));
            }
            if encoded {
                encode(
                    network,
                    &self.points,
                    0,
                    inputs.chunks(width),
                    room(current, rows * strides[0]),
                );
            }
            for (index, spec) in architecture.layers().iter().enumerate() {
                let source = if index == 0 && !encoded { inputs } else { &current[..] };
                let sums =
                    if index + 1 == depth { &mut *outputs } else { room(next, rows * spec.width) };
                let source = View::new(source, rows, strides[index]);
                self.multiplier.multiply(
                    sums,
                    source,
                    network.matrix(index),
                    false,
                    network.threads,
                );
                elementwise::activate(spec.activation, network.bias(index), sums);
                std::mem::swap(&mut current, &mut next);
            }
        }
    }

    /// Scores the rows `order`, which begin at `position` in their batch, and leaves their
    /// gradient in `self.gradient` if the batch asks for one.
    pub fn learn(
        &mut self,
        network: &Weights<'_>,
        batch: &Batch<'_>,
        order: &[u32],
        position: usize,
    ) {
        let layout = network.layout;
        self.values.resize_with(layout.depth() + 1, || zeros(0));
        self.derivatives.resize_with(layout.depth() + 1, || zeros(0));
        if batch.dropouts.is_some() {
            room(&mut self.gradient, layout.layer_count())[layout.weight_count()..].fill(0.0);
        }
        // The way back needs all the points at once. Scoring, whose batch may be vast, does not.
        let keeps_points = batch.dropouts.is_some();
        if layout.lookup.is_on() && keeps_points {
            prefetch(batch.rows, order);
            self.points
                .set(&layout.lookup, order.iter().map(|&row| batch.rows.inputs.row(row as usize)));
        }
        self.input_gradients.clear();
        let block = network.block(order.len());
        for (index, order) in order.chunks(block).enumerate() {
            prefetch(batch.rows, order);
            let inputs = order.iter().map(|&row| batch.rows.inputs.row(row as usize));
            let features = room(&mut self.values[0], order.len() * layout.strides[0]);
            if layout.lookup.is_on() && !keeps_points {
                self.points.set(&layout.lookup, inputs.clone());
            }
            let first = if keeps_points { index * block } else { 0 };
            encode(network, &self.points, first, inputs.clone(), features);
            self.forward(network, batch, order.len(), position + index * block);
            self.score(batch, order, layout.architecture.outputs());
            let Some(dropouts) = batch.dropouts else { continue };
            self.backward(network, dropouts, batch.work, order.len(), index > 0);
            let (lookup, width) = (&layout.lookup, layout.strides[0]);
            if batch.work == Work::InputGradients {
                for (row, by_feature) in inputs.zip(self.deltas[0].chunks_exact(width)) {
                    let start = self.input_gradients.len();
                    self.input_gradients.resize(start + row.len(), 0.0);
                    let by_input = &mut self.input_gradients[start..];
                    vectorized!(lookup.input_gradient(
                        network.entries(),
                        row,
                        by_feature,
                        by_input
                    ));
                }
            } else if lookup.is_on() {
                self.points.keep_deltas(
                    lookup,
                    index * block,
                    &self.deltas[0][..order.len() * width],
                    width,
                );
            }
        }
    }

    fn forward(&mut self, network: &Weights<'_>, batch: &Batch<'_>, rows: usize, position: usize) {
        let Layout { architecture, strides, .. } = network.layout;
        for (index, spec) in architecture.layers().iter().enumerate() {
            let (layer, length) = (index + 1, rows * spec.width);
            let (before, after) = self.values.split_at_mut(layer);
            let values = room(&mut after[0], length);
            let source = View::new(&before[index], rows, strides[index]);
            self.multiplier.multiply(values, source, network.matrix(index), false, network.threads);

            let dropout = batch.dropouts.map_or(Dropout::NONE, |dropouts| dropouts[layer]);
            let stored = batch.dropouts.is_some()
                && spec.activation.derivative_source(dropout) == DerivativeSource::Stored;
            let derivatives = room(&mut self.derivatives[layer], if stored { length } else { 0 });
            match stored {
                true => elementwise::activate_with_derivatives(
                    spec.activation,
                    network.bias(index),
                    values,
                    derivatives,
                ),
                false => elementwise::activate(spec.activation, network.bias(index), values),
            }
            if dropout.is_on() {
                let mut derivatives = derivatives.chunks_exact_mut(spec.width);
                vectorized!(for (row, values) in values.chunks_exact_mut(spec.width).enumerate() {
                    let key =
                        Dropout::row_key(batch.dropout_key, batch.step, layer, position + row);
                    elementwise::drop_units(
                        dropout,
                        key,
                        values,
                        derivatives.next().unwrap_or_default(),
                    );
                });
            }
        }
    }

    /// Adds the block to the totals, and leaves the derivatives by its outputs in `deltas[0]`.
    fn score(&mut self, batch: &Batch<'_>, order: &[u32], width: usize) {
        let [deltas, scratch] = &mut self.deltas;
        let (deltas, scratch) = (room(deltas, order.len() * width), room(scratch, width));
        let outputs = self.values[self.values.len() - 1].chunks_exact(width);
        let rows = order.iter().zip(outputs).zip(deltas.chunks_exact_mut(width));
        let mut totals = Totals::default();
        vectorized!(for ((&row, outputs), deltas) in rows {
            let (target, weight) =
                (batch.rows.target(row as usize), batch.rows.weight(row as usize));
            let loss =
                batch.objective.row(outputs, target, weight * batch.normalizer, scratch, deltas);
            totals.loss += f64::from(weight * loss);
            if let RowTarget::Class(class) = target {
                totals.correct += f64::from(batch.objective.loss.class_of(outputs) == class);
            }
        });
        self.totals += totals;
    }

    /// If they are needed, it leaves the derivatives by the first layer's inputs in `deltas[0]`.
    fn backward(
        &mut self,
        network: &Weights<'_>,
        dropouts: &[Dropout],
        work: Work,
        rows: usize,
        add: bool,
    ) {
        let (layout, threads) = (network.layout, network.threads);
        let [current, next] = &mut self.deltas;
        for (index, spec) in layout.architecture.layers().iter().enumerate().rev() {
            let (layer, inputs) = (index + 1, layout.strides[index]);
            let (values, dropout) = (&self.values[layer], dropouts[layer]);
            let derivatives = match spec.activation.derivative_source(dropout) {
                DerivativeSource::One => Derivatives::One(values),
                DerivativeSource::Sign => Derivatives::Relu { values, scale: dropout.scale },
                DerivativeSource::Stored => Derivatives::Stored(&self.derivatives[layer]),
            };
            let deltas = &mut current[..rows * spec.width];
            elementwise::back_through(
                derivatives,
                deltas,
                &mut self.gradient[layout.biases[index].clone()],
            );

            let deltas = View::new(deltas, rows, spec.width);
            let source = View::new(&self.values[index], rows, inputs).transpose();
            if work != Work::InputGradients {
                let gradient = &mut self.gradient[layout.weights[index].clone()];
                self.multiplier.multiply(gradient, source, deltas, add, threads);
            }
            if index > 0 || work == Work::InputGradients || layout.lookup.is_on() {
                self.multiplier.multiply(
                    room(next, rows * inputs),
                    deltas,
                    network.matrix(index).transpose(),
                    false,
                    threads,
                );
                std::mem::swap(current, next);
            }
        }
    }
}

/// Touches the start of each row in one tight loop, so that the cache misses of shuffled rows
/// overlap. The loops that use the rows are too long for that.
fn prefetch(rows: &Storage, order: &[u32]) {
    let inputs = (bytemuck::cast_slice(rows.inputs.values()), 4 * rows.inputs.columns());
    for (bytes, stride) in [inputs, rows.target_bytes()] {
        let touch = |&row: &u32| {
            let start = row as usize * stride;
            bytes[start]
                ^ bytes[start + (stride - 1).min(64)]
                ^ bytes[start + (stride - 1).min(128)]
        };
        std::hint::black_box(order.iter().map(touch).fold(0, |all, byte| all ^ byte));
    }
}

/// Turns input rows into a block of the first layer's inputs. They start at `first` among the points.
fn encode<'a>(
    network: &Weights<'_>,
    points: &Points,
    first: usize,
    inputs: impl Iterator<Item = &'a [f32]>,
    block: &mut [f32],
) {
    let (lookup, width) = (&network.layout.lookup, network.layout.strides[0]);
    let (taken, given) = (lookup.inputs(), lookup.width());
    if lookup.is_on() {
        points.look_up(lookup, network.entries(), first, block, width);
    }
    if given < width {
        vectorized!(for (input, features) in inputs.zip(block.chunks_exact_mut(width)) {
            frequency::encode(&input[taken..], &mut features[given..]);
        });
    }
}

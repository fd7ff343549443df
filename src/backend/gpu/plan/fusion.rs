//! Which layers `fused.wgsl` takes, on which tile, and in how much workgroup memory.

use serde::Serialize;

use super::{Capabilities, Pass};
use crate::backend::gpu::Tile;
use crate::backend::gpu::shader::{ActivationFunction, Shader, TileShape};
use crate::backend::layout::Layout;

/// The maximum width of a layer that stays in workgroup memory.
const MAX_WIDTH: usize = 256;
/// These two bound the kernel's loops: see `memory::MAX_ROW_COUNT`.
const MAX_DEPTH: usize = 64;
pub(super) const MAX_INPUT_WIDTH: usize = 8192;
/// A wide first layer is loaded in chunks of up to this size. Larger chunks would save few barriers,
/// and reduce the occupancy.
const CHUNK_BYTES: usize = 16 << 10;

/// The settings that only `fused.wgsl` has.
#[derive(Clone, Debug, Serialize)]
pub(in crate::backend::gpu) struct FusedMemory {
    /// The vec4s of each row in workgroup memory, and the number of layers there at once.
    chunk_vec4_count: usize,
    buffer_count: usize,
    /// Whether the first layer is loaded in chunks.
    is_chunked: bool,
    /// Whether invocations share a sum where a layer is too narrow to give each its own.
    splits_sums: bool,
    output_activation: ActivationFunction,
}

#[derive(Clone, Debug)]
pub(super) struct Fusion {
    /// The layer that the kernel reads. It computes every layer after that.
    pub first_layer: usize,
    pub tile: Tile,
    loss_lane_count: usize,
    scratch_vec4_count: usize,
    memory: FusedMemory,
}

/// The invocations that share a row's loss, up to `limit`. Each takes about four vec4s, so that few
/// outputs need no barrier.
pub(super) fn count_loss_lanes(output_count: usize, limit: usize) -> usize {
    (output_count.div_ceil(4) / 4).next_power_of_two().min(1 << limit.max(1).ilog2())
}

impl Fusion {
    /// Fuses as many of the last layers as the tuning and the adapter's memory allow.
    pub fn new(layout: &Layout, pass: &Pass, capabilities: &Capabilities) -> Option<Self> {
        let (Capabilities { limits, tuning, .. }, strides) = (capabilities, &layout.strides);
        let is_fusable = |&layer: &usize| {
            let (inputs, outputs) = (strides[layer], strides[layer + 1]);
            outputs <= MAX_WIDTH
                && inputs <= MAX_INPUT_WIDTH
                && inputs * outputs <= tuning.fused_weights
        };
        let earliest = (0..layout.depth()).rev().take(MAX_DEPTH).take_while(is_fusable).last()?;
        (earliest..layout.depth()).find_map(|first_layer| {
            let tiles = tuning.fused.iter().filter(|tile| tile.is_valid(limits));
            let fitting =
                tiles.filter_map(|&tile| Self::lay_out(layout, capabilities, first_layer, tile));
            let estimate_time = |fusion: &Self| {
                let workgroup_count = pass.row_count.div_ceil(fusion.tile.row_count());
                let invocation_count = workgroup_count * fusion.tile.workgroup_size();
                tuning.estimate_time(invocation_count, fusion.estimate_cost(layout, pass))
            };
            fitting.min_by(|a, b| estimate_time(a).total_cmp(&estimate_time(b)))
        })
    }

    /// `None` if workgroup memory is too small. Widths here count vec4s.
    fn lay_out(
        layout: &Layout,
        capabilities: &Capabilities,
        first_layer: usize,
        tile: Tile,
    ) -> Option<Self> {
        let (tile, half) = (Tile { tile_k: 0, ..tile }, capabilities.half);
        let (row_count, workgroup_size) = (tile.row_count(), tile.workgroup_size());
        let input_width = layout.strides[first_layer] / 4;
        let max_width = layout.strides[first_layer + 1..].iter().max()? / 4;
        let output_width = layout.strides[layout.depth()] / 4;
        // A tile with one row of invocations is for a software adapter, where it is fast because
        // they all read the same values. Split sums would prevent that, and so would a barrier while
        // sums are in registers. Dispatches are cheap there, so it fuses a whole network or nothing.
        let splits_sums = tile.workgroup_rows > 1 || tile.split_count > 1;
        if !splits_sums && first_layer > 0 {
            return None;
        }
        let exchanged_count = if splits_sums { tile.exchanged_vec4_count() } else { 0 };
        let register_width = tile.column_blocks * tile.workgroup_columns * tile.split_count;
        let buffer_count = if splits_sums && max_width <= register_width { 1 } else { 2 };
        let column_bytes = buffer_count * row_count * if half { 8 } else { 16 };
        // In f32, split sums pass through the layers' own memory.
        let (min_width, scratch_vec4_count) = match half {
            true => (max_width, exchanged_count.max(row_count * output_width)),
            false => (max_width.max(exchanged_count.div_ceil(buffer_count * row_count)), 0),
        };
        let loss_lane_count = count_loss_lanes(4 * output_width, workgroup_size / row_count);
        let reduction_bytes = if loss_lane_count > 1 { 4 * workgroup_size } else { 0 };
        let free_bytes = (capabilities.limits.max_compute_workgroup_storage_size as usize)
            .checked_sub(16 * scratch_vec4_count + reduction_bytes)
            .filter(|&bytes| bytes >= min_width * column_bytes)?;
        let chunk_vec4_count =
            min_width.max(input_width.min(free_bytes.min(CHUNK_BYTES) / column_bytes));
        // A layer that takes several passes cannot be overwritten in place by its deltas.
        let has_several_passes = buffer_count == 1 && input_width > register_width;
        let memory = FusedMemory {
            chunk_vec4_count,
            buffer_count,
            is_chunked: has_several_passes || input_width > chunk_vec4_count,
            splits_sums,
            output_activation: layout.architecture.layers()[layout.depth() - 1].activation.into(),
        };
        Some(Self { first_layer, tile, loss_lane_count, scratch_vec4_count, memory })
    }

    /// One invocation's cost for all the matmuls.
    fn estimate_cost(&self, layout: &Layout, pass: &Pass) -> f64 {
        let workgroup_columns = self.tile.workgroup_columns * self.tile.split_count;
        let estimate_matmul = |k: usize, width: usize| {
            let column_count = (width / 4).div_ceil(self.tile.column_blocks);
            let split_count = match self.memory.splits_sums {
                true => (workgroup_columns / column_count.next_power_of_two()).max(1),
                false => 1,
            };
            let pass_count = column_count.div_ceil(workgroup_columns);
            pass_count as f64 * self.tile.estimate_cost(k / 4, split_count)
        };
        let estimate_layer = |layer: usize| {
            let (inputs, outputs) = (layout.strides[layer], layout.strides[layer + 1]);
            let has_backward =
                pass.has_backward_pass() && (layer > 0 || pass.reaches_inputs(layout));
            estimate_matmul(inputs, outputs)
                + if has_backward { estimate_matmul(outputs, inputs) } else { 0.0 }
        };
        (self.first_layer..layout.depth()).map(estimate_layer).sum()
    }

    pub fn configure(self, shader: Shader) -> Shader {
        let scratch_vec4_count = self.scratch_vec4_count;
        Shader {
            workgroup_size: self.tile.workgroup_size(),
            lane_count: self.loss_lane_count,
            tile: Some(TileShape { scratch_vec4_count, ..self.tile.to_shape() }),
            fused: Some(self.memory),
            ..shader
        }
    }
}

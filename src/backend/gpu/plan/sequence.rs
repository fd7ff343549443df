//! A finished plan: its dispatches in order, and the buffers that they need.

use serde::Serialize;

use crate::backend::gpu::shader::{Resource, Shader};
use crate::backend::gpu::uniforms::{MicroBatch, Network};

/// A dispatch's workgroup count, as a function of the row count:
/// ⌈rows · `items_per_row` / `items_per_workgroup`⌉ · `column_count` + `fixed_count`.
#[derive(Clone, Copy, Debug, Serialize)]
pub(in crate::backend::gpu) struct Grid {
    items_per_row: usize,
    items_per_workgroup: usize,
    column_count: usize,
    fixed_count: usize,
    /// Whether the dispatch is omitted in a batch's first micro-batch.
    pub skips_first: bool,
}

impl Grid {
    /// `column_count` workgroups for each `row_count` rows.
    pub fn for_tiles(row_count: usize, column_count: usize) -> Self {
        Self { items_per_row: 1, items_per_workgroup: row_count, column_count, ..Self::fixed(0) }
    }

    /// One invocation for each item.
    pub fn for_items(items_per_row: usize, workgroup_size: usize) -> Self {
        Self {
            items_per_row,
            items_per_workgroup: workgroup_size,
            column_count: 1,
            ..Self::fixed(0)
        }
    }

    pub fn fixed(fixed_count: usize) -> Self {
        Self {
            items_per_row: 0,
            items_per_workgroup: 1,
            column_count: 0,
            fixed_count,
            skips_first: false,
        }
    }

    pub fn count_workgroups(self, padded_row_count: usize) -> usize {
        let item_count = padded_row_count * self.items_per_row;
        item_count.div_ceil(self.items_per_workgroup) * self.column_count + self.fixed_count
    }
}

#[derive(Clone, Debug)]
pub(in crate::backend::gpu) struct Dispatch {
    pub label: String,
    pub shader: Shader,
    /// The layer that a matmul writes, or that a fused kernel starts from.
    pub layer_index: usize,
    pub grid: Grid,
}

#[derive(Clone, Debug)]
pub(in crate::backend::gpu) struct Plan {
    /// The maximum row count of a micro-batch. The gradients of a batch's micro-batches are summed.
    pub capacity: usize,
    pub dispatches: Vec<Dispatch>,
    /// The index of the first dispatch that serves only the parameters' gradient.
    pub gradient_start: usize,
    /// The index of the first dispatch that runs once a step, and not for each micro-batch.
    pub update_start: usize,
    /// Whether its matmuls are in f16.
    pub half: bool,
    /// The buffers that a program allocates, with their bytes for each member.
    pub buffer_sizes: Vec<(Resource, usize)>,
    pub network: Network,
    pub class_weights: Vec<f32>,
}

impl Plan {
    pub fn split_batch(&self, row_count: usize) -> impl Iterator<Item = MicroBatch> + use<> {
        let capacity = self.capacity;
        let positions = (0..row_count).step_by(capacity);
        positions.map(move |position| MicroBatch::new(position, capacity.min(row_count - position)))
    }

    /// In bytes, for each member.
    pub fn get_buffer_size(&self, resource: Resource) -> usize {
        self.buffer_sizes.iter().find(|(name, _)| *name == resource).map_or(0, |&(_, size)| size)
    }
}

impl std::fmt::Display for Plan {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.dispatches.iter().try_for_each(|Dispatch { label, shader, grid, .. }| {
            write!(formatter, "{label}: {} workgroups", grid.count_workgroups(self.capacity))?;
            match &shader.tile {
                Some(tile) => writeln!(formatter, " ({})", tile.description),
                None => writeln!(formatter),
            }
        })
    }
}

//! The dispatches of a lookup. Around those of the layers, a training step has
//!
//! ```text
//! look up, …, scatter range, [scatter shift], scatter, [update entries], optimizer
//! ```

use super::Grid;
use super::capabilities::WORKGROUP_SIZE;
use super::dispatches::Planner;
use crate::backend::gpu::shader::Access::{Read, ReadWrite};
use crate::backend::gpu::shader::Resource::*;
use crate::backend::gpu::shader::{Shader, Template};
use crate::backend::gpu::uniforms::FixedPoint;

/// Locating an entry through its row takes about as long as sweeping this many.
const RANDOM_ACCESS_COST: usize = 4;

impl Planner<'_> {
    pub(super) fn add_lookup(&mut self) {
        let shader = self.with_gather(self.create_shader(Template::EmbeddingForward));
        let shader = shader.bind(Read, [Entries, Levels]).bind(ReadWrite, [Arena]);
        self.push(
            "look up",
            shader,
            0,
            Grid::for_tiles(WORKGROUP_SIZE, self.layout.strides[0] / 4),
        );
    }

    /// Adds a micro-batch's deltas to the gradient of the entries.
    pub(super) fn add_scatter(&mut self) {
        let entry_count = self.layout.entries.len();
        self.allocate(EntryGradients, size_of::<FixedPoint>() + 4 * entry_count);
        let range =
            Shader { lane_count: WORKGROUP_SIZE, ..self.create_shader(Template::ScatterRange) };
        let range = range.bind(Read, [Arena]).bind(ReadWrite, [EntryGradients]);
        self.push("scatter range", range, 0, Grid::for_items(1, WORKGROUP_SIZE));
        if self.has_micro_batches() {
            let mut grid = Grid::fixed((entry_count / 4).div_ceil(WORKGROUP_SIZE));
            grid.skips_first = true;
            let shift =
                self.create_shader(Template::ScatterShift).bind(ReadWrite, [EntryGradients]);
            self.push("scatter shift", shift, 0, grid);
        }
        let scatter = self.create_shader(Template::Scatter).bind(Read, [Arena, Status]);
        self.add_corner_pass("scatter", scatter);
    }

    /// Whether updating the entries through the rows is faster than sweeping them all.
    pub(super) fn has_sparse_update(&self) -> bool {
        let lookup = &self.layout.lookup;
        !self.has_micro_batches()
            && RANDOM_ACCESS_COST * self.plan.capacity * lookup.corners() < lookup.entries()
    }

    /// Whether a batch may be split. With a lookup, no batch has more rows than its pass.
    fn has_micro_batches(&self) -> bool {
        self.pass.row_count > self.plan.capacity
    }

    pub(super) fn add_corner_pass(&mut self, label: &str, shader: Shader) {
        let shader =
            self.with_gather(shader).bind(Read, [Levels]).bind(ReadWrite, [EntryGradients]);
        let grid = Grid::for_tiles(WORKGROUP_SIZE, self.layout.lookup.width().div_ceil(4));
        self.push(label, shader, 0, grid);
    }
}

//! Which kernel and tile a matmul gets, and how many workgroups split its k axis.

use super::Capabilities;
use crate::backend::gpu::Tile;
use crate::backend::gpu::shader::{Shader, Template, TileShape};
use crate::backend::gpu::tiles::STORAGE_COST;
use crate::{Error, Result};

/// Matmuls that share a dispatch.
pub(super) struct Matmuls<'a> {
    /// The (rows, columns) of each result.
    pub shapes: &'a [(usize, usize)],
    pub k: usize,
    /// The maximum number of workgroups that split k, each with a separate result.
    pub max_split_count: usize,
}

pub(super) struct MatmulPlan {
    pub shader: Shader,
    pub split_count: usize,
    /// The tile's (rows, columns), and how many cover each result.
    pub tile_size: (usize, usize),
    pub tile_counts: Vec<usize>,
    time: f64,
}

impl Matmuls<'_> {
    /// Configures `shader` with the tile that has the lowest estimated time: a cooperative one if
    /// any is usable, and otherwise one of `tiles`.
    pub fn plan(
        &self,
        shader: &Shader,
        tiles: &[Tile],
        capabilities: &Capabilities,
    ) -> Result<MatmulPlan> {
        let Capabilities { limits, tuning, .. } = capabilities;
        // `estimate_cost` gives an invocation's cost for a part of k, in vec4s.
        let plan_tile = |shader: Shader, shape: TileShape, estimate_cost: &dyn Fn(usize) -> f64| {
            let tile_counts = Vec::from_iter(self.shapes.iter().map(|(rows, columns)| {
                rows.div_ceil(shape.row_count) * columns.div_ceil(shape.column_count)
            }));
            let invocation_count = tile_counts.iter().sum::<usize>() * shader.workgroup_size;
            let split_count =
                tuning.invocations.div_ceil(invocation_count).clamp(1, self.max_split_count);
            let cost = estimate_cost(self.k.div_ceil(4 * split_count));
            // Each split's result is read once more, to be summed.
            let vec4_count: usize =
                self.shapes.iter().map(|(rows, columns)| rows * columns / 4).sum();
            let time = tuning.estimate_time(split_count * invocation_count, cost)
                + STORAGE_COST * (split_count * vec4_count) as f64;
            let tile_size = (shape.row_count, shape.column_count);
            let shader = Shader { tile: Some(shape), ..shader };
            MatmulPlan { shader, split_count, tile_size, tile_counts, time }
        };
        let mut plans = Vec::new();
        if let Some(fragment) = capabilities.get_enabled_fragment() {
            let tiles = tuning.cooperative_tiles.iter();
            plans.extend(tiles.filter(|tile| tile.supports_matmul(fragment, limits)).map(|tile| {
                let shader = Shader {
                    template: Template::Cooperative,
                    fragment: Some(fragment),
                    workgroup_size: tile.workgroup_size(fragment),
                    ..shader.clone()
                };
                plan_tile(shader, tile.to_shape(fragment), &|k| tile.estimate_cost(k, fragment))
            }));
        }
        if plans.is_empty() {
            plans.extend(tiles.iter().filter(|tile| tile.supports_matmul(limits)).map(|tile| {
                let template = if tile.tile_k > 0 { Template::Staged } else { Template::Direct };
                let shader =
                    Shader { template, workgroup_size: tile.workgroup_size(), ..shader.clone() };
                plan_tile(shader, tile.to_shape(), &|k| tile.estimate_cost(k, tile.split_count))
            }));
        }
        let fastest = plans.into_iter().min_by(|a, b| a.time.total_cmp(&b.time));
        fastest.ok_or_else(|| Error::Device("no tile of the tuning fits this GPU's limits".into()))
    }
}

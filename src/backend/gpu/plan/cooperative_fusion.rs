//! Whether `fused_cooperative.wgsl` takes a network, on which tile, and how it lays out its memory.

use serde::Serialize;

use super::fragments::MAX_WEIGHT_COUNT;
use super::fusion::count_loss_lanes;
use super::memory::LayerSettings;
use super::{Capabilities, Fragment, FragmentLayout, Pass};
use crate::backend::gpu::FusedTile;
use crate::backend::gpu::shader::{ActivationFunction, Shader, TileShape};
use crate::backend::gpu::tiles::fits_limits;
use crate::backend::layout::Layout;
use crate::network::DerivativeSource;

/// What a tile's subgroup count assumes. Narrower subgroups are proportionally more numerous.
const NOMINAL_SUBGROUP_SIZE: usize = 32;
/// Gradient values in an invocation's registers. More reduce the occupancy, so they are allowed only
/// where further subgroups would not help.
const PREFERRED_VALUES_PER_INVOCATION: usize = 96;
const MAX_USEFUL_SUBGROUPS: usize = 8;
/// Appended to each row in workgroup memory, to prevent bank conflicts.
const PADDING_VEC4S: usize = 2;

/// Offsets and pitches count vec4s.
#[derive(Clone, Debug, Serialize)]
struct FusedLayer {
    width: usize,
    activation: ActivationFunction,
    derivative_source: u32,
    /// Along its width.
    fragment_count: usize,
    /// In workgroup memory. Without stored derivatives, both offsets are equal.
    values_offset: usize,
    derivatives_offset: usize,
    pitch: usize,
    /// In `weights`.
    forward_offset: usize,
    backward_offset: usize,
    /// Invocations that share a row in an element-wise pass.
    lane_count: usize,
    /// Subgroups that share a row of fragments in a matmul.
    column_groups: usize,
    /// The rows of the grid of subgroups over its weight gradient, and the (input, output)
    /// fragments that each subgroup owns.
    gradient_grid_rows: usize,
    gradient_block: [usize; 2],
}

#[derive(Clone, Debug, Serialize)]
pub(in crate::backend::gpu) struct CooperativeFusion {
    layers: Vec<FusedLayer>,
    subgroup_count: usize,
    values_vec4_count: usize,
    scratch_pitch: usize,
    #[serde(skip)]
    tile: FusedTile,
    #[serde(skip)]
    fragment: Fragment,
}

impl CooperativeFusion {
    /// Takes the first tile that fits and that the batch saturates, or else the last that fits.
    pub(super) fn new(
        layout: &Layout,
        fragments: &FragmentLayout,
        settings: &LayerSettings,
        pass: &Pass,
        capabilities: &Capabilities,
    ) -> Option<Self> {
        let fragment = capabilities.get_enabled_fragment()?;
        let tiles = capabilities.tuning.cooperative_fused.iter().filter(|tile| tile.is_valid());
        let fusions =
            tiles.map(|&tile| Self::lay_out(layout, fragments, settings, pass, fragment, tile));
        let mut fitting = Vec::from_iter(fusions.filter(|fusion| fusion.fits(pass, capabilities)));
        let is_saturated = |Self { tile, .. }: &Self| {
            2 * pass.row_count.div_ceil(tile.row_count) >= tile.workgroup_count
        };
        fitting
            .iter()
            .position(is_saturated)
            .map(|index| fitting.swap_remove(index))
            .or_else(|| fitting.pop())
    }

    fn lay_out(
        layout: &Layout,
        fragments: &FragmentLayout,
        settings: &LayerSettings,
        pass: &Pass,
        fragment: Fragment,
        tile: FusedTile,
    ) -> Self {
        let subgroup_count =
            tile.subgroup_count * (NOMINAL_SUBGROUP_SIZE / fragment.subgroup_size).max(1);
        let (mut layers, mut values_vec4_count) = (Vec::<FusedLayer>::new(), 0);
        for (index, &width) in fragments.widths.iter().enumerate() {
            let (fragment_count, pitch) = (width / fragment.size, width / 4 + PADDING_VEC4S);
            let derivative_source = settings.derivative_sources[index];
            // Without a backward pass, each layer overwrites the previous one. The last layer's
            // derivatives are computed from z.
            let values_offset = if pass.has_backward_pass() { values_vec4_count } else { 0 };
            let is_stored = derivative_source == DerivativeSource::Stored && index < layout.depth();
            let derivatives_offset =
                values_offset + usize::from(is_stored) * tile.row_count * pitch;
            values_vec4_count = values_vec4_count.max(derivatives_offset + tile.row_count * pitch);
            let input_fragments = layers.last().map_or(1, |source| source.fragment_count);
            let (gradient_grid_rows, gradient_block) =
                divide_gradient([input_fragments, fragment_count], subgroup_count);
            layers.push(FusedLayer {
                width: layout.architecture.width(index),
                activation: settings.activations[index].into(),
                derivative_source: derivative_source as u32,
                fragment_count,
                values_offset,
                derivatives_offset,
                pitch,
                forward_offset: fragments.offsets[index].0 / 4,
                backward_offset: fragments.offsets[index].1 / 4,
                lane_count: (width / 4).next_power_of_two(),
                column_groups: fragment_count.next_power_of_two().min(subgroup_count),
                gradient_grid_rows,
                gradient_block,
            });
        }
        let results = &layers[usize::from(!pass.reaches_inputs(layout))..];
        let scratch_pitch = results.iter().map(|layer| layer.pitch).max().unwrap_or(0);
        Self { layers, subgroup_count, values_vec4_count, scratch_pitch, tile, fragment }
    }

    fn workgroup_size(&self) -> usize {
        self.subgroup_count * self.fragment.subgroup_size
    }

    /// The scratch array also holds one gradient fragment for each subgroup, and then one vec4 for
    /// each invocation.
    fn scratch_vec4_count(&self) -> usize {
        let fragments = self.subgroup_count * self.fragment.size.pow(2) / 4;
        (self.tile.row_count * self.scratch_pitch).max(fragments).max(self.workgroup_size())
    }

    fn loss_lane_count(&self) -> usize {
        let output_count = self.layers[self.layers.len() - 1].width;
        count_loss_lanes(output_count, self.workgroup_size() / self.tile.row_count)
    }

    fn fits(&self, pass: &Pass, capabilities: &Capabilities) -> bool {
        let workgroup_size = self.workgroup_size();
        let reduction_bytes = if self.loss_lane_count() > 1 { 4 * workgroup_size } else { 0 };
        let bytes = 8 * self.values_vec4_count + 16 * self.scratch_vec4_count() + reduction_bytes;
        let blocks = self.layers[1..].iter().map(|layer| layer.gradient_block);
        let fragment_count =
            self.subgroup_count * blocks.map(|[rows, columns]| rows * columns).sum::<usize>();
        let value_count = fragment_count * self.fragment.size.pow(2);
        let max_value_count = match self.tile.subgroup_count {
            count @ ..MAX_USEFUL_SUBGROUPS => {
                count * NOMINAL_SUBGROUP_SIZE * PREFERRED_VALUES_PER_INVOCATION
            }
            _ => MAX_WEIGHT_COUNT,
        };
        fits_limits(workgroup_size, bytes, &capabilities.limits)
            && self.layers.iter().all(|layer| layer.lane_count <= workgroup_size)
            && (value_count <= max_value_count || !pass.has_backward_pass())
    }

    /// The fewest workgroups, up to `limit`, that minimise the tiles that each one processes.
    pub(super) fn count_workgroups(&self, row_count: usize, pass: &Pass, limit: usize) -> usize {
        // Without a gradient in its registers, the kernel has a higher occupancy, and stores no partials.
        let factor = if pass.has_backward_pass() { 1 } else { 4 };
        let tile_count = row_count.div_ceil(self.tile.row_count);
        let limit = limit.min(factor * self.tile.workgroup_count);
        tile_count.div_ceil(tile_count.div_ceil(limit))
    }

    pub(super) fn configure(self, shader: Shader) -> Shader {
        let shape = TileShape {
            row_count: self.tile.row_count,
            scratch_vec4_count: self.scratch_vec4_count(),
            description: self.tile.to_string(),
            ..TileShape::default()
        };
        Shader {
            workgroup_size: self.workgroup_size(),
            lane_count: self.loss_lane_count(),
            tile: Some(shape),
            fragment: Some(self.fragment),
            fused_cooperative: Some(self),
            ..shader
        }
    }
}

/// Arranges the subgroups over a gradient of `shape` fragments, minimising each one's registers and
/// then its loads. Returns the grid's row count, and the block of fragments that each subgroup owns.
fn divide_gradient(shape: [usize; 2], subgroup_count: usize) -> (usize, [usize; 2]) {
    let divide =
        |rows: usize| (rows, [shape[0].div_ceil(rows), shape[1].div_ceil(subgroup_count / rows)]);
    let grids = (0..=subgroup_count.ilog2()).map(|power| divide(1 << power));
    grids.min_by_key(|(_, [rows, columns])| (rows * columns, rows + columns)).unwrap_or((1, shape))
}

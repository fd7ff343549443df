//! Plans of one dispatch, which an application's frame records beside its passes.

use super::capabilities::WORKGROUP_SIZE;
use super::memory::{LayerSettings, describe_network};
use super::{Capabilities, Dispatch, FragmentLayout, Grid, Pass, Plan};
use crate::backend::gpu::shader::Access::{Read, ReadWrite};
use crate::backend::gpu::shader::Resource::{self, *};
use crate::backend::gpu::shader::{RowCounting, Shader, Template};
use crate::backend::layout::Layout;

impl Plan {
    /// Sizes this plan on the device, from the buffers `sources`.
    pub fn plan_row_counting(
        &self,
        layout: &Layout,
        capabilities: &Capabilities,
        sources: impl IntoIterator<Item = Resource>,
        is_mean: bool,
    ) -> Self {
        let counting = RowCounting {
            capacity: self.capacity,
            grids: self.dispatches.iter().map(|dispatch| dispatch.grid).collect(),
            update_start: self.update_start,
            is_mean,
        };
        let shader = Shader {
            lane_count: WORKGROUP_SIZE,
            row_counting: Some(counting),
            ..capabilities.create_shader(Template::CountRows)
        };
        let shader = shader.bind(Read, sources).bind(ReadWrite, [MicroBatches, IndirectArguments]);
        Self::from_shader("count rows", layout, None, shader, 1)
    }

    /// Updates a moving average of another network's parameters.
    pub fn for_average(layout: &Layout, capabilities: &Capabilities) -> Self {
        let fragments = FragmentLayout::new(layout, capabilities);
        let shader = Shader {
            packed_fragment_size: fragments.as_ref().map(|fragments| fragments.size),
            ..capabilities.create_shader(Template::Average)
        };
        let shader = shader.bind(Read, [SourceWeights]).bind(ReadWrite, [MasterWeights]);
        let shader = shader.bind(ReadWrite, capabilities.half.then_some(HalfWeights));
        let workgroup_count = (layout.count() / 4).div_ceil(WORKGROUP_SIZE);
        Self::from_shader("moving average", layout, fragments.as_ref(), shader, workgroup_count)
    }

    fn from_shader(
        label: &str,
        layout: &Layout,
        fragments: Option<&FragmentLayout>,
        shader: Shader,
        workgroup_count: usize,
    ) -> Self {
        let pass = Pass::for_prediction(4, false);
        let shader = Shader { depth: layout.depth(), half: false, ..shader };
        let grid = Grid::fixed(workgroup_count);
        Self {
            capacity: pass.row_count,
            dispatches: vec![Dispatch { label: label.into(), shader, layer_index: 0, grid }],
            gradient_start: 1,
            update_start: 1,
            half: false,
            buffer_sizes: Vec::new(),
            network: describe_network(layout, fragments, &pass, &LayerSettings::new(layout, &pass)),
            class_weights: Vec::new(),
        }
    }
}

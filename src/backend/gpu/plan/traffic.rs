//! The storage traffic of a plan, which bounds its speed on a fast GPU.
//!
//! Each array that a dispatch reads or writes counts once. Repeated reads, such as those of the
//! weights by every workgroup, are assumed to hit a cache.

use super::{Dispatch, Plan};
use crate::backend::gpu::shader::{Matmul, Resource, Template};
use crate::backend::layout::Layout;
use crate::network::DerivativeSource;

impl Plan {
    /// The bytes that a batch of `row_count` rows reads and writes, divided by `row_count`.
    pub fn estimate_bytes_per_row(&self, layout: &Layout, row_count: usize) -> f64 {
        let bytes = self.dispatches.iter().enumerate().map(|(index, dispatch)| {
            let fixed_bytes = self.count_parameter_bytes(layout, dispatch);
            let run_count =
                if index < self.update_start { row_count.div_ceil(self.capacity) } else { 1 };
            (run_count * fixed_bytes) as f64 / row_count as f64
                + self.count_row_bytes(layout, dispatch) as f64
        });
        bytes.sum()
    }

    fn scalar_size(&self) -> usize {
        if self.half { 2 } else { 4 }
    }

    /// The traffic that is proportional to the row count.
    fn count_row_bytes(&self, layout: &Layout, dispatch: &Dispatch) -> usize {
        let (shader, layer, depth) = (&dispatch.shader, dispatch.layer_index, layout.depth());
        let if_bound =
            |resource, bytes| if shader.bindings.contains_key(&resource) { bytes } else { 0 };
        let get_size = |layer: usize| layout.strides[layer] * self.scalar_size();
        // The size of what the backward pass reads to recover a layer's derivatives, if it has `source`.
        let get_saved_size = |layer: usize, sources: &[DerivativeSource]| {
            let actual = self.network.layers[layer].derivative_source;
            get_size(layer) * usize::from(sources.iter().any(|&source| source as u32 == actual))
        };
        let get_stored_size = |layer| get_saved_size(layer, &[DerivativeSource::Stored]);
        let get_reread_size =
            |layer| get_saved_size(layer, &[DerivativeSource::Sign, DerivativeSource::Stored]);
        let copied_inputs =
            get_size(0) * usize::from(!shader.gathers || shader.computes_weight_gradient);
        let lookup_bytes = 4 * layout.lookup.corners() * layout.lookup.features;

        let intermediate_bytes = match (shader.template, shader.matmul) {
            (_, Some(Matmul::Forward)) if layer == 1 => {
                copied_inputs + get_size(1) + get_stored_size(1)
            }
            (_, Some(Matmul::Forward)) => {
                get_size(layer - 1) + get_size(layer) + get_stored_size(layer)
            }
            (_, Some(Matmul::Backward)) => {
                get_size(layer + 1) + get_reread_size(layer) + get_size(layer)
            }
            (_, Some(Matmul::Gradient)) => {
                (0..depth).map(|index| get_size(index) + get_size(index + 1)).sum()
            }
            (Template::Fused, _) if shader.backward => {
                let hidden = (layer + 1..depth).map(|index| {
                    2 * get_size(index) + get_stored_size(index) + get_reread_size(index)
                });
                let first_deltas =
                    get_size(layer) * usize::from(layer > 0 || shader.reaches_inputs);
                get_size(layer)
                    + get_reread_size(layer)
                    + first_deltas
                    + hidden.sum::<usize>()
                    + get_size(depth)
            }
            (Template::Fused | Template::FusedCooperative, _) => {
                if_bound(Resource::Arena, get_size(layer) * (1 + usize::from(shader.backward)))
            }
            (Template::Score, _) => get_size(depth) * usize::from(shader.backward),
            (Template::EmbeddingForward | Template::InputGradient, _) => get_size(0) + lookup_bytes,
            (Template::Scatter, _) => get_size(0) + 2 * lookup_bytes,
            (Template::Gather | Template::ScatterRange, _) => get_size(0),
            _ => 0,
        };
        let has_row_totals = shader.template != Template::FusedCooperative;
        intermediate_bytes
            + if_bound(Resource::Order, if shader.weighted { 12 } else { 4 })
            + if_bound(Resource::Inputs, 4 * shader.input_count)
            + if_bound(Resource::InputGradients, 4 * shader.input_count)
            + if_bound(
                Resource::Targets,
                if shader.class_targets { 4 } else { 4 * shader.output_count },
            )
            + if_bound(Resource::Outputs, 4 * shader.output_count)
            + if_bound(Resource::Totals, 16 * usize::from(has_row_totals))
    }

    /// The traffic that is independent of the row count.
    fn count_parameter_bytes(&self, layout: &Layout, dispatch: &Dispatch) -> usize {
        let (shader, layer) = (&dispatch.shader, dispatch.layer_index);
        let direction_count = 1 + usize::from(shader.backward);
        let weight_count = match (shader.template, shader.matmul) {
            (_, Some(Matmul::Forward)) => layout.weights[layer - 1].len(),
            (_, Some(Matmul::Backward)) => layout.weights[layer].len(),
            (Template::Fused | Template::FusedCooperative, _) => {
                direction_count * (layout.weight_count() - layout.weights[layer].start)
            }
            _ => 0,
        };
        let is_sweep = shader.template == Template::Optimizer;
        let resource_bytes = shader.bindings.keys().map(|resource| match resource {
            Resource::Partials if shader.clips => 4 * layout.layer_count(),
            Resource::Partials => self.get_buffer_size(Resource::Partials),
            Resource::MasterWeights | Resource::FirstMoment | Resource::SecondMoment
                if is_sweep =>
            {
                8 * layout.layer_count()
            }
            Resource::HalfWeights if shader.packed_fragment_size.is_some() => {
                6 * layout.layer_count()
            }
            Resource::HalfWeights => 2 * layout.layer_count(),
            _ => 0,
        });
        weight_count * self.scalar_size() + resource_bytes.sum::<usize>()
    }
}

//! A plan's memory: how many rows fit, and the uniform that gives kernels the offsets.

use super::{Capabilities, FragmentLayout, Pass};
use crate::Result;
use crate::backend::gpu::uniforms::{Layer, Network, NetworkHeader};
use crate::backend::layout::Layout;
use crate::error::ensure;
use crate::network::dropout::Dropout;
use crate::network::{Activation, DerivativeSource};

/// Bounds the k loop of the weight gradient: lavapipe 22 ends all loops in an invocation after
/// 65,535 iterations.
const MAX_ROW_COUNT: usize = 1 << 16;
/// The same for `fused_cooperative.wgsl`, whose loop is over tiles.
const MAX_COOPERATIVE_ROW_COUNT: usize = 1 << 20;
/// A limit even where a binding could hold more.
const MAX_ARENA_BYTES: usize = 256 << 20;

pub(in crate::backend::gpu) fn check_parameter_size(
    layout: &Layout,
    capabilities: &Capabilities,
) -> Result<()> {
    let size = 4 * layout.count() * capabilities.member_count;
    ensure!(
        size <= capabilities.max_binding_size(),
        TooLarge,
        "the network's {} parameters take {} MiB, but this GPU binds at most {} MiB\n  use a \
         smaller network, or the CPU",
        layout.architecture.parameter_count() * capabilities.member_count,
        size.div_ceil(1 << 20),
        capabilities.max_binding_size() >> 20
    );
    Ok(())
}

/// What each layer, from layer 0, applies and saves in a pass.
pub(super) struct LayerSettings {
    pub activations: Vec<Activation>,
    pub dropouts: Vec<Dropout>,
    pub derivative_sources: Vec<DerivativeSource>,
}

impl LayerSettings {
    pub fn new(layout: &Layout, pass: &Pass) -> Self {
        let architecture = &layout.architecture;
        let activations = architecture.layers().iter().map(|layer| layer.activation);
        let activations = Vec::from_iter([Activation::Identity].into_iter().chain(activations));
        let dropouts = match &pass.scoring {
            Some(scoring) if pass.has_backward_pass() => scoring.settings.dropouts(architecture),
            _ => vec![Dropout::NONE; activations.len()],
        };
        let sources = activations.iter().zip(&dropouts).map(|(activation, &dropout)| {
            match pass.has_backward_pass() {
                true => activation.derivative_source(dropout),
                false => DerivativeSource::One,
            }
        });
        Self { derivative_sources: sources.collect(), activations, dropouts }
    }
}

/// Which layers the arena holds.
#[derive(Clone, Copy)]
pub(super) struct Arena {
    /// From layer 0.
    pub layer_count: usize,
    /// Its row count is a multiple of this, because `fused.wgsl` writes whole tiles.
    pub row_alignment: usize,
    pub half: bool,
}

impl Arena {
    /// Each layer's (values, derivatives, deltas) offsets for one row, and that row's length, in vec4s.
    fn lay_out_row(
        self,
        layout: &Layout,
        pass: &Pass,
        settings: &LayerSettings,
    ) -> (Vec<[usize; 3]>, usize) {
        let (mut offsets, mut end) = (vec![[0; 3]; layout.strides.len()], 0);
        for (index, offsets) in offsets.iter_mut().enumerate().take(self.layer_count) {
            let vec4_count = layout.strides[index] / 4;
            let is_stored = settings.derivative_sources[index] == DerivativeSource::Stored;
            let has_deltas = pass.has_backward_pass() && (index > 0 || pass.reaches_inputs(layout));
            let derivatives = end + usize::from(is_stored) * vec4_count;
            *offsets = [end, derivatives, derivatives + vec4_count];
            end = derivatives + (1 + usize::from(has_deltas)) * vec4_count;
        }
        (offsets, end)
    }

    pub fn get_row_size(self, layout: &Layout, pass: &Pass, settings: &LayerSettings) -> usize {
        self.lay_out_row(layout, pass, settings).1 * if self.half { 8 } else { 16 }
    }

    /// Sets the layers' arena offsets for `row_count` rows.
    pub fn assign_offsets(
        self,
        layers: &mut [Layer],
        layout: &Layout,
        pass: &Pass,
        settings: &LayerSettings,
        row_count: usize,
    ) {
        for (layer, offsets) in layers.iter_mut().zip(self.lay_out_row(layout, pass, settings).0) {
            [layer.values_offset, layer.derivatives_offset, layer.deltas_offset] =
                offsets.map(|offset| (offset * row_count) as u32);
        }
    }
}

/// The `network` uniform, without the fields that depend on tiles or on the capacity.
pub(super) fn describe_network(
    layout: &Layout,
    fragments: Option<&FragmentLayout>,
    pass: &Pass,
    settings: &LayerSettings,
) -> Network {
    let to_vec4s = |count: usize| (count / 4) as u32;
    let layers = layout.strides.iter().enumerate().map(|(index, &stride)| Layer {
        width: layout.architecture.width(index) as u32,
        vec4_count: to_vec4s(stride),
        weights_offset: to_vec4s(layout.weights[index.saturating_sub(1)].start),
        bias_offset: to_vec4s(layout.biases[index.saturating_sub(1)].start),
        fragments_offset: fragments.map_or(0, |fragments| to_vec4s(fragments.offsets[index].0)),
        activation: settings.activations[index] as u32,
        derivative_source: settings.derivative_sources[index] as u32,
        dropout_threshold: settings.dropouts[index].threshold,
        dropout_scale: settings.dropouts[index].scale,
        ..Layer::default()
    });
    let mut header = NetworkHeader {
        depth: layout.depth() as u32,
        parameter_vec4_count: to_vec4s(layout.layer_count()),
        weight_vec4_count: to_vec4s(layout.weight_count()),
        entry_vec4_count: to_vec4s(layout.entries.len()),
        ..NetworkHeader::default()
    };
    if let Some(scoring) = &pass.scoring {
        let (options, output_count) = (&scoring.settings, layout.architecture.outputs());
        let (scale, offset) = options.objective(scoring.work).keep_and_floor(output_count);
        let betas = [options.optimizer.momentum, options.optimizer.beta2];
        header = NetworkHeader {
            target_scale: scale as f32,
            target_offset: offset as f32,
            l2: options.l2 as f32,
            max_gradient_norm: options.clip.unwrap_or(0.0) as f32,
            weight_decay: options.optimizer.weight_decay as f32,
            epsilon: options.optimizer.epsilon as f32,
            // A mean over rows divides the deltas by the batch size, and this cancels that.
            base_loss_scale: 16.0 * pass.row_count.min(1 << 24).next_power_of_two() as f32,
            one_minus_beta: betas.map(|beta| (1.0 - beta) as f32),
            log_beta: betas.map(|beta| beta.ln().max(-100.0) as f32),
            lookup_rate: options.lookup_rate as f32,
            lookup_decay: options.lookup_decay as f32,
            ..header
        };
    }
    Network { header, layers: layers.collect() }
}

/// The maximum row count of a micro-batch: a multiple of 4 that fits after the arena's alignment.
pub(super) fn compute_capacity(
    layout: &Layout,
    pass: &Pass,
    settings: &LayerSettings,
    arena: Arena,
    capabilities: &Capabilities,
) -> Result<usize> {
    let (architecture, binding_size) = (&layout.architecture, capabilities.max_binding_size());
    // The caller's rows are f32 even if the arena is f16, and an entry of the order has 3 words.
    let word_count = architecture.inputs().max(architecture.outputs()).max(3);
    let (row_size, alignment) =
        (arena.get_row_size(layout, pass, settings).max(4 * word_count), arena.row_alignment);
    ensure!(
        row_size * alignment <= binding_size,
        TooLarge,
        "{alignment} rows of the network {architecture} take {} MiB, but this GPU binds at most {} \
         MiB\n  use a smaller network, or the CPU",
        (row_size * alignment).div_ceil(1 << 20),
        binding_size >> 20
    );
    let available_size = binding_size.min(MAX_ARENA_BYTES / capabilities.member_count);
    let memory_limit = (available_size / row_size / alignment).max(1) * alignment;
    let row_flops = pass.get_row_flops(architecture) * capabilities.member_count as f64;
    let time_limit = (1e9 * capabilities.tuning.micro_batch_gflop as f64 / row_flops) as usize;
    // A multiple of the largest tile wastes no rows.
    let time_limit = if time_limit >= 128 { time_limit / 128 * 128 } else { time_limit / 4 * 4 };
    let is_on_chip = arena.layer_count <= 1 && capabilities.get_enabled_fragment().is_some();
    let loop_limit = if is_on_chip { MAX_COOPERATIVE_ROW_COUNT } else { MAX_ROW_COUNT };
    Ok(memory_limit.min(time_limit).min(pass.row_count.min(loop_limit).next_multiple_of(4)).max(4))
}

//! The dispatches of a plan. On cooperative matrices, a narrow network's training step is
//!
//! ```text
//! fused cooperative, optimizer
//! ```
//!
//! and any other step is
//!
//! ```text
//! forward 1 … forward n, fused, backward n … backward 2, weight gradients, optimizer
//! ```
//!
//! where `fused` takes every layer after the first n, the loss, and the backward pass through those
//! layers. In a narrow network n is 0. If the last layer is too large to fuse, `loss` replaces it.
//! `update.rs` and `lookups.rs` add the dispatches for clipping and for a lookup.

use std::ops::Range;

use super::capabilities::{WORKGROUP_SIZE, check_storage_buffers};
use super::fusion::{Fusion, MAX_INPUT_WIDTH, count_loss_lanes};
use super::matmuls::{MatmulPlan, Matmuls};
use super::memory::{self, LayerSettings, check_parameter_size};
use super::{Capabilities, CooperativeFusion, Dispatch, FragmentLayout, Grid};
use super::{Pass, Plan, Scoring, TargetKind};
use crate::Result;
use crate::backend::gpu::shader::Access::{Read, ReadWrite};
use crate::backend::gpu::shader::Resource::{self, *};
use crate::backend::gpu::shader::{Criterion, LookupShape, Matmul, Shader, Template};
use crate::backend::layout::Layout;
use crate::network::{Activation, Architecture, DerivativeSource};

/// Limits on splitting the weight gradient's k axis.
const MIN_ROWS_PER_SPLIT: usize = 32;
const MAX_SPLIT_COUNT: usize = 256;

impl Plan {
    pub fn new(architecture: &Architecture, pass: &Pass, device: &Capabilities) -> Result<Self> {
        let layout = &Layout::for_gpu(architecture);
        check_parameter_size(layout, device)?;
        // One loss scale cannot suit every row's input gradient, so a pass that returns them is f32.
        let half = device.half && !pass.has_input_gradients();
        let capabilities = &Capabilities { half, ..device.divide_among_members() };
        let (settings, fragments) =
            (&LayerSettings::new(layout, pass), FragmentLayout::new(layout, device));
        let fragments = fragments.as_ref();
        let cooperative_fusion = fragments.and_then(|fragments| {
            CooperativeFusion::new(layout, fragments, settings, pass, capabilities)
        });
        let fusion =
            Fusion::new(layout, pass, capabilities).filter(|_| cooperative_fusion.is_none());

        let is_fully_fused = fusion.as_ref().is_some_and(|fusion| fusion.first_layer == 0);
        let is_on_chip =
            cooperative_fusion.is_some() || (is_fully_fused && !pass.has_backward_pass());
        let arena = memory::Arena {
            layer_count: if is_on_chip { layout.lookup.is_on().into() } else { layout.depth() + 1 },
            row_alignment: fusion.as_ref().map_or(4, |fusion| fusion.tile.row_count()),
            half,
        };
        let capacity = memory::compute_capacity(layout, pass, settings, arena, capabilities)?;
        let arena_rows = capacity.next_multiple_of(arena.row_alignment);
        let mut network = memory::describe_network(layout, fragments, pass, settings);
        arena.assign_offsets(&mut network.layers, layout, pass, settings, arena_rows);

        let plan = Self {
            capacity,
            dispatches: Vec::new(),
            gradient_start: 0,
            update_start: 0,
            half,
            buffer_sizes: vec![(Arena, arena_rows * arena.get_row_size(layout, pass, settings))],
            network,
            class_weights: Vec::new(),
        };
        let has_half_weights = device.half;
        let mut planner =
            Planner { layout, pass, capabilities, settings, fragments, has_half_weights, plan };
        planner.add_dispatches(cooperative_fusion, fusion)?;
        let counts = planner.plan.dispatches.iter().map(|dispatch| dispatch.shader.bindings.len());
        check_storage_buffers(counts.max().unwrap_or(0), &device.limits)?;
        Ok(planner.plan)
    }
}

pub(super) struct Planner<'a> {
    pub layout: &'a Layout,
    pub pass: &'a Pass,
    capabilities: &'a Capabilities,
    settings: &'a LayerSettings,
    /// The f16 weights that the optimizer must maintain, even in an f32 pass.
    pub has_half_weights: bool,
    pub fragments: Option<&'a FragmentLayout>,
    pub plan: Plan,
}

impl Planner<'_> {
    fn add_dispatches(
        &mut self,
        cooperative_fusion: Option<CooperativeFusion>,
        fusion: Option<Fusion>,
    ) -> Result<()> {
        let (layout, pass) = (self.layout, self.pass);
        if layout.lookup.is_on() {
            self.add_lookup();
        }
        match cooperative_fusion {
            Some(fusion) => self.add_fused_cooperative(fusion),
            None => self.add_layers(fusion)?,
        }
        if pass.computes_weight_gradient() {
            let split_count = self.plan.network.header.split_count as usize;
            self.allocate(Partials, 4 * layout.layer_count() * split_count);
            if layout.lookup.is_on() {
                self.add_scatter();
            }
        } else if pass.counts_completions {
            let shader = self.create_shader(Template::Completion).bind(ReadWrite, [Status]);
            self.push("completion", shader, 0, Grid::fixed(1));
        }
        self.plan.update_start = self.plan.dispatches.len();
        if let Some(scoring) = &pass.scoring {
            self.plan.class_weights.clone_from(&scoring.settings.class_weights);
            if pass.computes_weight_gradient() {
                self.add_update(scoring);
            }
        }
        Ok(())
    }

    /// The forward pass, the loss, the backward pass and the weight gradient, as the pass needs.
    fn add_layers(&mut self, fusion: Option<Fusion>) -> Result<()> {
        let (layout, pass) = (self.layout, self.pass);
        let unfused_count = fusion.as_ref().map_or(layout.depth(), |fusion| fusion.first_layer);
        (1..=unfused_count).try_for_each(|layer| self.add_forward(layer))?;
        match (fusion, &pass.scoring) {
            (Some(fusion), _) => self.add_fused(fusion),
            (None, Some(scoring)) => self.add_loss(scoring),
            (None, None) => {}
        }
        self.allocate(Totals, if pass.scoring.is_some() { 8 * self.plan.capacity } else { 0 });
        if pass.has_backward_pass() {
            let layers = usize::from(!pass.reaches_inputs(layout))..unfused_count;
            layers.rev().try_for_each(|layer| self.add_backward(layer))?;
        }
        if pass.has_input_gradients() {
            self.add_input_gradients();
        }
        self.plan.gradient_start = self.plan.dispatches.len();
        if pass.computes_weight_gradient() {
            self.add_weight_gradients()?;
        }
        Ok(())
    }

    pub fn push(
        &mut self,
        label: impl Into<String>,
        shader: Shader,
        layer_index: usize,
        grid: Grid,
    ) {
        self.plan.dispatches.push(Dispatch { label: label.into(), shader, layer_index, grid });
    }

    pub fn allocate(&mut self, resource: Resource, size: usize) {
        self.plan.buffer_sizes.push((resource, size));
    }

    /// A shader with the settings that all of the plan's shaders share.
    pub fn create_shader(&self, template: Template) -> Shader {
        let (architecture, pass) = (&self.layout.architecture, self.pass);
        let shader = Shader {
            depth: self.layout.depth(),
            input_count: architecture.inputs(),
            feature_count: architecture.width(0),
            octave_count: architecture.frequencies(),
            lookup: LookupShape::new(&self.layout.lookup),
            output_count: architecture.outputs(),
            predicting: pass.scoring.is_none(),
            has_backward_pass: pass.has_backward_pass(),
            computes_weight_gradient: pass.computes_weight_gradient(),
            checks_finite: pass.checks_finite(),
            weighted: pass.is_weighted(),
            ..self.capabilities.create_shader(template)
        };
        // Any kernel may have an overflow to record.
        shader.bind(ReadWrite, (self.capabilities.half || pass.checks_finite()).then_some(Status))
    }

    /// Adds what a shader needs to read the caller's rows.
    pub fn with_gather(&self, shader: Shader) -> Shader {
        let order = self.pass.has_order().then_some(Order);
        Shader { gathers: true, ..shader }.bind(Read, [Inputs]).bind(Read, order)
    }

    /// Adds what a shader needs to apply these layers' activations.
    fn with_activations(&self, shader: Shader, layers: Range<usize>) -> Shader {
        let LayerSettings { activations, dropouts, derivative_sources } = self.settings;
        let dropout = dropouts[layers.clone()].iter().any(|dropout| dropout.is_on());
        let stored_derivatives =
            derivative_sources[layers.clone()].contains(&DerivativeSource::Stored);
        let used = Activation::ALL.iter().filter(|kind| activations[layers.clone()].contains(kind));
        let activations = used.map(|&activation| activation.into()).collect();
        Shader { activations, dropout, stored_derivatives, ..shader }
            .bind(Read, [Weights])
            .bind(Read, dropout.then_some(Status))
    }

    /// Adds what a shader needs to compute the deltas of `layer`.
    fn with_backward(&self, shader: Shader, layer: usize) -> Shader {
        let stored_derivatives = shader.stored_derivatives
            || self.settings.derivative_sources[layer] == DerivativeSource::Stored;
        let has_arena = self.plan.get_buffer_size(Arena) > 0;
        Shader { backward: true, stored_derivatives, ..shader }
            .bind(ReadWrite, has_arena.then_some(Arena))
    }

    /// Adds what a shader needs to score rows and, in training, to continue back to `layer`.
    fn with_loss(&self, shader: Shader, scoring: &Scoring, layer: usize) -> Shader {
        let (loss, has_loss) = (scoring.settings.loss, scoring.targets.has_loss());
        let shader = Shader {
            loss: Some(if has_loss { Criterion::Loss(loss) } else { Criterion::Supplied }),
            class_targets: scoring.targets == TargetKind::Classes,
            decision_threshold: loss.boundary(),
            masked_targets: scoring.targets == TargetKind::MaskedValues,
            reaches_inputs: self.pass.reaches_inputs(self.layout),
            ..shader
        };
        let shader = shader
            .bind(Read, (scoring.targets != TargetKind::Ones).then_some(Targets))
            .bind(
                Read,
                scoring.has_order.then_some(Order).or(scoring.is_weighted.then_some(RowWeights)),
            )
            .bind(Read, (!scoring.settings.class_weights.is_empty()).then_some(ClassWeights))
            .bind(ReadWrite, [Totals]);
        match self.pass.has_backward_pass() {
            true => self.with_backward(shader, layer).bind(Read, [Status]),
            false => shader,
        }
    }

    /// Adds what either fused kernel needs to go from `first_layer` to the loss or the outputs.
    fn with_fused_layers(&self, shader: Shader, first_layer: usize) -> Shader {
        let shader = self.with_activations(shader, first_layer + 1..self.layout.depth());
        let shader = match first_layer == 0 && !self.layout.lookup.is_on() {
            true => self.with_gather(shader),
            false => shader.bind(Read, [Arena]),
        };
        match &self.pass.scoring {
            Some(scoring) => self.with_loss(shader, scoring, first_layer),
            None => shader.bind(ReadWrite, [Outputs]),
        }
    }

    fn get_max_split_count(&self) -> usize {
        (self.capabilities.max_binding_size() / (4 * self.layout.layer_count())).max(1)
    }

    fn add_fused_cooperative(&mut self, fusion: CooperativeFusion) {
        let limit = self.get_max_split_count().min(self.capabilities.grid_width() as usize);
        let workgroup_count = fusion.count_workgroups(self.plan.capacity, self.pass, limit);
        let shader = fusion.configure(self.create_shader(Template::FusedCooperative));
        let partials = self.pass.computes_weight_gradient().then_some(Partials);
        let shader = self.with_fused_layers(shader, 0).bind(ReadWrite, partials);
        self.push("fused cooperative", shader, 0, Grid::fixed(workgroup_count));
        self.allocate(Totals, 8 * workgroup_count);
        self.plan.network.header.split_count = workgroup_count as u32;
        self.plan.gradient_start = self.plan.dispatches.len();
    }

    fn add_fused(&mut self, fusion: Fusion) {
        let (first_layer, grid) = (fusion.first_layer, Grid::for_tiles(fusion.tile.row_count(), 1));
        let shader = fusion.configure(self.create_shader(Template::Fused));
        let label = match first_layer {
            0 => "fused".into(),
            _ => format!("fused from {}", first_layer + 1),
        };
        self.push(label, self.with_fused_layers(shader, first_layer), first_layer, grid);
    }

    fn add_forward(&mut self, layer: usize) -> Result<()> {
        let (mut shader, grid) = self.plan_layer_matmul(Matmul::Forward, layer, layer - 1)?;
        if layer == 1 && !self.layout.lookup.is_on() {
            // A kernel that stages its operands can read the caller's rows directly, unless they
            // have an encoding, which every column of tiles would compute again.
            let is_raw =
                shader.feature_count == shader.input_count && shader.input_count <= MAX_INPUT_WIDTH;
            if is_raw && shader.template != Template::Direct {
                shader = self.with_gather(shader);
            } else {
                let gather = self.with_gather(self.create_shader(Template::Gather));
                let grid = Grid::for_items(self.layout.strides[0] / 4, WORKGROUP_SIZE);
                self.push("gather", gather.bind(ReadWrite, [Arena]), 0, grid);
            }
        }
        let shader = self.with_activations(shader, layer..layer + 1).bind(ReadWrite, [Arena]);
        let shader = shader.bind(ReadWrite, (layer == self.layout.depth()).then_some(Outputs));
        self.push(format!("forward {layer}"), shader, layer, grid);
        Ok(())
    }

    fn add_loss(&mut self, scoring: &Scoring) {
        let output_count = self.layout.architecture.outputs();
        let lane_count = count_loss_lanes(output_count, WORKGROUP_SIZE);
        let shader = Shader { lane_count, ..self.create_shader(Template::Score) };
        let shader = self.with_loss(shader, scoring, self.layout.depth()).bind(Read, [Outputs]);
        self.allocate(Outputs, 4 * self.plan.capacity * output_count);
        self.push("loss", shader, 0, Grid::for_items(lane_count, WORKGROUP_SIZE));
    }

    fn add_backward(&mut self, layer: usize) -> Result<()> {
        let (shader, grid) = self.plan_layer_matmul(Matmul::Backward, layer, layer + 1)?;
        let shader = self.with_backward(shader, layer).bind(Read, [Weights]);
        self.push(format!("backward {}", layer + 1), shader, layer, grid);
        Ok(())
    }

    /// A matmul that computes the values or deltas of `layer` from those of `source`.
    fn plan_layer_matmul(
        &self,
        matmul: Matmul,
        layer: usize,
        source: usize,
    ) -> Result<(Shader, Grid)> {
        let (width, k) = (self.layout.strides[layer], self.layout.strides[source]);
        let matmuls = Matmuls { shapes: &[(self.plan.capacity, width)], k, max_split_count: 1 };
        let shader = Shader { matmul: Some(matmul), ..self.create_shader(Template::Direct) };
        let plan = matmuls.plan(&shader, &self.capabilities.tuning.layered, self.capabilities)?;
        let grid = Grid::for_tiles(plan.tile_size.0, width.div_ceil(plan.tile_size.1));
        Ok((plan.shader, grid))
    }

    fn add_input_gradients(&mut self) {
        let (lookup, input_count) = (&self.layout.lookup, self.layout.architecture.inputs());
        let shader = self.with_gather(self.create_shader(Template::InputGradient));
        let shader = shader.bind(Read, [Entries, Levels].into_iter().filter(|_| lookup.is_on()));
        let shader = shader.bind(Read, [Arena]).bind(ReadWrite, [InputGradients]);
        let items_per_row = input_count - lookup.inputs() + usize::from(lookup.is_on());
        self.push("input gradients", shader, 0, Grid::for_items(items_per_row, WORKGROUP_SIZE));
        // An application binds its own buffer.
        if self.pass.has_order() {
            self.allocate(InputGradients, 4 * self.plan.capacity * input_count);
        }
    }

    fn add_weight_gradients(&mut self) -> Result<()> {
        let (capacity, capabilities) = (self.plan.capacity, self.capabilities);
        let shapes =
            self.layout.strides.array_windows().map(|&[inputs, outputs]| (inputs, outputs));
        let max_split_count = (capacity / MIN_ROWS_PER_SPLIT).clamp(1, MAX_SPLIT_COUNT);
        let matmuls = Matmuls {
            shapes: &Vec::from_iter(shapes),
            k: capacity,
            max_split_count: max_split_count.min(self.get_max_split_count()),
        };
        let shader =
            Shader { matmul: Some(Matmul::Gradient), ..self.create_shader(Template::Direct) };
        let MatmulPlan { shader, split_count, tile_counts, .. } =
            matmuls.plan(&shader, &capabilities.tuning.gradient, capabilities)?;
        let mut tile_end = 0;
        for (layer, tile_count) in self.plan.network.layers[1..].iter_mut().zip(tile_counts) {
            tile_end += tile_count;
            layer.gradient_tile_end = tile_end as u32;
        }
        self.plan.network.header.split_count = split_count as u32;
        let shader = shader.bind(Read, [Arena]).bind(ReadWrite, [Partials, Status]);
        self.push("weight gradients", shader, 0, Grid::fixed(tile_end * split_count));
        Ok(())
    }
}

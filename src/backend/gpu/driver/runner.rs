//! A program that scores a data set's rows, with the buffers that feed it.

use super::dataset::RowBuffers;
use super::streaming::StreamingBuffer;
use super::submit::ScheduledMicroBatch;
use crate::Result;
use crate::backend::gpu::parameters::{DeviceParameters, ExpectedCounts};
use crate::backend::gpu::plan::Pass;
use crate::backend::gpu::program::{Bindings, Program};
use crate::backend::gpu::shader::{Resource, Template};
use crate::backend::gpu::uniforms::FixedPoint;
use crate::network::{Objective, Parameters, State};

/// In one submission.
pub(super) const MAX_MICRO_BATCH_COUNT: usize = 256;

pub(super) struct PassRunner {
    pub pass: Pass,
    pub objective: Objective,
    pub program: Program,
    /// Whether its results have matched the CPU's, or need no comparison.
    pub is_verified: bool,
    pub streaming: Option<StreamingBuffer>,
    /// The largest micro-batch since the totals were cleared, which bounds the slots in use.
    pub max_scored_row_count: usize,
    micro_batches: wgpu::Buffer,
    bound: Option<(RowBuffers, wgpu::Buffer, Bindings)>,
}

impl PassRunner {
    pub async fn new(parameters: &mut DeviceParameters, pass: Pass) -> Result<Self> {
        let program = Program::new(parameters, &pass).await?;
        let scoring = pass.scoring.as_ref().expect("a runner's pass scores rows");
        let (gpu, size) = (&parameters.gpu, MAX_MICRO_BATCH_COUNT * program.micro_batch_stride());
        Ok(Self {
            objective: scoring.settings.objective(scoring.work),
            is_verified: gpu.is_software(),
            streaming: None,
            max_scored_row_count: 0,
            micro_batches: gpu
                .catch_errors(|| gpu.create_uniform("micro-batches", &vec![0; size]))
                .await?,
            bound: None,
            program,
            pass,
        })
    }

    pub async fn bind(&mut self, rows: RowBuffers, order: wgpu::Buffer) -> Result<()> {
        if self.bound.as_ref().is_none_or(|bound| (&bound.0, &bound.1) != (&rows, &order)) {
            let external = [
                (Resource::Inputs, &rows.0[0]),
                (Resource::Targets, &rows.0[1]),
                (Resource::Order, &order),
            ];
            let external = external.map(|(name, buffer)| (name, buffer.as_entire_buffer_binding()));
            let create = || self.program.bind(&self.micro_batches, &external);
            let bindings = self.program.gpu.catch_errors(create).await?;
            self.bound = Some((rows, order, bindings));
        }
        Ok(())
    }

    /// Records micro-batches on the bound rows, in one compute pass, and adds them to `expected`.
    pub fn record(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        micro_batches: &[ScheduledMicroBatch],
        uniforms: &[u8],
        expected: &mut ExpectedCounts,
    ) {
        let (program, updates_weights) = (&self.program, self.pass.updates_weights());
        let (_, _, bindings) = self.bound.as_ref().expect("`bind` has been called");
        program.gpu.queue().write_buffer(&self.micro_batches, 0, uniforms);
        // Only an optimizer clears the entries' gradient.
        let has_entry_gradients = program.plan.get_buffer_size(Resource::EntryGradients) > 0;
        if has_entry_gradients && !updates_weights && micro_batches[0].micro_batch.position == 0 {
            encoder.clear_buffer(program.get_buffer(Resource::EntryGradients), 0, None);
        }
        let mut commands = encoder.begin_compute_pass(&Default::default());
        for (slot, scheduled) in micro_batches.iter().enumerate() {
            let dispatches = program.get_dispatch_range(scheduled.ends_batch);
            program.record(&mut commands, bindings, slot, &scheduled.micro_batch, dispatches);
            let is_step = updates_weights && scheduled.ends_batch;
            expected.add_micro_batch(if is_step { scheduled.active_member_count } else { 0 });
        }
    }

    pub fn update_max_scored_row_count(&mut self, micro_batches: &[ScheduledMicroBatch]) {
        let row_counts =
            micro_batches.iter().map(|scheduled| scheduled.micro_batch.row_count as usize);
        self.max_scored_row_count = row_counts.fold(self.max_scored_row_count, usize::max);
    }

    /// The unclipped gradients of the last step. A training step must pass the states that preceded
    /// it, and gives zeros for a lookup's entries, whose gradient it has consumed.
    pub async fn read_gradients(
        &self,
        parameters: &DeviceParameters,
        previous_states: &[State],
    ) -> Result<Vec<Parameters>> {
        let (plan, layout, gpu) = (&self.program.plan, &parameters.layout, &parameters.gpu);
        let (member_count, entry_count) = (parameters.member_count(), layout.entries.len());
        let partial_count = plan.get_buffer_size(Resource::Partials) / 4;
        let partials = self.program.get_buffer(Resource::Partials);
        let partials = gpu.read::<f32>(partials, member_count * partial_count).await?;
        let words = match member_count * plan.get_buffer_size(Resource::EntryGradients) / 4 {
            0 => Vec::new(),
            count => {
                gpu.read::<i32>(self.program.get_buffer(Resource::EntryGradients), count).await?
            }
        };
        let (formats, entry_sums) = words.split_at(words.len() - member_count * entry_count);
        let formats: &[FixedPoint] = bytemuck::cast_slice(formats);

        let is_reduced =
            plan.dispatches.iter().any(|dispatch| dispatch.shader.template == Template::Reduce);
        let gradients = partials.chunks(partial_count).enumerate().map(|(member, partials)| {
            let (first, others) = partials.split_at(layout.layer_count());
            let mut gradient = first.to_vec();
            // The optimizer has computed this in registers, as `gradient.wgsl` describes.
            if !is_reduced {
                let (header, state) = (&plan.network.header, &previous_states[member]);
                for partial in others.chunks(first.len()) {
                    gradient.iter_mut().zip(partial).for_each(|(sum, term)| *sum += term);
                }
                if plan.half {
                    let loss_scale =
                        header.base_loss_scale * 2f32.powi(state.counters.scale_exponent);
                    gradient.iter_mut().for_each(|sum| *sum /= loss_scale);
                }
                let weights = gradient[..layout.weight_count()]
                    .iter_mut()
                    .zip(layout.pack(&state.parameters));
                weights.for_each(|(sum, weight)| *sum += header.l2 * weight);
            }
            let sums = &entry_sums[member * entry_count..][..entry_count];
            gradient.extend(sums.iter().map(|&sum| sum as f32 * formats[member].unit));
            layout.unpack(&gradient)
        });
        Ok(gradients.collect())
    }
}

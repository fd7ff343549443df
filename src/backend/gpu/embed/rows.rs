//! Row counts and weights that only the device knows.

use crate::Result;
use crate::backend::gpu::parameters::DeviceParameters;
use crate::backend::gpu::plan::Plan;
use crate::backend::gpu::program::{Bindings, INDIRECT_ARGUMENTS_BYTES, Program};
use crate::backend::gpu::shader::Resource;
use crate::backend::gpu::uniforms::{MemberStep, MicroBatch, UNIFORM_ALIGNMENT};

/// The rows that a recording works on. A plain number converts to it.
#[derive(Clone, Copy, Debug)]
pub struct FrameRows<'a> {
    pub(super) max_count: usize,
    pub(super) count: Option<&'a wgpu::Buffer>,
    pub(super) weights: Option<&'a wgpu::Buffer>,
}

impl<'a> FrameRows<'a> {
    /// All of this many rows.
    pub fn new(max_count: usize) -> Self {
        Self { max_count, count: None, weights: None }
    }

    /// Only as many of the first rows as the `u32` at the start of this buffer says when the pass
    /// runs. The others are neither read nor written, and take no time. With 0, a step does nothing.
    #[must_use]
    pub fn counted_by(self, count: &'a wgpu::Buffer) -> Self {
        Self { count: Some(count), ..self }
    }

    /// For a training step: an `f32` weight of 0 or more for each row. The loss is then the
    /// weighted mean, and supplied gradients are multiplied by them.
    #[must_use]
    pub fn weighted_by(self, weights: &'a wgpu::Buffer) -> Self {
        Self { weights: Some(weights), ..self }
    }
}

impl From<usize> for FrameRows<'_> {
    fn from(rows: usize) -> Self {
        Self::new(rows)
    }
}

/// The dispatch that sizes a recording's others: see `shaders/count_rows.wgsl`.
#[derive(Debug)]
pub(super) struct RowCounter {
    program: Program,
    bindings: Bindings,
    batch: wgpu::Buffer,
    pub indirect_arguments: wgpu::Buffer,
}

impl RowCounter {
    /// There is one only if `external` has a count or weights. It writes `plan`'s `micro_batches`.
    pub async fn new(
        parameters: &DeviceParameters,
        plan: &Plan,
        micro_batches: &wgpu::Buffer,
        external: &[(Resource, wgpu::BufferBinding<'_>)],
        is_mean: bool,
    ) -> Result<Option<Self>> {
        let (gpu, mut external) = (&parameters.gpu, external.to_vec());
        external.retain(|(resource, _)| {
            matches!(resource, Resource::LiveRowCount | Resource::RowWeights)
        });
        if external.is_empty() {
            return Ok(None);
        }
        let counting = plan.plan_row_counting(
            &parameters.layout,
            &gpu.capabilities,
            external.iter().map(|(resource, _)| *resource),
            is_mean,
        );
        let program = Program::from_plan(parameters, counting).await?;
        let bytes = micro_batches.size() as usize / UNIFORM_ALIGNMENT
            * plan.dispatches.len()
            * INDIRECT_ARGUMENTS_BYTES;
        gpu.catch_errors(|| {
            let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::INDIRECT;
            let indirect_arguments = gpu.create_buffer("indirect_arguments", bytes, usage);
            let batch = gpu.create_uniform("batch", &[0; UNIFORM_ALIGNMENT]);
            let written = [
                (Resource::MicroBatches, micro_batches),
                (Resource::IndirectArguments, &indirect_arguments),
            ];
            let written =
                written.map(|(resource, buffer)| (resource, buffer.as_entire_buffer_binding()));
            let bindings = program.bind(&batch, &[&external[..], &written].concat());
            Some(Self { program, bindings, batch, indirect_arguments })
        })
        .await
    }

    /// `batch` is the whole batch, with the maximum live row count.
    pub fn set_batch(&self, batch: MicroBatch, step: MemberStep) {
        self.program.gpu.queue().write_buffer(&self.batch, 0, &batch.to_bytes(step));
    }

    pub fn record(&self, commands: &mut wgpu::ComputePass<'_>) {
        self.program.record(commands, &self.bindings, 0, &MicroBatch::default(), 0..1);
    }
}

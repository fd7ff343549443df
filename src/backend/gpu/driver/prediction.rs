//! Predictions for rows in host memory: upload, forward pass and readback, one micro-batch at a time.

use crate::Result;
use crate::backend::gpu::parameters::{DeviceParameters, ExpectedCounts};
use crate::backend::gpu::plan::Pass;
use crate::backend::gpu::program::{Bindings, Program};
use crate::backend::gpu::shader::Resource;
use crate::backend::gpu::uniforms::{MemberStep, MicroBatch, Status};
use crate::platform::Submission;

pub(super) struct Prediction {
    program: Program,
    bindings: Bindings,
    micro_batch: wgpu::Buffer,
    inputs: wgpu::Buffer,
    outputs: wgpu::Buffer,
    /// Two, so that the device computes one micro-batch while the host reads the previous one.
    staging: [wgpu::Buffer; 2],
}

impl Prediction {
    pub async fn new(parameters: &mut DeviceParameters, row_count: usize) -> Result<Self> {
        let program = Program::new(parameters, &Pass::for_prediction(row_count, true)).await?;
        let (gpu, architecture) = (&parameters.gpu, &parameters.layout.architecture);
        let input_size = 4 * architecture.inputs() * program.plan.capacity;
        let output_size =
            4 * architecture.outputs() * program.plan.capacity * parameters.member_count();
        gpu.catch_errors(|| {
            let micro_batch =
                gpu.create_uniform("micro-batch", &vec![0; program.micro_batch_stride()]);
            let inputs = gpu.create_storage("inputs", input_size);
            let outputs = gpu.create_storage("outputs", output_size);
            let external = [
                (Resource::Inputs, inputs.as_entire_buffer_binding()),
                (Resource::Outputs, outputs.as_entire_buffer_binding()),
            ];
            let bindings = program.bind(&micro_batch, &external);
            let staging_size = parameters.status.size() as usize + output_size;
            let staging = [(); 2].map(|()| gpu.create_staging(staging_size));
            Self { program, bindings, micro_batch, inputs, outputs, staging }
        })
        .await
    }

    pub async fn run(
        &self,
        parameters: &mut DeviceParameters,
        inputs: &[f32],
        outputs: &mut [f32],
    ) -> Result<()> {
        let (architecture, capacity) =
            (&parameters.layout.architecture, self.program.plan.capacity);
        let (input_count, output_count) = (architecture.inputs(), architecture.outputs());
        let chunks =
            inputs.chunks(capacity * input_count).zip(outputs.chunks_mut(capacity * output_count));
        let mut previous = None;
        for ((inputs, outputs), staging) in chunks.zip(self.staging.iter().cycle()) {
            let submission = self.program.gpu.submit(|encoder| {
                self.record(encoder, parameters, inputs, staging);
                parameters.expected.add_micro_batch(0);
            });
            let submission = submission.await?;
            let pending =
                PendingOutputs { submission, staging, outputs, expected: parameters.expected };
            if let Some(pending) = previous.replace(pending) {
                pending.read(parameters).await?;
            }
        }
        match previous {
            Some(pending) => pending.read(parameters).await,
            None => Ok(()),
        }
    }

    /// Leaves the statuses in `staging`, followed by each member's outputs.
    fn record(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        parameters: &DeviceParameters,
        inputs: &[f32],
        staging: &wgpu::Buffer,
    ) {
        let (program, architecture) = (&self.program, &parameters.layout.architecture);
        let (row_count, member_count) =
            (inputs.len() / architecture.inputs(), parameters.member_count());
        let (micro_batch, mut uniform) = (MicroBatch::new(0, row_count), Vec::new());
        let step = MemberStep { row_count: micro_batch.row_count, ..MemberStep::default() };
        micro_batch.append_to(&mut uniform, std::iter::repeat_n(step, member_count));
        program.gpu.queue().write_buffer(&self.inputs, 0, bytemuck::cast_slice(inputs));
        program.gpu.queue().write_buffer(&self.micro_batch, 0, &uniform);
        let mut commands = encoder.begin_compute_pass(&Default::default());
        program.record(
            &mut commands,
            &self.bindings,
            0,
            &micro_batch,
            program.get_dispatch_range(true),
        );
        drop(commands);

        encoder.copy_buffer_to_buffer(&parameters.status, 0, staging, 0, None);
        let size = (4 * row_count * architecture.outputs()) as u64;
        for member in 0..member_count as u64 {
            let source = member * self.outputs.size() / member_count as u64;
            let destination = parameters.status.size() + member * size;
            encoder.copy_buffer_to_buffer(&self.outputs, source, staging, destination, size);
        }
    }
}

/// A micro-batch that has been submitted.
struct PendingOutputs<'a> {
    submission: Submission,
    staging: &'a wgpu::Buffer,
    outputs: &'a mut [f32],
    expected: ExpectedCounts,
}

impl PendingOutputs<'_> {
    /// Stores the mean of the members' outputs.
    async fn read(self, parameters: &DeviceParameters) -> Result<()> {
        let (member_count, count) = (parameters.member_count(), self.outputs.len());
        let mut statuses = vec![Status::default(); member_count];
        let mut other_outputs = vec![0f32; (member_count - 1) * count];
        let mut destinations = [
            bytemuck::cast_slice_mut(&mut statuses),
            bytemuck::cast_slice_mut(self.outputs),
            bytemuck::cast_slice_mut(&mut other_outputs),
        ];
        parameters.gpu.read_staging(self.submission, self.staging, &mut destinations).await?;
        if member_count > 1 {
            for (index, output) in self.outputs.iter_mut().enumerate() {
                let others = other_outputs[index..].iter().step_by(count);
                *output = others.fold(*output, |sum, other| sum + other) / member_count as f32;
            }
        }
        parameters.check_statuses(&statuses, self.expected, false).await
    }
}

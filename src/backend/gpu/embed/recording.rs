//! A pass that is ready to be recorded.

use std::ops::Range;

use super::report::{Reporter, StepReport};
use super::rows::RowCounter;
use crate::Result;
use crate::backend::gpu::parameters::DeviceParameters;
use crate::backend::gpu::plan::Pass;
use crate::backend::gpu::program::{Bindings, Program};
use crate::backend::gpu::shader::Resource;
use crate::backend::gpu::uniforms::{MemberStep, MicroBatch, UNIFORM_ALIGNMENT};
use crate::error::ensure;
use crate::network::{Architecture, FitOptions, Loss, State};

/// A forward pass, a pass for input gradients or a training step, ready to be recorded any number
/// of times.
///
/// It prints as its list of dispatches.
#[derive(Debug)]
pub struct Recording {
    /// The weights, with the moments and counters of this step's optimizer.
    parameters: DeviceParameters,
    program: Program,
    bindings: Bindings,
    uniform: wgpu::Buffer,
    counter: Option<RowCounter>,
    reporter: Reporter,
    micro_batches: Vec<MicroBatch>,
    max_row_count: usize,
    row_count: usize,
    /// Whether the loss is a mean over rows.
    is_mean: bool,
    /// Of a training step.
    pub(super) settings: Option<(Loss, FitOptions)>,
}

impl Recording {
    /// `external` holds the application's buffers, which have been checked.
    pub(super) async fn new(
        parameters: &mut DeviceParameters,
        pass: &Pass,
        external: &[(Resource, wgpu::BufferBinding<'_>)],
    ) -> Result<Self> {
        let (program, gpu) = (Program::new(parameters, pass).await?, &parameters.gpu);
        let is_mean = pass.scoring.as_ref().is_some_and(|scoring| scoring.targets.has_loss());
        let count = pass.row_count.div_ceil(program.plan.capacity);
        let usage = wgpu::BufferUsages::UNIFORM
            | wgpu::BufferUsages::STORAGE
            | wgpu::BufferUsages::COPY_DST;
        let uniform = gpu
            .catch_errors(|| gpu.create_buffer("micro-batches", count * UNIFORM_ALIGNMENT, usage))
            .await?;
        let counter =
            RowCounter::new(parameters, &program.plan, &uniform, external, is_mean).await?;
        let created = gpu.catch_errors(|| {
            let mut bindings = program.bind(&uniform, external);
            bindings.indirect_arguments =
                counter.as_ref().map(|counter| counter.indirect_arguments.clone());
            let mut recording = Self {
                parameters: parameters.clone(),
                reporter: Reporter::new(parameters, program.get_buffer(Resource::Totals)),
                program,
                bindings,
                uniform,
                counter,
                micro_batches: Vec::new(),
                max_row_count: pass.row_count,
                row_count: pass.row_count,
                is_mean,
                settings: None,
            };
            recording.write_uniforms();
            recording
        });
        created.await
    }

    /// Adds the work to an encoder, as one compute pass.
    pub fn record(&self, encoder: &mut wgpu::CommandEncoder) {
        self.record_up_to(encoder, usize::MAX);
    }

    /// Like [`Self::record`], but without the weights' gradient and their update: for the loss or
    /// the input gradients of a frozen network.
    pub fn record_without_update(&self, encoder: &mut wgpu::CommandEncoder) {
        self.record_up_to(encoder, self.program.plan.gradient_start);
    }

    fn record_up_to(&self, encoder: &mut wgpu::CommandEncoder, end: usize) {
        self.clear_results(encoder);
        let mut commands = encoder.begin_compute_pass(&Default::default());
        self.counter.iter().for_each(|counter| counter.record(&mut commands));
        for (slot, micro_batch, dispatches) in self.iter_micro_batches() {
            self.program.record(
                &mut commands,
                &self.bindings,
                slot,
                micro_batch,
                0..dispatches.end.min(end),
            );
        }
    }

    /// Like [`Self::record`], with a pass for each dispatch, whose start and end go to entries
    /// `2i` and `2i + 1` of a timestamp query set.
    pub fn record_timed(&self, encoder: &mut wgpu::CommandEncoder, query_set: &wgpu::QuerySet) {
        self.clear_results(encoder);
        if let Some(counter) = &self.counter {
            counter.record(&mut encoder.begin_compute_pass(&Default::default()));
        }
        let dispatches = self.iter_micro_batches().flat_map(|(slot, micro_batch, dispatches)| {
            dispatches.map(move |index| (slot, micro_batch, index))
        });
        for (query, (slot, micro_batch, index)) in (0..).step_by(2).zip(dispatches) {
            let writes = wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(query),
                end_of_pass_write_index: Some(query + 1),
            };
            let descriptor =
                wgpu::ComputePassDescriptor { label: None, timestamp_writes: Some(writes) };
            self.program.record(
                &mut encoder.begin_compute_pass(&descriptor),
                &self.bindings,
                slot,
                micro_batch,
                index..index + 1,
            );
        }
    }

    /// The name of each dispatch, in order.
    pub fn dispatches(&self) -> impl Iterator<Item = &str> {
        let indices = self.iter_micro_batches().flat_map(|(_, _, dispatches)| dispatches);
        indices.map(|index| self.program.plan.dispatches[index].label.as_str())
    }

    /// The name and the WGSL of each kernel, as this device compiles it.
    pub fn kernels(&self) -> impl Iterator<Item = (&str, String)> {
        self.program
            .plan
            .dispatches
            .iter()
            .map(|dispatch| (dispatch.label.as_str(), dispatch.shader.render()))
    }

    /// The storage traffic of the pass, in bytes for each row.
    #[cfg(feature = "cli")]
    pub(crate) fn estimate_bytes_per_row(&self) -> f64 {
        self.program.plan.estimate_bytes_per_row(&self.parameters.layout, self.row_count)
    }

    /// Changes the learning rate. Like any queue write, it holds for the whole of the next submit.
    pub fn set_learning_rate(&mut self, learning_rate: f64) -> Result<()> {
        ensure!(
            learning_rate >= 0.0 && learning_rate.is_finite(),
            Settings,
            "the learning rate must be 0 or more, not {learning_rate}"
        );
        self.settings.iter_mut().for_each(|(_, options)| options.learning_rate = learning_rate);
        self.write_uniforms();
        Ok(())
    }

    /// Works on the first `rows` rows only. Call it before recording, at most once for each submit.
    pub fn set_rows(&mut self, rows: usize) -> Result<()> {
        let limit = self.max_row_count;
        ensure!(
            rows <= limit,
            Shape,
            "the recording was prepared for at most {limit} rows, not {rows}"
        );
        self.row_count = rows;
        self.write_uniforms();
        Ok(())
    }

    /// The mean loss of the last training step submitted. It waits for the device.
    pub async fn loss(&self) -> Result<f64> {
        ensure!(
            self.is_mean,
            Settings,
            "only a training step with one of the library's losses has a loss"
        );
        Ok(self.reporter.read_report().await?.loss)
    }

    /// The newest report that has come back from the device, which is `None` at first. It never
    /// waits: call it after a frame's submit, and it requests a report that a later call returns.
    pub fn poll_report(&mut self) -> Option<StepReport> {
        self.reporter.poll_report()
    }

    /// The report on all that has been submitted. It waits for the device.
    pub async fn report(&self) -> Result<StepReport> {
        self.reporter.read_report().await
    }

    /// The network, with the loss and settings of a training step.
    pub(crate) fn get_training_settings(&self) -> Result<(&Architecture, Loss, &FitOptions)> {
        let create_error =
            || crate::Error::Settings("only a training step has an optimizer".into());
        let (loss, options) = self.settings.as_ref().ok_or_else(create_error)?;
        Ok((&self.parameters.layout.architecture, *loss, options))
    }

    pub(crate) async fn read_state(&self) -> Result<State> {
        Ok(self.parameters.read_states().await?.swap_remove(0))
    }

    pub(crate) async fn set_state(&mut self, state: &State) -> Result<()> {
        self.parameters.set_states(std::slice::from_ref(state)).await
    }

    /// Clears the loss and the overflow flags of the previous pass.
    fn clear_results(&self, encoder: &mut wgpu::CommandEncoder) {
        if self.settings.is_some() {
            encoder.clear_buffer(self.program.get_buffer(Resource::Totals), 0, None);
            self.parameters.clear_overflow_flags(encoder);
        }
    }

    fn iter_micro_batches(&self) -> impl Iterator<Item = (usize, &MicroBatch, Range<usize>)> {
        let micro_batches = self.micro_batches.iter().enumerate();
        micro_batches.map(|(slot, micro_batch)| {
            (
                slot,
                micro_batch,
                self.program.get_dispatch_range(slot + 1 == self.micro_batches.len()),
            )
        })
    }

    pub(super) fn write_uniforms(&mut self) {
        let normalizer = if self.is_mean { 1.0 / self.row_count as f64 } else { 1.0 };
        let options = self.settings.as_ref().map(|(_, options)| options);
        let (learning_rate, seed) =
            options.map_or((0.0, 0), |options| (options.learning_rate, options.seed));
        let step = MemberStep::new(Some(normalizer), learning_rate, seed);
        self.micro_batches = self.program.plan.split_batch(self.row_count).collect();
        if let Some(counter) = &self.counter {
            return counter.set_batch(MicroBatch::new(0, self.row_count), step);
        }
        let bytes =
            Vec::from_iter(self.micro_batches.iter().flat_map(|batch| batch.to_bytes(step)));
        self.program.gpu.queue().write_buffer(&self.uniform, 0, &bytes);
    }
}

impl std::fmt::Display for Recording {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.program.plan.fmt(formatter)
    }
}

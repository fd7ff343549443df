//! A network inside an application's frame: its buffers, its encoder, its submits.

mod average;
mod recording;
mod report;
mod rows;

pub use average::MovingAverage;
pub use recording::Recording;
pub use report::StepReport;
pub use rows::FrameRows;

use super::parameters::DeviceParameters;
use super::plan::{Pass, Scoring, TargetKind};
use super::shader::Resource;
use super::{Gpu, WgslOptions};
use crate::error::ensure;
use crate::network::{FitOptions, Loss, Mlp, Optimizer, Schedule, State, Work};
use crate::{Error, Result};

/// A network whose weights live on a GPU, for applications that run their own frame loop.
///
/// Set-up makes a [`Recording`] for each job. In the frame, [`Recording::record`] only adds
/// dispatches to the application's encoder: it creates nothing, reads nothing back and never waits.
/// Buffers hold tightly packed rows of `f32`, and need `STORAGE` usage.
///
/// ```
/// use wgpu_mlp::gpu::{Gpu, GpuMlp};
/// use wgpu_mlp::wgpu::util::{BufferInitDescriptor, DeviceExt};
/// use wgpu_mlp::{Activation::*, Architecture, Mlp, wgpu};
///
/// # pollster::block_on(async {
/// # let owner = Gpu::best().await?;
/// # let (device, queue) = (owner.device(), owner.queue());
/// let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC;
/// let buffer = |values: &[f32]| {
///     let contents = bytemuck::cast_slice(values);
///     device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
/// };
/// let (inputs, outputs) = (buffer(&[0.5; 200]), buffer(&[0.0; 100]));
///
/// let gpu = Gpu::from_device(device, queue);
/// let mlp = Mlp::random(Architecture::new(2).layer(32, Relu).layer(1, Sigmoid), 0)?;
/// let forward = GpuMlp::new(&gpu, &mlp).await?.forward(&inputs, &outputs, 100).await?;
///
/// let mut encoder = device.create_command_encoder(&Default::default());
/// forward.record(&mut encoder);
/// queue.submit([encoder.finish()]);
/// assert!(gpu.read::<f32>(&outputs, 100).await?.iter().all(|&output| output > 0.0));
/// # Ok::<(), wgpu_mlp::Error>(()) }).unwrap();
/// ```
#[derive(Debug)]
pub struct GpuMlp {
    parameters: DeviceParameters,
    /// The same weights, with the state of each optimizer that trains them.
    optimizers: Vec<(Optimizer, DeviceParameters)>,
}

/// What a training step learns from.
#[derive(Clone, Copy, Debug)]
pub enum Supervision<'a> {
    /// A row of target values for each row.
    Values(Loss, &'a wgpu::Buffer),
    /// A `u32` class for each row. The host never sees them: one out of range matches no output.
    Classes(Loss, &'a wgpu::Buffer),
    /// The gradient of the application's loss with respect to each output, used unchanged. Record a forward
    /// pass, then the dispatch that fills this buffer, then the step.
    Gradients(&'a wgpu::Buffer),
}

/// The application's buffers for a training step.
#[derive(Clone, Copy, Debug)]
pub struct TrainingBuffers<'a> {
    /// The input rows.
    pub inputs: &'a wgpu::Buffer,
    /// Their targets.
    pub supervision: Supervision<'a>,
    /// Where to write the gradient of the loss with respect to each input, if required. The step then
    /// runs in f32 at either precision.
    pub input_gradients: Option<&'a wgpu::Buffer>,
}

impl GpuMlp {
    /// Uploads a network.
    pub async fn new(gpu: &Gpu, mlp: &Mlp) -> Result<Self> {
        mlp.validate()?;
        Ok(Self { parameters: DeviceParameters::new(gpu, &[mlp]).await?, optimizers: Vec::new() })
    }

    /// Prepares a forward pass over `rows` rows. It always uses the current weights.
    pub async fn forward<'a>(
        &mut self,
        inputs: &wgpu::Buffer,
        outputs: &wgpu::Buffer,
        rows: impl Into<FrameRows<'a>>,
    ) -> Result<Recording> {
        let architecture = &self.parameters.layout.architecture;
        let buffers = [
            (Resource::Inputs, inputs, architecture.inputs()),
            (Resource::Outputs, outputs, architecture.outputs()),
        ];
        create_recording(&mut self.parameters, None, rows.into(), &buffers).await
    }

    /// Prepares a pass that writes the gradient with respect to each input, as for normals, and omits
    /// the weights' gradient. It differentiates the sum of a row's outputs, each times its value in
    /// `grad_output` if there is one. It runs in f32 at either precision.
    pub async fn input_gradients<'a>(
        &mut self,
        inputs: &wgpu::Buffer,
        grad_output: Option<&wgpu::Buffer>,
        input_gradients: &wgpu::Buffer,
        rows: impl Into<FrameRows<'a>>,
    ) -> Result<Recording> {
        let architecture = &self.parameters.layout.architecture;
        let mut buffers = vec![(Resource::Inputs, inputs, architecture.inputs())];
        buffers
            .extend(grad_output.map(|buffer| (Resource::Targets, buffer, architecture.outputs())));
        buffers.push((Resource::InputGradients, input_gradients, architecture.inputs()));
        let scoring = Scoring {
            settings: FitOptions::default().step_settings(Loss::Mse),
            work: Work::InputGradients,
            targets: grad_output.map_or(TargetKind::Ones, |_| TargetKind::Gradients),
            has_order: false,
            is_weighted: false,
            has_input_gradients: true,
        };
        create_recording(&mut self.parameters, Some(scoring), rows.into(), &buffers).await
    }

    /// Prepares a training step on `rows` rows.
    ///
    /// The options that shape a step apply: optimizer, learning rate, dropout, L2, clipping, smoothing and
    /// seed. Epochs, batches and shuffling are the application's, and so is the schedule, through
    /// [`Recording::set_learning_rate`]. Steps share moments only if their optimizers are
    /// equal. One that meets a NaN or an infinity is skipped, and [counted](StepReport::skipped).
    pub async fn training_step<'a>(
        &mut self,
        buffers: TrainingBuffers<'_>,
        rows: impl Into<FrameRows<'a>>,
        options: &FitOptions,
    ) -> Result<Recording> {
        let (architecture, rows) = (&self.parameters.layout.architecture, rows.into());
        let (inputs, outputs) = (architecture.inputs(), architecture.outputs());
        let (loss, targets, buffer, width) = match buffers.supervision {
            Supervision::Values(loss, buffer) => (loss, TargetKind::Values, buffer, outputs),
            Supervision::Classes(loss, buffer) => (loss, TargetKind::Classes, buffer, 1),
            Supervision::Gradients(buffer) => (Loss::Mse, TargetKind::Gradients, buffer, outputs),
        };
        options.validate(architecture, loss)?;
        ensure!(
            options.schedule == Schedule::Constant && options.warmup == 0,
            Settings,
            "a recorded step has no schedule\n  call set_learning_rate with FitOptions::rate_at"
        );
        ensure!(
            options.class_weights.is_empty(),
            Settings,
            "a recorded step takes no class weights: the host cannot total them"
        );
        let settings = options.step_settings(loss);
        if !targets.has_loss() {
            settings.check_supplied_gradients()?;
        }
        let scoring = Scoring {
            settings,
            work: Work::Train,
            targets,
            has_order: false,
            is_weighted: rows.weights.is_some(),
            has_input_gradients: buffers.input_gradients.is_some(),
        };
        let mut external =
            vec![(Resource::Inputs, buffers.inputs, inputs), (Resource::Targets, buffer, width)];
        external.extend(
            buffers.input_gradients.map(|buffer| (Resource::InputGradients, buffer, inputs)),
        );
        let known =
            self.optimizers.iter().position(|(optimizer, _)| *optimizer == options.optimizer);
        let index = known.unwrap_or(self.optimizers.len());
        if known.is_none() {
            self.optimizers.push((options.optimizer, self.parameters.with_new_optimizer().await?));
        }
        let mut recording =
            create_recording(&mut self.optimizers[index].1, Some(scoring), rows, &external).await?;
        recording.settings = Some((loss, options.clone()));
        recording.write_uniforms();
        Ok(recording)
    }

    /// Replaces the weights with those of a network of the same architecture, from the next submit
    /// on, and starts every optimizer afresh. Recordings and shaders stay as they are.
    pub async fn set_mlp(&mut self, mlp: &Mlp) -> Result<()> {
        mlp.check_replaces(&self.parameters.layout.architecture)?;
        let initial_states = [State::fresh(mlp.parameters().clone())];
        self.parameters.set_states(&initial_states).await?;
        for (_, parameters) in &mut self.optimizers {
            parameters.set_optimizer_states(&initial_states).await?;
        }
        Ok(())
    }

    /// The network as a WGSL function, as [`Model::to_wgsl`](crate::Model::to_wgsl) gives it, but
    /// reading the live weights. Bind [`Self::parameters`] where the options say, and your shader
    /// follows the training without being compiled again.
    pub fn to_wgsl(&self, options: &WgslOptions) -> Result<String> {
        super::to_wgsl(&self.parameters.layout.architecture, None, options)
    }

    /// The storage buffer that holds the live weights, in f32.
    pub fn parameters(&self) -> &wgpu::Buffer {
        &self.parameters.master_weights
    }

    /// Reads the weights back, once the work submitted so far is done.
    pub async fn read(&self) -> Result<Mlp> {
        let parameters =
            self.parameters.read_parameters(&self.parameters.master_weights).await?.swap_remove(0);
        let mlp = Mlp::from_parts(self.parameters.layout.architecture.clone(), parameters);
        mlp.validate().map_err(|cause| Error::Diverged {
            when: "on the device".into(),
            symptom: cause.to_string(),
        })?;
        Ok(mlp)
    }
}

/// `buffers` holds each of the application's buffers with the length of its rows.
async fn create_recording(
    parameters: &mut DeviceParameters,
    scoring: Option<Scoring>,
    FrameRows { max_count: rows, count, weights }: FrameRows<'_>,
    buffers: &[(Resource, &wgpu::Buffer, usize)],
) -> Result<Recording> {
    let pass = Pass { row_count: rows, scoring, counts_completions: false };
    let max_size = parameters.gpu.capabilities.max_binding_size();
    ensure!(rows > 0, Shape, "a recording needs at least one row");
    ensure!(
        weights.is_none() || pass.computes_weight_gradient(),
        Settings,
        "only a training step takes row weights"
    );
    let row_buffers = [(Resource::LiveRowCount, count), (Resource::RowWeights, weights)];
    let row_buffers =
        row_buffers.into_iter().filter_map(|(resource, buffer)| Some((resource, buffer?, 1)));
    let buffers: Vec<_> = row_buffers.chain(buffers.iter().copied()).collect();
    let mut external = Vec::new();
    for (index, &(resource, buffer, width)) in buffers.iter().enumerate() {
        let rows = if resource == Resource::LiveRowCount { 1 } else { rows };
        let (bytes, buffer_size) = (rows.saturating_mul(4 * width), buffer.size());
        let storage = buffer.usage().contains(wgpu::BufferUsages::STORAGE);
        ensure!(storage, Settings, "the {resource:?} buffer needs STORAGE usage");
        ensure!(
            bytes as u64 <= buffer_size,
            Shape,
            "{rows} rows of {width} take {bytes} bytes, but the {resource:?} buffer has {buffer_size}"
        );
        ensure!(
            bytes <= max_size,
            TooLarge,
            "{rows} rows of {width} take {bytes} bytes, but this GPU binds at most {max_size}"
        );
        let written = matches!(resource, Resource::Outputs | Resource::InputGradients);
        let shared = buffers[..index].iter().any(|(_, other, _)| *other == buffer);
        ensure!(
            !(written && shared),
            Settings,
            "the {resource:?} buffer is written, so it cannot be an input too"
        );
        external.push((
            resource,
            wgpu::BufferBinding { buffer, offset: 0, size: wgpu::BufferSize::new(bytes as u64) },
        ));
    }
    Recording::new(parameters, &pass, &external).await
}

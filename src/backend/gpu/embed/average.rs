//! A moving average of a network's weights.

use super::GpuMlp;
use crate::Result;
use crate::backend::gpu::plan::Plan;
use crate::backend::gpu::program::{Bindings, Program};
use crate::backend::gpu::shader::Resource;
use crate::backend::gpu::uniforms::{MemberStep, MicroBatch};
use crate::error::ensure;

/// A second network whose weights follow another's smoothly. Frames rendered from it flicker less
/// while the other trains.
#[derive(Debug)]
pub struct MovingAverage {
    /// The averaged network, to prepare passes on or to call from a shader.
    pub network: GpuMlp,
    program: Program,
    bindings: Bindings,
}

impl GpuMlp {
    /// Starts an average at the present weights. Each time that it is recorded, it becomes `decay`
    /// times itself plus 1 - `decay` times this network's weights.
    pub async fn moving_average(&self, decay: f64) -> Result<MovingAverage> {
        ensure!(
            (0.0..1.0).contains(&decay),
            Settings,
            "the decay must be from 0 to below 1, not {decay}"
        );
        let gpu = &self.parameters.gpu;
        let network = Self::new(gpu, &self.read().await?).await?;
        let plan = Plan::for_average(&self.parameters.layout, &gpu.capabilities);
        let program = Program::from_plan(&network.parameters, plan).await?;
        let uniform = MicroBatch::default().to_bytes(MemberStep::new(None, 1.0 - decay, 0));
        let source =
            [(Resource::SourceWeights, self.parameters.master_weights.as_entire_buffer_binding())];
        let bindings =
            gpu.catch_errors(|| program.bind(&gpu.create_uniform("decay", &uniform), &source));
        Ok(MovingAverage { bindings: bindings.await?, network, program })
    }
}

impl MovingAverage {
    /// Adds one update to an encoder: usually after each training step.
    pub fn record(&self, encoder: &mut wgpu::CommandEncoder) {
        let mut commands = encoder.begin_compute_pass(&Default::default());
        self.program.record(&mut commands, &self.bindings, 0, &MicroBatch::default(), 0..1);
    }
}

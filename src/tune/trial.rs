//! A training step to tune on: checking it against the reference, and timing it.

use std::time::Instant;

use crate::bench::Agreement;
use crate::gpu::Gpu;
use crate::network::Activation::{Identity, Relu};
use crate::network::{Architecture, Dataset, FitOptions, Loss, Mlp};
use crate::train::Trainer;
use crate::{Device, Result, data};

/// About how long one timing lasts.
const SAMPLE_SECONDS: f64 = 0.02;
/// Bounds the time that selecting a timing's rows takes.
const MAX_SAMPLE_ROWS: usize = 1 << 22;

pub(super) struct Problem {
    pub name: &'static str,
    pub mlp: Mlp,
    pub batch: usize,
    rows: Dataset,
    agreement: Agreement,
}

impl Problem {
    pub fn new(name: &'static str, widths: &[usize], batch: usize) -> Result<Self> {
        let hidden = Architecture::new(widths[0]).hidden(&widths[1..widths.len() - 1], Relu);
        let mlp = Mlp::random(hidden.layer(widths[widths.len() - 1], Identity), 0)?;
        let rows = data::noise(mlp.architecture(), Loss::Mse, batch, 0)?;
        let agreement = pollster::block_on(Agreement::new(&mlp, Loss::Mse))?;
        Ok(Self { name, mlp, batch, rows, agreement })
    }

    pub fn flops(&self) -> f64 {
        self.batch as f64 * self.mlp.architecture().training_flops()
    }

    fn options(&self) -> FitOptions {
        FitOptions { epochs: 1, batch: self.batch, shuffle: false, ..FitOptions::default() }
    }

    /// The dispatches that a GPU would run for it.
    pub fn plan(&self, gpu: &Gpu) -> Result<String> {
        let settings = self.options().step_settings(Loss::Mse);
        gpu.describe_training_plan(self.mlp.architecture(), settings)
    }

    /// How far a device's gradient is from the reference's, in the tensor where that is furthest.
    pub fn error(&self, device: &Device) -> Result<f64> {
        pollster::block_on(self.agreement.error(device, self.batch))
    }
}

/// A problem on a device, ready to be timed.
pub(super) struct Trial<'a> {
    problem: &'a Problem,
    trainer: Trainer,
    /// The fewest seconds that a step has taken.
    pub best: f64,
}

impl<'a> Trial<'a> {
    /// Takes the first step, which compiles the pipelines.
    pub fn new(problem: &'a Problem, device: &Device) -> Result<Self> {
        let trainer = Trainer::new(device, problem.mlp.clone(), Loss::Mse)?;
        let mut trial = Self { problem, trainer, best: f64::MAX };
        trial.time().map(|()| trial)
    }

    pub fn time(&mut self) -> Result<()> {
        let (Problem { batch, rows, .. }, options) = (self.problem, self.problem.options());
        let steps =
            ((SAMPLE_SECONDS / self.best) as usize).min(MAX_SAMPLE_ROWS / batch).clamp(1, 256);
        let epoch = rows.select((0..*batch).cycle().take(steps * batch))?;
        let mut run = self.trainer.start(&epoch, None, &options)?;
        let started = Instant::now();
        while run.advance()?.is_some() {}
        self.best = self.best.min(started.elapsed().as_secs_f64() / steps as f64);
        Ok(())
    }
}

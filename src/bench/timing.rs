//! Timing: on data that is already on the device, after a warm-up, waiting for the device before
//! each reading of the clock, and taking the median.

use std::time::Duration;

use web_time::Instant;

use crate::error::ensure;
use crate::platform::get_thread_time;
use crate::{Architecture, Dataset, Device, FitOptions, Loss, Mlp, Result, Trainer, data};

/// Distinct batches that the steps rotate over, unless they are very large.
const ROTATION: usize = 8;
const SAMPLES: usize = 7;

/// In seconds.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Timing {
    /// From nothing to the end of the first step, pipelines included.
    pub first: f64,
    /// A later step.
    pub step: f64,
    /// The calling thread's CPU time in such a step, or 0 in a browser.
    pub host: f64,
}

pub(crate) struct Stopwatch(Instant, Duration);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now(), get_thread_time())
    }

    /// The elapsed time, and the CPU time that this thread has used in it.
    pub fn read(&self) -> [Duration; 2] {
        [self.0.elapsed(), get_thread_time().saturating_sub(self.1)]
    }
}

/// Random rows for some batches.
pub(crate) fn rows_for(network: &Architecture, loss: Loss, batch: usize) -> Result<Dataset> {
    let values = batch.saturating_mul(network.inputs().max(network.outputs()));
    data::noise(network, loss, ((1 << 25) / values.max(1)).clamp(1, ROTATION) * batch, 0)
}

/// Times steps of Adam for about `seconds`, through the loop that every run takes.
pub async fn time_training(
    device: &Device,
    network: &Architecture,
    loss: Loss,
    batch: usize,
    seconds: f64,
) -> Result<Timing> {
    ensure!(batch > 0, Settings, "batch must be at least 1");
    let (mlp, data) = (Mlp::random(network.clone(), 0)?, rows_for(network, loss, batch)?);
    let started = Instant::now();
    let mut trainer = Trainer::new_async(device, mlp, loss).await?;
    let options = FitOptions { epochs: 1, batch, ..FitOptions::default() };
    let epoch = async |steps: usize| {
        let rows = data.select((0..data.rows()).cycle().take(steps * batch))?;
        let mut run = trainer.start_async(&rows, None, &options).await?;
        let stopwatch = Stopwatch::start();
        while run.advance_async().await?.is_some() {}
        Ok(stopwatch.read())
    };
    sample(started, seconds, (1 << 24) / batch, epoch).await
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// `run(step_count)` returns the time that so many steps take, and the thread's CPU time in them.
pub(crate) async fn sample<E>(
    started: Instant,
    seconds: f64,
    max_step_count: usize,
    mut run: impl AsyncFnMut(usize) -> std::result::Result<[Duration; 2], E>,
) -> std::result::Result<Timing, E> {
    run(1).await?;
    let (first, sample_seconds) = (started.elapsed().as_secs_f64(), seconds / SAMPLES as f64);
    let (mut step_count, mut latest) = (1, run(1).await?);
    while latest[0].as_secs_f64() < sample_seconds / 2.0 && step_count < max_step_count {
        let estimate = step_count as f64 * sample_seconds / latest[0].as_secs_f64();
        step_count = (estimate as usize).min(16 * step_count).min(max_step_count);
        latest = run(step_count).await?;
    }
    // A step that takes seconds is steady enough to need few samples.
    let (mut samples, min_count) = (vec![latest], if latest[0].as_secs() < 4 { 3 } else { 1 });
    while samples.len() < SAMPLES
        && (samples.len() < min_count
            || samples.iter().map(|times| times[0].as_secs_f64()).sum::<f64>() < seconds)
    {
        samples.push(run(step_count).await?);
    }
    let [step, host] = [0, 1].map(|index| {
        median(samples.iter().map(|times| times[index].as_secs_f64()).collect()) / step_count as f64
    });
    Ok(Timing { first, step, host })
}

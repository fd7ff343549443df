//! Timing a workload, as a whole or dispatch by dispatch.

use std::time::{Duration, Instant};

use crate::bench::{Stopwatch, Timing, median, rows_for, sample, time_training};
use crate::gpu::{Gpu, GpuMlp, Recording, Supervision, TrainingBuffers};
use crate::wgpu::{self, BufferUsages};
use crate::{Dataset, Device, FitOptions, Matrix, Mlp, Predictor, Targets};
use anyhow::{Result, ensure};
use pollster::block_on;

use super::case::Case;

/// How often each dispatch is timed.
const SAMPLES: usize = 7;

impl Case {
    fn data(&self) -> Result<(Mlp, Dataset)> {
        Ok((
            Mlp::random(self.architecture.clone(), 0)?,
            rows_for(&self.architecture, self.loss, self.batch)?,
        ))
    }

    fn inputs(&self, data: &Dataset, batch: usize) -> Matrix {
        Matrix::from_fn(self.batch, data.columns(), |row, column| {
            data.input(batch * self.batch + row)[column]
        })
    }
}

pub fn time(device: &Device, workload: &Case, seconds: f64) -> Result<Timing> {
    let Case { architecture, loss, batch, .. } = workload;
    if !workload.infer {
        return Ok(block_on(time_training(device, architecture, *loss, *batch, seconds))?);
    }
    let (mlp, data) = workload.data()?;
    let started = Instant::now();
    if let Some(gpu) = device.as_gpu() {
        let recording = prepare(gpu, workload, &mlp, &data)?;
        let run = async |steps| replay(gpu, steps, |encoder| recording.record(encoder));
        return block_on(sample(started, seconds, 10_000, run));
    }
    let mut predictor = Predictor::new(device, &mlp)?;
    let batches: Vec<Matrix> =
        (0..data.rows() / batch).map(|batch| workload.inputs(&data, batch)).collect();
    let mut outputs = vec![0.0; batch * architecture.outputs()];
    let run = async |steps| {
        let mut each = batches.iter().cycle().take(steps);
        let stopwatch = Stopwatch::start();
        each.try_for_each(|inputs| predictor.predict_into(inputs.values(), &mut outputs))?;
        Ok(stopwatch.read())
    };
    block_on(sample(started, seconds, usize::MAX, run))
}

pub fn recording(gpu: &Gpu, workload: &Case) -> Result<Recording> {
    let (mlp, data) = workload.data()?;
    prepare(gpu, workload, &mlp, &data)
}

/// The workload on one batch in device buffers.
fn prepare(gpu: &Gpu, workload: &Case, mlp: &Mlp, data: &Dataset) -> Result<Recording> {
    let most = gpu.device().limits().max_storage_buffer_binding_size;
    let upload = |bytes: &[u8]| {
        ensure!(
            bytes.len() as u64 <= most,
            "a batch takes {} bytes, but this GPU binds at most {most}",
            bytes.len()
        );
        let buffer = buffer(gpu, bytes.len(), BufferUsages::STORAGE | BufferUsages::COPY_DST);
        gpu.queue().write_buffer(&buffer, 0, bytes);
        Ok(buffer)
    };
    let (rows, inputs) =
        (workload.batch, upload(bytemuck::cast_slice(workload.inputs(data, 0).values()))?);
    let mut network = block_on(GpuMlp::new(gpu, mlp))?;
    if workload.infer {
        let outputs = upload(&vec![0; 4 * rows * workload.architecture.outputs()])?;
        return Ok(block_on(network.forward(&inputs, &outputs, rows))?);
    }
    let supervision = match data.select(0..rows)?.targets() {
        Targets::Classes(labels) => {
            Supervision::Classes(workload.loss, &upload(bytemuck::cast_slice(&labels))?)
        }
        Targets::Values(values) => {
            Supervision::Values(workload.loss, &upload(bytemuck::cast_slice(values.values()))?)
        }
    };
    let buffers = TrainingBuffers { inputs: &inputs, supervision, input_gradients: None };
    Ok(block_on(network.training_step(buffers, rows, &FitOptions::default()))?)
}

fn buffer(gpu: &Gpu, size: usize, usage: BufferUsages) -> wgpu::Buffer {
    gpu.device().create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: size as u64,
        usage,
        mapped_at_creation: false,
    })
}

/// Records something `times` times, a few to a submit, and waits for the device. Returns a
/// [`Stopwatch`]'s reading.
fn replay(
    gpu: &Gpu,
    times: usize,
    record: impl Fn(&mut wgpu::CommandEncoder),
) -> Result<[Duration; 2]> {
    let stopwatch = Stopwatch::start();
    for start in (0..times).step_by(32) {
        let mut encoder = gpu.device().create_command_encoder(&Default::default());
        (start..times.min(start + 32)).for_each(|_| record(&mut encoder));
        ensure!(gpu.queue().submit([encoder.finish()]).is_some(), "the GPU was lost");
    }
    gpu.device().poll(wgpu::PollType::wait_indefinitely())?;
    Ok(stopwatch.read())
}

pub struct Profile {
    /// The name and the median milliseconds of each dispatch.
    pub dispatches: Vec<(String, f64)>,
    pub storage_bytes_per_row: f64,
}

impl Profile {
    pub fn device_ms(&self) -> f64 {
        self.dispatches.iter().map(|(_, milliseconds)| milliseconds).sum()
    }
}

pub fn profile(gpu: &Gpu, workload: &Case) -> Result<Profile> {
    ensure!(
        gpu.device().features().contains(wgpu::Features::TIMESTAMP_QUERY),
        "{gpu} has no timestamp queries, which --profile needs"
    );
    let recording = recording(gpu, workload)?;
    let count = 2 * recording.dispatches().count() as u32;
    ensure!(
        count <= wgpu::QUERY_SET_MAX_QUERIES,
        "the step has too many dispatches to profile\n  use a smaller batch"
    );
    let queries = gpu.device().create_query_set(&wgpu::QuerySetDescriptor {
        label: None,
        ty: wgpu::QueryType::Timestamp,
        count,
    });
    let ticks =
        buffer(gpu, 8 * count as usize, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
    let (started, mut runs) = (Instant::now(), Vec::new());
    while runs.len() < 2 || (runs.len() <= SAMPLES && started.elapsed().as_secs() < 3) {
        replay(gpu, 1, |encoder| {
            recording.record_timed(encoder, &queries);
            encoder.resolve_query_set(&queries, 0..count, &ticks, 0);
        })?;
        runs.push(block_on(gpu.read::<[u64; 2]>(&ticks, count as usize / 2))?);
    }
    let period = f64::from(gpu.queue().get_timestamp_period()) / 1e6;
    let milliseconds = |index: usize| {
        median(
            runs[1..]
                .iter()
                .map(|run| run[index][1].saturating_sub(run[index][0]) as f64 * period)
                .collect(),
        )
    };
    let names = recording.dispatches().enumerate();
    let dispatches = names.map(|(index, name)| (name.into(), milliseconds(index))).collect();
    Ok(Profile { dispatches, storage_bytes_per_row: recording.estimate_bytes_per_row() })
}

//! Times the library's calls on the CPU and the GPU: `cargo bench`.

use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use pollster::block_on;
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu_mlp::Activation::{Identity, Relu};
use wgpu_mlp::gpu::{FrameRows, Gpu, GpuMlp, Supervision, TrainingBuffers};
use wgpu_mlp::{Architecture, Device, FitOptions, Loss, Matrix, Mlp, Predictor, Trainer, data};

const BATCHES: usize = 8;

fn calls(criterion: &mut Criterion) {
    let workloads = [
        (
            "tabular",
            Architecture::new(32).layer(128, Relu).layer(128, Relu).layer(2, Identity),
            128,
        ),
        ("book", Architecture::new(784).layer(256, Relu).layer(10, Identity), 256),
    ];
    for (device_name, device) in [("cpu", Device::cpu().unwrap()), ("gpu", Device::gpu().unwrap())]
    {
        println!("{device_name}: {device}");
        for (name, architecture, batch) in &workloads {
            let mlp = Mlp::random(architecture.clone(), 0).unwrap();
            let epoch = data::noise(architecture, Loss::CrossEntropy, BATCHES * batch, 0).unwrap();
            let one_batch = epoch.select(0..*batch).unwrap();
            let inputs =
                Matrix::from_fn(*batch, epoch.columns(), |row, column| epoch.input(row)[column]);
            let options = FitOptions { epochs: 1, batch: *batch, ..FitOptions::default() };
            let mut predictor = Predictor::new(&device, &mlp).unwrap();
            let mut trainer = Trainer::new(&device, mlp, Loss::CrossEntropy).unwrap();
            let mut outputs = vec![0.0; architecture.outputs()];

            let mut group = criterion.benchmark_group(format!("{device_name}/{name}"));
            group
                .sample_size(10)
                .warm_up_time(Duration::from_millis(300))
                .measurement_time(Duration::from_secs(1));
            group.throughput(Throughput::Elements(epoch.rows() as u64));
            group.bench_function("fit", |it| it.iter(|| trainer.fit(&epoch, &options).unwrap()));
            group.bench_function("evaluate", |it| it.iter(|| trainer.evaluate(&epoch).unwrap()));
            group.throughput(Throughput::Elements(*batch as u64));
            group.bench_function("step", |it| {
                it.iter(|| trainer.step(&one_batch, &options).unwrap())
            });
            group.bench_function("gradients", |it| {
                it.iter(|| trainer.gradients(&one_batch, &options).unwrap())
            });
            group.bench_function("predict", |it| it.iter(|| predictor.predict(&inputs).unwrap()));
            group.throughput(Throughput::Elements(1));
            group.bench_function("predict one row", |it| {
                it.iter(|| predictor.predict_into(inputs.row(0), &mut outputs).unwrap())
            });
            group.finish();
        }
    }
}

/// A renderer's passes over a network of 3, 64, 64, 64 and 1 units.
fn frames(criterion: &mut Criterion) {
    const ROWS: usize = 1 << 17;
    let gpu = block_on(Gpu::best()).unwrap();
    let buffer = |contents: &[u8]| {
        let usage = wgpu::BufferUsages::STORAGE;
        gpu.device().create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
    };
    let [points, targets, outputs, normals] = [3, 1, 1, 3].map(|width| {
        let values = Matrix::from_fn(ROWS, width, |row, at| ((row * width + at) as f32).sin());
        buffer(bytemuck::cast_slice(values.values()))
    });
    let count = buffer(bytemuck::bytes_of(&(ROWS as u32 / 20)));
    let mlp =
        Mlp::random(Architecture::new(3).hidden(&[64; 3], Relu).layer(1, Identity), 0).unwrap();
    let (mut network, options) =
        (block_on(GpuMlp::new(&gpu, &mlp)).unwrap(), FitOptions::default());
    let supervision = Supervision::Values(Loss::Mse, &targets);
    let buffers = TrainingBuffers { inputs: &points, supervision, input_gradients: None };

    let mut group = criterion.benchmark_group("frame");
    group
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(3));
    for (live, rows) in
        [("all", FrameRows::new(ROWS)), ("5%", FrameRows::new(ROWS).counted_by(&count))]
    {
        for (name, recording) in [
            ("forward", block_on(network.forward(&points, &outputs, rows)).unwrap()),
            ("normals", block_on(network.input_gradients(&points, None, &normals, rows)).unwrap()),
            ("step", block_on(network.training_step(buffers, rows, &options)).unwrap()),
        ] {
            let frame = || {
                let mut encoder = gpu.device().create_command_encoder(&Default::default());
                recording.record(&mut encoder);
                gpu.queue().submit([encoder.finish()]);
                gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap()
            };
            group.bench_function(format!("{name}, {live} rows live"), |it| it.iter(frame));
        }
    }
    group.finish();
}

criterion_group!(benches, calls, frames);
criterion_main!(benches);

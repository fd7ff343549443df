//! Networks on an application's own device, and exported as WGSL.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pollster::block_on;
use wgpu::util::DeviceExt;
use wgpu_mlp::Activation::*;
use wgpu_mlp::gpu::{Gpu, GpuMlp, Supervision, TrainingBuffers};
use wgpu_mlp::*;

use crate::common::*;

pub fn buffer<T: bytemuck::Pod>(gpu: &Gpu, values: &[T]) -> wgpu::Buffer {
    let usage =
        wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
    gpu.device().create_buffer_init(&wgpu::util::BufferInitDescriptor {
        label: None,
        contents: bytemuck::cast_slice(values),
        usage,
    })
}

pub fn frame(gpu: &Gpu, record: impl FnOnce(&mut wgpu::CommandEncoder)) {
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    record(&mut encoder);
    gpu.queue().submit([encoder.finish()]).unwrap();
}

pub fn read(gpu: &Gpu, buffer: &wgpu::Buffer) -> Vec<f32> {
    block_on(gpu.read(buffer, buffer.size() as usize / 4)).unwrap()
}

pub fn every_kernel() -> [Gpu; 4] {
    let hardware = as_hardware(limited_gpu());
    [limited_gpu(), layered(limited_gpu()), hardware.clone(), layered(hardware)]
}

fn encoded_mlp() -> Mlp {
    random_mlp(Architecture::new(3).frequency_encoding(2).layer(18, Silu).layer(2, Identity), 0)
}

#[test]
fn steps_that_share_an_encoder_equal_the_trainers() {
    let (mlp, rows) = (encoded_mlp(), 37);
    let data = smooth_rows(&mlp, Loss::CrossEntropy, rows, 0);
    let options = FitOptions { dropout: vec![0.2], learning_rate: 0.01, ..Default::default() };
    let mut trainer = Trainer::new(&Device::reference(), mlp.clone(), Loss::CrossEntropy).unwrap();
    (0..3).for_each(|_| _ = trainer.step(&data, &options).unwrap());
    let last = trainer
        .step(&data.select(0..9).unwrap(), &FitOptions { learning_rate: 0.02, ..options.clone() })
        .unwrap();
    let Targets::Classes(labels) = data.targets() else { unreachable!() };

    for gpu in every_kernel() {
        let (inputs, labels, outputs) = (
            buffer(&gpu, inputs_of(&data).values()),
            buffer(&gpu, &labels),
            buffer(&gpu, &vec![0f32; 2 * rows]),
        );
        let mut network = block_on(GpuMlp::new(&gpu, &mlp)).unwrap();
        let buffers = TrainingBuffers {
            inputs: &inputs,
            supervision: Supervision::Classes(Loss::CrossEntropy, &labels),
            input_gradients: None,
        };
        let mut step = block_on(network.training_step(buffers, rows, &options)).unwrap();
        let forward = block_on(network.forward(&inputs, &outputs, rows)).unwrap();
        frame(&gpu, |encoder| (0..3).for_each(|_| step.record(encoder)));
        step.set_rows(9).unwrap();
        step.set_learning_rate(0.02).unwrap();
        frame(&gpu, |encoder| [&step, &forward].iter().for_each(|it| it.record(encoder)));
        assert_close(&[block_on(step.loss()).unwrap() as f32], &[last.loss as f32], 1e-4, "loss");
        assert_close(
            &read(&gpu, &outputs),
            trainer.predict(&inputs_of(&data)).unwrap().values(),
            1e-4,
            "outputs",
        );
        assert_each_tensor_close(
            block_on(network.read()).unwrap().parameters(),
            trainer.mlp().unwrap().parameters(),
            1e-4,
            "weights",
        );
    }
}

#[test]
fn a_supplied_gradient_trains_and_reaches_the_inputs() {
    let (mlp, rows) = (encoded_mlp(), 21);
    let data = smooth_rows(&mlp, Loss::Mse, rows, 0);
    let (inputs, Targets::Values(targets)) = (inputs_of(&data), data.targets()) else {
        unreachable!()
    };
    let options =
        FitOptions { optimizer: Optimizer::SGD, learning_rate: 0.1, ..Default::default() };
    let mut trainer = Trainer::new(&Device::reference(), mlp.clone(), Loss::Mse).unwrap();
    let outputs = trainer.predict(&inputs).unwrap();
    let by_output: Vec<f32> = outputs
        .values()
        .iter()
        .zip(targets.values())
        .map(|(output, target)| (output - target) / rows as f32)
        .collect();
    let derivative = |at: usize| {
        let [(high, above), (low, below)] = [1e-4, -1e-4].map(|step| {
            let mut moved = inputs.clone();
            moved.values_mut()[at] += step;
            (
                f64::from(moved.values()[at]),
                trainer.evaluate(&Dataset::new(moved, targets.clone()).unwrap()).unwrap().loss,
            )
        });
        ((above - below) / (high - low)) as f32
    };
    let by_input: Vec<f32> = (0..3 * rows).map(derivative).collect();
    trainer.step(&data, &options).unwrap();

    for gpu in every_kernel() {
        let (inputs, supplied, found) = (
            buffer(&gpu, inputs.values()),
            buffer(&gpu, &by_output),
            buffer(&gpu, &vec![0f32; 3 * rows]),
        );
        let mut network = block_on(GpuMlp::new(&gpu, &mlp)).unwrap();
        let buffers = TrainingBuffers {
            inputs: &inputs,
            supervision: Supervision::Gradients(&supplied),
            input_gradients: Some(&found),
        };
        let step = block_on(network.training_step(buffers, rows, &options)).unwrap();
        frame(&gpu, |encoder| step.record_without_update(encoder));
        assert_close(&read(&gpu, &found), &by_input, 1e-4, "input gradients");
        assert_eq!(block_on(network.read()).unwrap(), mlp);
        frame(&gpu, |encoder| step.record(encoder));
        assert_each_tensor_close(
            block_on(network.read()).unwrap().parameters(),
            trainer.mlp().unwrap().parameters(),
            1e-5,
            "weights",
        );
    }
}

#[test]
fn a_recording_covers_more_rows_than_one_slice_holds() {
    let (gpu, rows) = (limited_gpu(), 3840 * 2160);
    let mlp = random_mlp(network(&[1, 4, 1], Relu), 1);
    let values = Matrix::from_fn(rows, 1, |row, _| row as f32 / 4e6 - 1.0);
    let (inputs, outputs) = (buffer(&gpu, values.values()), buffer(&gpu, &vec![0f32; rows]));
    let forward =
        block_on(async { GpuMlp::new(&gpu, &mlp).await?.forward(&inputs, &outputs, rows).await })
            .unwrap();
    frame(&gpu, |encoder| forward.record(encoder));
    let (actual, expected) = (
        read(&gpu, &outputs),
        Predictor::new(&Device::cpu().unwrap(), &mlp).unwrap().predict(&values).unwrap(),
    );
    assert_close(&actual, expected.values(), 1e-5, "all rows");
    assert_close(&actual[rows - 9..], &expected.values()[rows - 9..], 1e-5, "last rows");
}

#[test]
fn frames_create_nothing_and_the_callers_handler_stays() {
    let (gpu, errors) = (plain_gpu(), Arc::new(AtomicUsize::new(0)));
    let counter = errors.clone();
    gpu.device()
        .on_uncaptured_error(Arc::new(move |_| _ = counter.fetch_add(1, Ordering::Relaxed)));
    let (inputs, outputs) = (buffer(&gpu, &[0f32; 30]), buffer(&gpu, &[0f32; 20]));
    let mut network = block_on(GpuMlp::new(&gpu, &encoded_mlp())).unwrap();
    assert_says(
        &message(block_on(network.forward(&inputs, &outputs, 11))),
        &["132 bytes", "has 120"],
    );
    assert_says(
        &message(block_on(network.forward(&inputs, &inputs, 5))),
        &["cannot be an input too"],
    );
    let forward = block_on(network.forward(&inputs, &outputs, 10)).unwrap();
    let objects = || {
        let counters = gpu.device().get_internal_counters().hal;
        [counters.buffers.read(), counters.bind_groups.read(), counters.compute_pipelines.read()]
    };
    let (before, mut encoder) =
        (objects(), gpu.device().create_command_encoder(&Default::default()));
    (0..10).for_each(|_| forward.record(&mut encoder));
    assert!(before[1] > 0 && objects() == before);

    assert_eq!(errors.load(Ordering::Relaxed), 0);
    gpu.queue().write_buffer(&inputs, 1 << 20, &[0; 4]);
    assert_eq!(errors.load(Ordering::Relaxed), 1);
}

#[test]
fn exported_wgsl_gives_the_networks_outputs() {
    let start = Architecture::new(3).frequency_encoding(2);
    let mlp = random_mlp(
        Activation::ALL
            .iter()
            .fold(start, |network, &activation| network.layer(6, activation))
            .layer(5, Identity),
        0,
    );
    let values = inputs_of(&smooth_rows(&mlp, Loss::Mse, 16, 0));
    let caller = "
        @group(0) @binding(0) var<storage> rows: array<array<f32, 3>>;
        @group(0) @binding(1) var<storage, read_write> answers: array<array<f32, 5>>;
        @compute @workgroup_size(16) fn main(@builtin(local_invocation_index) row: u32) { answers[row] = mlp(rows[row]); }";
    let (gpu, source) =
        (limited_gpu(), Model::new(mlp.clone(), Loss::Mse).to_wgsl().unwrap() + caller);
    let buffers = [buffer(&gpu, values.values()), buffer(&gpu, &[0f32; 80])];
    run_shader(&gpu, &source, "main", &[(0, &buffers[0]), (1, &buffers[1])], [1, 1]);
    let expected = Predictor::new(&Device::reference(), &mlp).unwrap().predict(&values).unwrap();
    assert_close(&read(&gpu, &buffers[1]), expected.values(), 1e-5, "exported");
}

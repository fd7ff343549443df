//! Limits, failures and costs of the devices.

use wgpu_mlp::Activation::*;
use wgpu_mlp::gpu::{Gpu, GpuMlp, Supervision, TrainingBuffers};
use wgpu_mlp::*;

use crate::common::*;

/// The names of the dispatches of one training step.
pub fn dispatches(
    gpu: &Gpu,
    architecture: &Architecture,
    rows: usize,
    options: &FitOptions,
) -> Vec<String> {
    recording(gpu, architecture, rows, options).dispatches().map(String::from).collect()
}

fn recording(
    gpu: &Gpu,
    architecture: &Architecture,
    rows: usize,
    options: &FitOptions,
) -> gpu::Recording {
    let size = 4 * (rows * architecture.inputs().max(architecture.outputs())) as u64;
    let descriptor = wgpu::BufferDescriptor {
        label: None,
        size,
        usage: wgpu::BufferUsages::STORAGE,
        mapped_at_creation: false,
    };
    let buffer = gpu.device().create_buffer(&descriptor);
    let buffers = TrainingBuffers {
        inputs: &buffer,
        supervision: Supervision::Classes(Loss::CrossEntropy, &buffer),
        input_gradients: None,
    };
    pollster::block_on(async {
        let mut network =
            GpuMlp::new(gpu, &Mlp::zeros(architecture.clone()).unwrap()).await.unwrap();
        network.training_step(buffers, rows, options).await.unwrap()
    })
}

/// `scripts/test` runs this one first, to find out whether to install an adapter.
#[test]
fn this_machine_has_an_adapter() {
    assert_eq!(pollster::block_on(Gpu::best()).err().map(|error| error.to_string()), None);
}

#[test]
fn last_partial_batch_weighs_each_row_equally() {
    let mlp = random_mlp(network(&[5, 9, 3], Tanh), 0);
    let data = smooth_rows(&mlp, Loss::CrossEntropy, 33, 0);
    for (name, device) in all_devices() {
        let mut trainer = Trainer::new(&device, mlp.clone(), Loss::CrossEntropy).unwrap();
        let expected = trainer.evaluate(&data).unwrap();
        for batch in [1, 32, 33] {
            let history = trainer
                .fit(
                    &data,
                    &FitOptions { batch, epochs: 1, learning_rate: 0.0, ..Default::default() },
                )
                .unwrap();
            let score = history.epochs[0].training;
            assert!(
                (score.loss / expected.loss - 1.0).abs() < 1e-6
                    && score.accuracy == expected.accuracy,
                "{name}, batch {batch}"
            );
        }
    }
}

#[test]
fn a_4k_picture_of_rows_runs_under_default_limits() {
    let (rows, mlp) = (3840 * 2160, random_mlp(network(&[2, 4, 1], Relu), 1));
    let inputs = Matrix::from_fn(rows, 2, |row, column| {
        [row % 3840, row / 3840][column] as f32 / 2000.0 - 0.5
    });
    let expected = Predictor::new(&Device::cpu().unwrap(), &mlp).unwrap().predict(&inputs).unwrap();
    let actual = Predictor::new(&limited_gpu().into(), &mlp).unwrap().predict(&inputs).unwrap();
    assert_close(actual.values(), expected.values(), 1e-5, "all rows");
    assert_close(&actual.values()[rows - 9..], &expected.values()[rows - 9..], 1e-5, "last rows");
}

/// A device whose bindings hold this many bytes, and whose grids hold this many workgroups a dimension.
pub fn tiny_gpu(bytes: u64, workgroups: u32) -> Gpu {
    let required_limits = wgpu::Limits {
        max_storage_buffer_binding_size: bytes,
        max_compute_workgroups_per_dimension: workgroups,
        ..Default::default()
    };
    let adapter = &pollster::block_on(Gpu::adapters())[0];
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
    Gpu::from_device(&device, &queue)
}

#[test]
fn data_larger_than_a_binding_trains_with_the_same_shuffle() {
    let mlp = random_mlp(network(&[20, 12, 3], Tanh), 0);
    let data = data::noise(mlp.architecture(), Loss::Mse, 3000, 0).unwrap();
    let train = |device: Device, batch| {
        let mut trainer = Trainer::new(&device, mlp.clone(), Loss::Mse).unwrap();
        trainer
            .fit(
                &data,
                &FitOptions {
                    epochs: 2,
                    batch,
                    optimizer: Optimizer::SGD,
                    learning_rate: 0.1,
                    ..Default::default()
                },
            )
            .unwrap();
        trainer.mlp().unwrap()
    };
    let tiny = tiny_gpu(1 << 16, 16);
    // The larger batch does not fit a binding either.
    for batch in [70, 1100] {
        let expected = train(Device::reference(), batch);
        for gpu in [tiny.clone(), layered(tiny.clone()), as_hardware(tiny.clone())] {
            assert_each_tensor_close(
                train(gpu.into(), batch).parameters(),
                expected.parameters(),
                1e-5,
                "streamed",
            );
        }
    }
}

#[test]
fn every_kernel_is_right_on_a_grid_of_two_dimensions() {
    let (tiny, rows) = (tiny_gpu(1 << 20, 9), 44);
    let mlp = random_mlp(network(&[37, 70, 45, 41], Tanh), 0);
    let data = smooth_rows(&mlp, Loss::CrossEntropy, rows, 0);
    let options = FitOptions {
        batch: rows,
        clip: Some(0.1),
        optimizer: Optimizer::SGD,
        learning_rate: 1.0,
        ..Default::default()
    };
    let stepped = |device: Device| {
        let mut trainer = Trainer::new(&device, mlp.clone(), Loss::CrossEntropy).unwrap();
        trainer.step(&data, &options).unwrap();
        trainer.mlp().unwrap()
    };
    let expected = stepped(Device::reference());
    let small = |stage| vec![gpu::Tile::new((1, 1), (2, 4), stage)];
    for (stage, fused) in
        [(0, Vec::new()), (2, Vec::new()), (2, vec![gpu::Tile::new((1, 1), (1, 8), 0)])]
    {
        let tuning = gpu::Tuning {
            layered: small(stage),
            gradient: small(stage),
            fused,
            invocations: 64,
            ..hardware()
        };
        let gpu = tiny.clone().with_tuning(tuning);
        let plan = recording(&gpu, mlp.architecture(), rows, &options).to_string();
        for line in
            plan.lines().filter(|line| !line.starts_with("clip") && !line.starts_with("loss"))
        {
            let count: u32 =
                line.split(": ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
            assert!(count > 9 || line.starts_with("gather"), "{line} needs no second dimension");
        }
        assert_each_tensor_close(
            stepped(gpu.into()).parameters(),
            expected.parameters(),
            1e-5,
            &plan,
        );
    }
}

#[test]
fn a_device_without_f16_is_told_which_feature_to_ask_for() {
    let refusal = message(pollster::block_on(limited_gpu().with_precision(Precision::F16)));
    assert_says(&refusal, &["no f16", "SHADER_F16"]);
}

#[test]
fn a_network_too_large_is_refused_with_its_sizes() {
    let mlp = Mlp::zeros(network(&[6000, 6000], Identity)).unwrap();
    assert_says(
        &message(Predictor::new(&limited_gpu().into(), &mlp)),
        &["36006000 parameters", "138 MiB", "128 MiB"],
    );
    assert_says(
        &message(Mlp::zeros(network(&[100_000, 100_000], Identity))),
        &["10000100000 parameters", "limit"],
    );
    assert_says(&message(Mlp::zeros(network(&[3, 0, 1], Relu))), &["width of 0"]);
}

#[test]
fn bad_data_is_the_same_error_on_every_backend() {
    let mlp = random_mlp(network(&[2, 3], Identity), 0);
    let labelled = Dataset::new(Matrix::zeros(3, 2), vec![0, 3, 1]).unwrap();
    let wide = Dataset::new(Matrix::zeros(1, 5), vec![0]).unwrap();
    for (_, device) in all_devices() {
        let mut trainer = Trainer::new(&device, mlp.clone(), Loss::CrossEntropy).unwrap();
        assert_says(
            &message(trainer.fit(&labelled, &FitOptions::default())),
            &["label 3 in row 2", "3 classes"],
        );
        assert_says(&message(trainer.evaluate(&wide)), &["5 columns", "2 inputs"]);
        assert_says(
            &message(trainer.predict(&Matrix::from([[0.0, f32::NAN]]))),
            &["NaN in row 1, column 2"],
        );
        assert_eq!(trainer.predict(&Matrix::zeros(0, 2)).unwrap().rows(), 0);
    }
    assert_says(
        &message(Dataset::new(Matrix::from([[0.0], [f32::INFINITY]]), vec![0, 0])),
        &["inf in row 2"],
    );
}

#[test]
fn a_lost_device_gives_errors_and_never_numbers() {
    let gpu = plain_gpu();
    let mlp = random_mlp(network(&[2, 8, 3], Relu), 0);
    let data = data::spirals(90, 3, 0).unwrap();
    let mut trainer = Trainer::new(&gpu.clone().into(), mlp.clone(), Loss::CrossEntropy).unwrap();
    trainer.predict(&inputs_of(&data)).unwrap();
    let outcome = trainer.fit_with(&data, None, &FitOptions::default(), |_| {
        gpu.device().destroy();
        std::ops::ControlFlow::Continue(())
    });
    for text in [
        message(outcome),
        message(trainer.predict(&inputs_of(&data))),
        message(trainer.evaluate(&data)),
        message(trainer.mlp()),
        message(Predictor::new(&gpu.into(), &mlp)),
    ] {
        assert_says(&text, &["GPU was lost"]);
    }
}

#[test]
fn a_new_row_count_builds_no_pipeline() {
    let gpu = plain_gpu();
    let mlp = random_mlp(network(&[3, 140, 2], Relu), 0);
    let mut trainer = Trainer::new(&gpu.clone().into(), mlp.clone(), Loss::Mse).unwrap();
    let counts = [64, 1, 7, 300, 5000].map(|rows| {
        let data = data::noise(mlp.architecture(), Loss::Mse, rows, 0).unwrap();
        trainer.predict(&inputs_of(&data)).unwrap();
        trainer.evaluate(&data).unwrap();
        trainer.step(&data, &FitOptions::default()).unwrap();
        gpu.pipeline_count()
    });
    assert!(counts[0] > 0 && counts == [counts[0]; 5], "{counts:?}");
}

#[test]
fn an_unknown_adapter_name_lists_those_there_are() {
    assert_says(
        &message(pollster::block_on(Gpu::named("no such card"))),
        &["no such card", &gpu().device().adapter_info().name],
    );
}

#[test]
fn futures_can_move_between_threads() {
    fn on_another_thread<T: Send>(future: impl Future<Output = T> + Send) -> T {
        std::thread::scope(|scope| scope.spawn(|| pollster::block_on(future)).join().unwrap())
    }
    let (device, data) = (Device::from(limited_gpu()), data::spirals(30, 3, 0).unwrap());
    let mlp = random_mlp(network(&[2, 8, 3], Relu), 0);
    let mut trainer =
        on_another_thread(Trainer::new_async(&device, mlp, Loss::CrossEntropy)).unwrap();
    assert_eq!(
        on_another_thread(trainer.fit_async(&data, &FitOptions::default())).unwrap().epochs.len(),
        10
    );
}

//! What a renderer needs: rows that the device counts, bad samples, optimizers and live weights.

use pollster::block_on;
use wgpu_mlp::Activation::*;
use wgpu_mlp::gpu::*;
use wgpu_mlp::*;

use crate::agreement::half_devices;
use crate::common::*;
use crate::embedding::{buffer, every_kernel, frame, read};
use crate::fused_cooperative::open_fused_gpu;
use crate::grid::each_kind;

/// A network with a batch in buffers.
struct Scene {
    gpu: Gpu,
    network: GpuMlp,
    inputs: wgpu::Buffer,
    targets: wgpu::Buffer,
    rows: usize,
}

impl Scene {
    fn new(gpu: &Gpu, mlp: &Mlp, data: &Dataset) -> Self {
        let Targets::Values(targets) = data.targets() else { unreachable!() };
        let (inputs, targets) =
            (buffer(gpu, inputs_of(data).values()), buffer(gpu, targets.values()));
        Self {
            gpu: gpu.clone(),
            network: block_on(GpuMlp::new(gpu, mlp)).unwrap(),
            inputs,
            targets,
            rows: data.rows(),
        }
    }

    fn step_on(&mut self, rows: FrameRows<'_>, loss: Loss, options: &FitOptions) -> Recording {
        let supervision = Supervision::Values(loss, &self.targets);
        let buffers = TrainingBuffers { inputs: &self.inputs, supervision, input_gradients: None };
        block_on(self.network.training_step(buffers, rows, options)).unwrap()
    }

    fn step(&mut self, options: &FitOptions) -> Recording {
        self.step_on(self.rows.into(), Loss::Mse, options)
    }

    fn run(&self, recording: &Recording, times: usize) -> Mlp {
        frame(&self.gpu, |encoder| (0..times).for_each(|_| recording.record(encoder)));
        block_on(self.network.read()).unwrap()
    }

    fn write<T: bytemuck::Pod>(&self, buffer: &wgpu::Buffer, at: usize, value: T) {
        self.gpu.queue().write_buffer(buffer, 4 * at as u64, bytemuck::bytes_of(&value));
    }
}

fn problem(rows: usize) -> (Mlp, Dataset) {
    let [_, mlp, ..] = each_kind();
    (mlp.clone(), data::noise(mlp.architecture(), Loss::Mse, rows, 0).unwrap())
}

fn half_gpus() -> Vec<Gpu> {
    half_devices().iter().map(|(_, device)| device.as_gpu().unwrap().clone()).collect()
}

const SGD: fn() -> FitOptions =
    || FitOptions { optimizer: Optimizer::SGD, learning_rate: 0.1, ..Default::default() };

#[test]
fn a_count_and_weights_on_the_device_choose_the_rows() {
    // Two micro-batches, of which the second is live in part, and then not at all.
    let (mlp, data) = problem(66_000);
    let weights: Vec<f32> = (0..data.rows()).map(|row| (row % 3) as f32).collect();
    for (gpu, counts) in every_kernel().into_iter().zip([&[65_700, 7][..], &[301], &[301], &[301]])
    {
        let mut scene = Scene::new(&gpu, &mlp, &data);
        let (count, on_device) = (buffer(&gpu, &[0u32]), buffer(&gpu, &weights));
        let outputs = buffer(&gpu, &vec![9f32; 2 * data.rows()]);
        let live = FrameRows::new(data.rows()).counted_by(&count);
        let step = scene.step_on(live.weighted_by(&on_device), Loss::Mse, &SGD());
        let forward = block_on(scene.network.forward(&scene.inputs, &outputs, live)).unwrap();
        scene.write(&scene.inputs, 4 * 65_999, f32::NAN);
        assert_eq!(scene.run(&step, 1), mlp, "no rows, no step");

        let mut trainer = Trainer::new(&Device::cpu().unwrap(), mlp.clone(), Loss::Mse).unwrap();
        for &rows in counts {
            let batch = data.select(0..rows).unwrap().with_weights(&weights[..rows]).unwrap();
            let loss = trainer.step(&batch, &SGD()).unwrap().loss;
            scene.write(&count, 0, rows as u32);
            assert_each_tensor_close(
                scene.run(&step, 1).parameters(),
                trainer.mlp().unwrap().parameters(),
                1e-5,
                "weights",
            );
            assert_close(&[block_on(step.loss()).unwrap() as f32], &[loss as f32], 1e-4, "loss");
        }
        scene.write(&count, 0, 5u32);
        scene.run(&forward, 1);
        let expected = trainer.predict(&inputs_of(&data.select(0..5).unwrap())).unwrap();
        assert_close(
            &read(&gpu, &outputs)[..11],
            &[expected.values(), &[9.0]].concat(),
            1e-5,
            "outputs",
        );
        // A count past the end stands for all the rows.
        scene.write(&count, 0, u32::MAX);
        scene.run(&forward, 1);
        assert!(read(&gpu, &outputs)[2 * 65_999].is_nan());
    }
}

#[test]
fn recordings_and_averages_use_the_fused_cooperative_kernel() {
    let Some(gpu) = open_fused_gpu() else { return };
    let (mlp, data) = problem(200);
    let mut scene = Scene::new(&gpu, &mlp, &data);
    let weights = Vec::from_iter((0..200).map(|row| (row % 3) as f32));
    let (count, row_weights) = (buffer(&gpu, &[130u32]), buffer(&gpu, &weights));
    let rows = FrameRows::new(200).counted_by(&count);
    let step = scene.step_on(rows.weighted_by(&row_weights), Loss::Mse, &SGD());
    let mut average = block_on(scene.network.moving_average(0.0)).unwrap();
    let outputs = buffer(&gpu, &[0f32; 2 * 200]);
    let forward = block_on(average.network.forward(&scene.inputs, &outputs, rows)).unwrap();
    assert!(step.dispatches().any(|name| name == "fused cooperative"));
    assert!(forward.dispatches().eq(["look up", "fused cooperative"]));
    frame(&gpu, |encoder| {
        (0..5).for_each(|_| step.record(encoder));
        average.record(encoder);
        forward.record(encoder);
    });

    let batch = data.select(0..130).unwrap().with_weights(&weights[..130]).unwrap();
    let mut trainer = Trainer::new(&Device::reference(), mlp, Loss::Mse).unwrap();
    let losses = [(); 5].map(|()| trainer.step(&batch, &SGD()).unwrap().loss as f32);
    assert_close(&[block_on(step.loss()).unwrap() as f32], &losses[4..], 1e-2, "loss");
    let expected = trainer.predict(&inputs_of(&batch)).unwrap();
    assert_close(&read(&gpu, &outputs)[..2 * 130], expected.values(), 1e-2, "outputs");
}

#[test]
fn a_sample_that_is_not_finite_skips_its_step_and_is_counted() {
    let (mlp, data) = problem(50);
    for gpu in [limited_gpu(), layered(as_hardware(limited_gpu()))]
        .into_iter()
        .chain(half_gpus().into_iter().take(1))
        .chain(open_fused_gpu())
    {
        for (loss, clip) in [(Loss::Huber, None), (Loss::Mse, Some(1.0))] {
            let options = FitOptions { clip, ..Default::default() };
            let (mut clean, mut scene) =
                (Scene::new(&gpu, &mlp, &data), Scene::new(&gpu, &mlp, &data));
            let step = scene.step_on(50.into(), loss, &options);
            // A coordinate, an input beside the grid, and a target.
            for (buffer, at) in [(&scene.inputs, 8), (&scene.inputs, 11), (&scene.targets, 5)] {
                let good = read(&gpu, buffer)[at];
                for bad in [f32::NAN, f32::NEG_INFINITY] {
                    scene.write(buffer, at, bad);
                    assert_eq!(scene.run(&step, 10), mlp, "{gpu}, {loss}: {bad} at {at}");
                }
                frame(&gpu, |encoder| step.record_without_update(encoder));
                scene.write(buffer, at, good);
            }
            let unharmed = clean.step_on(50.into(), loss, &options);
            assert_eq!(scene.run(&step, 2), clean.run(&unharmed, 2), "{gpu}, {loss}");
            let report = block_on(step.report()).unwrap();
            assert_eq!((report.steps, report.skipped), (62, 60));
        }
    }
}

#[test]
fn input_gradients_are_those_of_f32_at_any_size_whatever_training_has_done() {
    let mlp = random_mlp(network(&[3, 16, 1], Tanh), 0);
    let data = data::noise(mlp.architecture(), Loss::Mse, 64, 0).unwrap();
    let sizes = Matrix::from_fn(64, 1, |row, _| [1e-9, 1.0, 100.0, 1e9][row % 4]);
    for gpu in every_kernel().into_iter().chain(half_gpus().into_iter().take(1)) {
        let mut scene = Scene::new(&gpu, &mlp, &data);
        let step = scene.step(&FitOptions::default());
        let trained = scene.run(&step, if gpu.to_string().contains("f16") { 1100 } else { 1 });
        let ones =
            Dataset::from_gradients(inputs_of(&data), Matrix::from_fn(64, 1, |_, _| 1.0)).unwrap();
        let expected = Trainer::new(&Device::reference(), trained, Loss::Mse)
            .unwrap()
            .input_gradients(&ones)
            .unwrap();

        let (by_output, found) = (buffer(&gpu, sizes.values()), buffer(&gpu, &[0f32; 192]));
        let supervision = Supervision::Gradients(&by_output);
        let buffers =
            TrainingBuffers { inputs: &scene.inputs, supervision, input_gradients: Some(&found) };
        let passes = [
            (block_on(scene.network.input_gradients(&scene.inputs, None, &found, 64)), false),
            (
                block_on(scene.network.input_gradients(
                    &scene.inputs,
                    Some(&by_output),
                    &found,
                    64,
                )),
                true,
            ),
            (block_on(scene.network.training_step(buffers, 64, &FitOptions::default())), true),
        ];
        for (index, (pass, is_sized)) in passes.into_iter().enumerate() {
            let pass = pass.unwrap();
            assert_eq!(pass.dispatches().any(|name| name == "weight gradients"), index == 2);
            scene.run(&pass, 1);
            let size = |at: usize| if is_sized { sizes.values()[at / 3] } else { 1.0 };
            let unsized_: Vec<f32> =
                read(&gpu, &found).iter().enumerate().map(|(at, it)| it / size(at)).collect();
            assert_close(&unsized_, expected.values(), 1e-4, &format!("{gpu}, pass {index}"));
        }
    }
}

#[test]
fn the_loss_is_that_of_what_ran_and_comes_without_a_wait() {
    let (mlp, data) = problem(50);
    let mut scene = Scene::new(&gpu(), &mlp, &data);
    let mut step = scene.step(&SGD());
    scene.run(&step, 1);
    let expected =
        Trainer::new(&Device::reference(), mlp, Loss::Mse).unwrap().evaluate(&data).unwrap();
    step.set_rows(3).unwrap();
    let loss = block_on(step.loss()).unwrap();
    assert_close(&[loss as f32], &[expected.loss as f32], 1e-5, "loss");
    for steps in [1, 2] {
        let before = step.poll_report();
        assert_eq!(before.is_some(), steps > 1);
        // The first report after a step may have been asked for before it.
        for _ in 0..2 {
            scene.run(&step, 0);
            step.poll_report();
        }
        assert_eq!(step.poll_report(), Some(block_on(step.report()).unwrap()));
        assert_eq!(step.poll_report().unwrap().steps, steps);
        scene.run(&step, 1);
    }
}

#[test]
fn only_equal_optimizers_share_running_averages() {
    let (mlp, data) = problem(50);
    let (adam, heavy) = (
        FitOptions::default(),
        FitOptions { optimizer: Optimizer { momentum: 0.9, ..Optimizer::SGD }, ..SGD() },
    );
    let mut scene = Scene::new(&gpu(), &mlp, &data);
    let (first, second, other) = (scene.step(&adam), scene.step(&adam), scene.step(&heavy));
    scene.run(&first, 1);
    let middle = scene.run(&second, 1);
    let mut alone = Scene::new(&gpu(), &mlp, &data);
    let step = alone.step(&adam);
    assert_eq!(alone.run(&step, 2), middle);

    let mut alone = Scene::new(&gpu(), &middle, &data);
    let step = alone.step(&heavy);
    assert_eq!(alone.run(&step, 2), scene.run(&other, 2));
}

#[test]
fn weights_are_set_and_an_optimizer_is_saved_and_restored() {
    let (mlp, data) = problem(50);
    let mut scene = Scene::new(&gpu(), &mlp, &data);
    let step = scene.step(&FitOptions::default());
    let early = scene.run(&step, 3);
    let bytes = Model::new(early.clone(), Loss::Mse)
        .checkpoint_to_bytes(&block_on(step.checkpoint()).unwrap())
        .unwrap();
    let late = scene.run(&step, 2);
    block_on(scene.network.set_mlp(&mlp)).unwrap();
    assert_eq!(scene.run(&step, 3), early);

    let (mut again, checkpoint) =
        (Scene::new(&gpu(), &mlp, &data), Checkpoint::from_bytes(&bytes).unwrap());
    let mut step = again.step(&FitOptions::default());
    block_on(step.restore(&checkpoint)).unwrap();
    assert_eq!(again.run(&step, 2), late);
    assert_says(&message(block_on(again.step(&SGD()).restore(&checkpoint))), &["optimizer"]);
}

#[test]
fn a_moving_average_follows_the_weights() {
    let (mlp, data) = problem(50);
    for gpu in [limited_gpu()].into_iter().chain(half_gpus().into_iter().take(1)) {
        let mut scene = Scene::new(&gpu, &mlp, &data);
        let (step, mut average) =
            (scene.step(&SGD()), block_on(scene.network.moving_average(0.75)).unwrap());
        let mut expected = mlp.clone();
        for _ in 0..3 {
            let latest = scene.run(&step, 1);
            frame(&gpu, |encoder| average.record(encoder));
            let pairs =
                expected.parameters_mut().values_mut().iter_mut().zip(latest.parameters().values());
            pairs.for_each(|(average, latest)| *average = 0.75 * *average + 0.25 * latest);
        }
        assert_each_tensor_close(
            block_on(average.network.read()).unwrap().parameters(),
            expected.parameters(),
            1e-6,
            "average",
        );
        let outputs = buffer(&gpu, &[0f32; 100]);
        scene.run(&block_on(average.network.forward(&scene.inputs, &outputs, 50)).unwrap(), 1);
        let expected = Predictor::new(&Device::reference(), &expected)
            .unwrap()
            .predict(&inputs_of(&data))
            .unwrap();
        assert_close(&read(&gpu, &outputs), expected.values(), 1e-2, "outputs");
    }
}

#[test]
fn live_and_exported_wgsl_share_a_shader_and_give_outputs_and_gradients() {
    let plain =
        random_mlp(Architecture::new(3).frequency_encoding(1).layer(6, Gelu).layer(2, Sigmoid), 0);
    for mlp in each_kind().into_iter().chain([plain]) {
        let (gpu, inputs) = (limited_gpu(), mlp.architecture().inputs());
        let data = data::noise(mlp.architecture(), Loss::Mse, 16, 0).unwrap();
        let mut scene = Scene::new(&gpu, &mlp, &data);
        let options = |prefix: &str, binding| WgslOptions {
            prefix: prefix.into(),
            gradient: true,
            binding: (0, binding),
        };
        let model = Model::new(mlp.clone(), Loss::Mse);
        let source = scene.network.to_wgsl(&options("live", 3)).unwrap()
            + &model.to_wgsl_with(&options("saved", 4)).unwrap()
            + &format!(
                "
            @group(0) @binding(0) var<storage> rows: array<array<f32, {inputs}>>;
            @group(0) @binding(1) var<storage, read_write> answers: array<array<f32, 2>>;
            @group(0) @binding(2) var<storage, read_write> gradients: array<array<f32, {inputs}>>;
            @compute @workgroup_size(16) fn main(@builtin(local_invocation_index) row: u32) {{
                answers[row] = live(rows[row]);
                answers[16 + row] = saved(rows[row]);
                gradients[row] = live_gradient(rows[row], array(1.0, -2.0));
                gradients[16 + row] = saved_gradient(rows[row], array(1.0, -2.0));
            }}"
            );
        let step = scene.step(&SGD());
        let trained = scene.run(&step, 3);
        let (answers, gradients) =
            (buffer(&gpu, &[0f32; 64]), buffer(&gpu, &vec![0f32; 32 * inputs]));
        let saved = model.wgsl_parameters().unwrap().map(|values| buffer(&gpu, &values));
        let mut buffers = vec![
            (0, &scene.inputs),
            (1, &answers),
            (2, &gradients),
            (3, scene.network.parameters()),
        ];
        buffers.extend(saved.iter().map(|buffer| (4, buffer)));
        run_shader(&gpu, &source, "main", &buffers, [1, 1]);

        let supplied =
            Dataset::from_gradients(inputs_of(&data), Matrix::from([[1.0, -2.0]; 16])).unwrap();
        let (answers, gradients) = (read(&gpu, &answers), read(&gpu, &gradients));
        for ((mlp, answers), gradients) in
            [trained, mlp].into_iter().zip(answers.chunks(32)).zip(gradients.chunks(16 * inputs))
        {
            let mut reference = Trainer::new(&Device::reference(), mlp, Loss::Mse).unwrap();
            assert_close(
                answers,
                reference.predict(&inputs_of(&data)).unwrap().values(),
                1e-4,
                "outputs",
            );
            assert_close(
                gradients,
                reference.input_gradients(&supplied).unwrap().values(),
                1e-4,
                "gradients",
            );
        }
        for prefix in ["", "a b", "x;\nfn y", "dot", "loop", "_a"] {
            assert_says(&message(model.to_wgsl_with(&options(prefix, 0))), &["prefix"]);
        }
    }
}

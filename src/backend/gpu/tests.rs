//! What happens when a driver miscompiles a kernel, or drops work. Most tests insert a faulty kernel
//! into a device's pipeline cache, under the source of the correct one.

use pollster::block_on;

use super::kernel::Kernel;
use super::plan::{Fragment, Pass, Plan, TargetKind};
use super::shader::{Matmul, Shader, Template};
use super::{CooperativeTile, Gpu, Precision, Tuning, cooperative};
use crate::network::Activation::*;
use crate::network::Work;
use crate::network::{Architecture, Dataset, FitOptions, Loss, Matrix, Mlp};
use crate::{Error, Trainer, data};

/// A new device whose first step is verified, as on hardware.
fn open_as_hardware() -> Gpu {
    let mut gpu = block_on(Gpu::best()).unwrap();
    gpu.info.device_type = wgpu::DeviceType::DiscreteGpu;
    gpu
}

/// Changes `original` to `replacement` in those of a pass's kernels that `is_selected` accepts.
fn inject_bug(
    gpu: &Gpu,
    network: &Architecture,
    pass: &Pass,
    is_selected: impl Fn(&Shader) -> bool,
    [original, replacement]: [&str; 2],
) {
    let plan = Plan::new(network, pass, &gpu.capabilities).unwrap();
    let shaders: Vec<_> = plan
        .dispatches
        .iter()
        .map(|dispatch| &dispatch.shader)
        .filter(|shader| is_selected(shader))
        .collect();
    assert!(!shaders.is_empty());
    for shader in shaders {
        let source = shader.render();
        assert!(source.contains(original), "{original}");
        let kernel =
            Kernel::compile(gpu.device(), &shader.into(), &source.replace(original, replacement));
        gpu.kernels.lock().unwrap().insert(source, kernel);
    }
}

fn create_pass(work: Work, options: &FitOptions) -> Pass {
    let settings = options.step_settings(Loss::Mse);
    Pass::for_dataset(settings, work, TargetKind::Values, false)
}

fn create_problem() -> (Mlp, Dataset) {
    let architecture = Architecture::new(9).layer(20, Relu).layer(3, Identity);
    let data = data::noise(&architecture, Loss::Mse, 50, 0).unwrap();
    (Mlp::random(architecture, 0).unwrap(), data)
}

#[test]
fn a_wrong_kernel_stops_the_first_step_and_names_the_adapter() {
    let (mlp, data) = create_problem();
    let options = FitOptions::default();
    for (template, change, reason) in [
        (Template::Fused, ["error * error", "1.1 * error * error"], "its loss is"),
        (Template::Fused, ["> vec4f());", "> vec4f(0.2));"], "layer 1's weights"),
        (Template::Direct, ["+ b_0[3]", ""], "layer 1's bias"),
        (Template::Optimizer, ["first / corrections.x", "first"], "optimizer's update"),
    ] {
        let gpu = open_as_hardware().with_tuning(Tuning::software());
        let is_selected = |shader: &Shader| shader.template == template;
        inject_bug(
            &gpu,
            mlp.architecture(),
            &create_pass(Work::Train, &options),
            is_selected,
            change,
        );
        let mut trainer = Trainer::new(&gpu.clone().into(), mlp.clone(), Loss::Mse).unwrap();
        let error = trainer.fit(&data, &options).unwrap_err().to_string();
        for part in [&gpu.info.name, reason, "run on the CPU"] {
            assert!(error.contains(part), "{error}");
        }
        assert_eq!(trainer.mlp().unwrap(), mlp, "the wrong step is undone");
    }
}

#[test]
fn the_first_step_checks_a_lookup_too() {
    let architecture =
        Architecture::new(2).hash_grid(crate::HashGrid::new(2)).layer(9, Tanh).layer(3, Identity);
    let data = data::noise(&architecture, Loss::Mse, 50, 0).unwrap();
    let (mlp, options) = (Mlp::random(architecture, 0).unwrap(), FitOptions::default());
    let fit =
        |gpu: Gpu| Trainer::new(&gpu.into(), mlp.clone(), Loss::Mse).unwrap().fit(&data, &options);
    for gpu in list_precisions(open_as_hardware()) {
        fit(gpu).unwrap();
    }
    for (change, reason) in [
        (["round(amount)", "0.9 * amount"], "entries that it looks up"),
        (["network.lookup_rate", "0.5"], "optimizer's update"),
    ] {
        let gpu = open_as_hardware();
        inject_bug(
            &gpu,
            mlp.architecture(),
            &create_pass(Work::Train, &options),
            |shader| shader.render().contains(change[0]),
            change,
        );
        let error = fit(gpu).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

/// The device in each precision that it has.
fn list_precisions(gpu: Gpu) -> Vec<Gpu> {
    let half = block_on(gpu.clone().with_precision(Precision::F16));
    if let Err(error) = &half {
        assert!(std::env::var_os("MLP_EXPECT_F16").is_none(), "{error}");
        eprintln!("NOT RUN: {error}");
    }
    [gpu].into_iter().chain(half).collect()
}

#[test]
fn rounding_raises_no_false_alarm() {
    use rand::{RngExt, SeedableRng};
    let small = vec![super::Tile::new((1, 1), (8, 1), 0)];
    let tuning = Tuning {
        layered: small.clone(),
        gradient: small,
        fused: Vec::new(),
        cooperative: false,
        ..Tuning::software()
    };
    let cases: u64 = std::env::var("MLP_CASES").map_or(60, |count| count.parse().unwrap());
    for gpu in list_precisions(open_as_hardware().with_tuning(tuning)) {
        for seed in 0..cases {
            // Few kinds of network, so that pipelines are shared; but tiny ones, single rows, large
            // and small values, and networks that have already converged, where rounding matters most.
            let mut random = rand::rngs::ChaCha8Rng::seed_from_u64(seed);
            let activation = [Relu, Relu, Sigmoid, Sine][seed as usize % 4];
            let loss = [Loss::CrossEntropy, Loss::Mse, Loss::L1][seed as usize % 3];
            let widths = [(); 3].map(|()| 1 << random.random_range(0..8));
            let network = Architecture::new(5).hidden(&widths, activation).layer(3, Identity);
            let rows = [1, 2, 7, 100][random.random_range(0..4)];
            let drawn = data::noise(&network, loss, rows, seed).unwrap();
            let scale = [1e-4, 1.0, 1.0, 30.0][random.random_range(0..4)];
            let inputs = Matrix::from_fn(rows, 5, |row, column| scale * drawn.input(row)[column]);
            let data = Dataset::new(inputs, drawn.targets()).unwrap();
            let mut cpu = Trainer::new(
                &crate::Device::cpu_with_threads(1).unwrap(),
                Mlp::random(network, seed).unwrap(),
                loss,
            )
            .unwrap();
            let options = FitOptions {
                epochs: 300,
                learning_rate: 0.01,
                schedule: crate::Schedule::Cosine,
                ..Default::default()
            };
            if random.random_bool(0.5) {
                cpu.fit(&data, &options).unwrap();
            }
            let mut trainer = Trainer::new(&gpu.clone().into(), cpu.mlp().unwrap(), loss).unwrap();
            let outcome = (0..3).try_for_each(|_| trainer.step(&data, &options).map(drop));
            assert!(outcome.is_ok(), "case {seed} on {gpu}: {outcome:?}");
        }
    }
}

#[test]
fn dropped_work_is_an_error_in_training_validation_and_prediction() {
    let (mlp, data) = create_problem();
    let options = FitOptions::default();
    let predicting = Pass::for_prediction(1 << 14, true);
    let evaluating = Pass { row_count: 1 << 14, ..create_pass(Work::Evaluate, &options) };
    type Job = fn(&mut Trainer, &Dataset) -> crate::Result<()>;
    let jobs: [(Pass, Job); 3] = [
        (create_pass(Work::Train, &options), |trainer, data| {
            trainer.fit(data, &FitOptions::default()).map(drop)
        }),
        (evaluating, |trainer, data| trainer.evaluate(data).map(drop)),
        (predicting, |trainer, _| trainer.predict(&Matrix::zeros(3, 9)).map(drop)),
    ];
    for (pass, job) in jobs {
        let gpu = block_on(Gpu::best()).unwrap();
        let counts = |shader: &Shader| {
            shader.template == Template::Completion || shader.matmul == Some(Matmul::Gradient)
        };
        inject_bug(
            &gpu,
            mlp.architecture(),
            &pass,
            counts,
            ["status[member].completion_count++;", ""],
        );
        let outcome = job(&mut Trainer::new(&gpu.into(), mlp.clone(), Loss::Mse).unwrap(), &data);
        assert!(matches!(outcome, Err(Error::DeviceLost(_))), "{outcome:?}");
    }
}

/// The device in f16 on cooperative matrices, whose trial it has passed.
fn open_cooperative(gpu: Gpu) -> Option<Gpu> {
    if gpu.reported_fragment.is_none() {
        assert!(std::env::var_os("MLP_EXPECT_COOPERATIVE").is_none(), "{gpu} offers none");
        eprintln!("NOT RUN on {gpu}: cooperative matrices");
        return None;
    }
    let gpu = block_on(gpu.with_precision(Precision::F16)).unwrap();
    assert!(gpu.capabilities.fragment.is_some(), "{gpu} fails the trial");
    Some(gpu)
}

#[test]
fn cooperative_kernels_work_with_smaller_subgroups_and_with_scalar_pointers() {
    let Some(gpu) = open_cooperative(block_on(Gpu::best()).unwrap()) else { return };
    let fragment = gpu.capabilities.fragment.unwrap();
    let overstated = Fragment { subgroup_size: 2 * fragment.subgroup_size, ..fragment };
    for fragment in [overstated, Fragment { scalar_pointers: true, ..fragment }] {
        assert!(block_on(cooperative::run_trial(&gpu, fragment)).unwrap(), "{fragment:?}");
    }
}

#[test]
fn cooperative_members_find_their_weights_through_scalar_pointers() {
    let Some(mut gpu) = open_cooperative(block_on(Gpu::best()).unwrap()) else { return };
    gpu.capabilities.fragment.iter_mut().for_each(|fragment| fragment.scalar_pointers = true);
    let mlps =
        [0, 1, 2].map(|seed| Mlp::random(create_problem().0.architecture().clone(), seed).unwrap());
    let inputs = Matrix::from_fn(40, 9, |row, column| ((3 * row + column) as f32).sin());
    let [actual, expected] = [gpu.into(), crate::Device::reference()].map(|device| {
        crate::Predictor::ensemble(&device, &mlps.each_ref()).unwrap().predict(&inputs).unwrap()
    });
    assert!(crate::network::relative_error(actual.values(), expected.values()) < 1e-2);
}

#[test]
fn the_cooperative_trial_covers_all_three_matmuls_and_the_fused_kernel() {
    let Some(gpu) = open_cooperative(block_on(Gpu::best()).unwrap()) else { return };
    let [input_count, widths @ ..] = cooperative::TRIAL_WIDTHS;
    let network = Architecture::new(input_count).hidden(&widths, Identity);
    let options = FitOptions { batch: cooperative::TRIAL_ROW_COUNT, ..Default::default() };
    let pass = create_pass(Work::Differentiate, &options);
    let [layered, fused] =
        cooperative::get_trial_tunings(&gpu).map(|tuning| gpu.clone().with_tuning(tuning));
    let matmuls = [Matmul::Forward, Matmul::Backward, Matmul::Gradient];
    let matmuls = matmuls.map(|matmul| (&layered, Some(matmul), ["(a_0, b_1,", "(a_0, b_0,"]));
    for (planned, matmul, change) in
        matmuls.into_iter().chain([(&fused, None, ["+ k * FRAGMENT_VEC4S", ""])])
    {
        let correct_kernels = gpu.kernels.lock().unwrap().clone();
        let is_selected = |shader: &Shader| shader.fragment.is_some() && shader.matmul == matmul;
        inject_bug(planned, &network, &pass, is_selected, change);
        assert!(
            !block_on(cooperative::run_trial(&gpu, gpu.capabilities.fragment.unwrap())).unwrap(),
            "{matmul:?}"
        );
        *gpu.kernels.lock().unwrap() = correct_kernels;
    }
}

#[test]
fn the_first_step_checks_the_fused_cooperative_kernel() {
    let Some(gpu) = open_cooperative(open_as_hardware()) else { return };
    // With ReLU and so few rows, the check must allow for many derivatives that rounding switches.
    let mlp = Mlp::random(Architecture::new(9).layer(20, Tanh).layer(3, Identity), 0).unwrap();
    let (data, options) = (create_problem().1, FitOptions::default());
    let fit =
        || Trainer::new(&gpu.clone().into(), mlp.clone(), Loss::Mse).unwrap().fit(&data, &options);
    fit().unwrap();
    let is_fused = |shader: &Shader| shader.template == Template::FusedCooperative;
    let pass = create_pass(Work::Train, &options);
    inject_bug(
        &gpu,
        mlp.architecture(),
        &pass,
        is_fused,
        ["sum += deltas;", "sum += 0.8 * deltas;"],
    );
    let error = fit().unwrap_err().to_string();
    assert!(error.contains("layer 1's bias"), "{error}");
}

#[test]
fn cooperative_tiles_match_the_reference() {
    let Some(gpu) = open_cooperative(block_on(Gpu::best()).unwrap()) else { return };
    let network = Architecture::new(21).layer(40, Relu).layer(5, Identity);
    let mlp = Mlp::random(network.clone(), 0).unwrap();
    let agreement = block_on(crate::bench::Agreement::new(&mlp, Loss::Mse)).unwrap();
    let mut fused_count = 0;
    // Lavapipe takes up to a minute to compile a matmul tile, so of those that only `mlp tune` tries,
    // and checks, it gets one that is not square.
    let tiles =
        [Tuning::hardware().cooperative_tiles, vec![CooperativeTile::new((32, 64), (2, 2), 64)]]
            .concat();
    let mut tunings = crate::tune::list_cooperative_tunings();
    tunings.retain(|tuning| !gpu.is_software() || tiles.contains(&tuning.cooperative_tiles[0]));
    for tuning in tunings {
        let gpu = gpu.clone().with_tuning(tuning);
        let settings = FitOptions::default().step_settings(Loss::Mse);
        let plan = gpu.describe_training_plan(&network, settings).unwrap();
        fused_count += usize::from(plan.contains("fused cooperative"));
        let error = block_on(agreement.error(&gpu.into(), 256)).unwrap();
        assert!(error < 5e-2, "{error} in {plan}");
    }
    assert!(fused_count >= 6);
}

#[test]
fn an_epoch_costs_one_wait_with_the_next_epoch_queued() {
    let gpu = block_on(Gpu::best()).unwrap();
    let ((mlp, data), device) = (create_problem(), gpu.clone().into());
    let (train, validation) = data.with_weights(&[0.5; 50]).unwrap().split(0.2, 0).unwrap();
    let member = |seed| crate::Member {
        mlp: mlp.clone(),
        train: train.clone(),
        validation: Some(validation.clone()),
        seed,
        learning_rate: 0.01,
    };
    let options = FitOptions { epochs: 12, batch: 16, dropout: vec![0.1], ..Default::default() };
    let mut run =
        crate::Run::together(&device, Loss::Mse, &[0, 1].map(member), &options, None).unwrap();
    let mut wait_counts = Vec::new();
    while let Some(event) = run.advance().unwrap() {
        if matches!(event, crate::Event::Epoch(_)) {
            wait_counts.push(gpu.wait_count.load(std::sync::atomic::Ordering::Relaxed));
        }
    }
    // The first epochs verify the kernels and measure the pace.
    assert!(
        wait_counts[3..].array_windows().all(|[before, after]| after - before == 1),
        "{wait_counts:?}"
    );
}

#[test]
fn tuning_rejects_a_candidate_that_disagrees_with_the_reference() {
    let gpu = block_on(Gpu::best()).unwrap().with_tuning(Tuning::software());
    let network = Architecture::new(9).layer(20, Relu).layer(3, Identity);
    assert_eq!(crate::tune::find_error_for(&gpu, &[9, 20, 3], 256), None);
    let differentiating = create_pass(Work::Differentiate, &FitOptions::default());
    let is_selected = |shader: &Shader| shader.template == Template::Direct;
    inject_bug(&gpu, &network, &differentiating, is_selected, ["+ b_0[3]", ""]);
    assert!(
        crate::tune::find_error_for(&gpu, &[9, 20, 3], 256).unwrap().contains("gradient is off")
    );
}

#[test]
fn the_f16_error_names_what_is_missing() {
    use super::precision::get_f16_hint;
    assert!(get_f16_hint(false, wgpu::Backend::Dx12).contains("dxcompiler.dll"));
    assert!(get_f16_hint(true, wgpu::Backend::Metal).contains("SHADER_F16"));
    assert_eq!(get_f16_hint(false, wgpu::Backend::Vulkan), "leave the precision at f32");
}

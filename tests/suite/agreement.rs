//! Every backend, path, tile and precision against the f64 reference.

use rand::RngExt;
use rand::seq::IndexedRandom;
use wgpu_mlp::Activation::*;
use wgpu_mlp::gpu::{Gpu, Tuning};
use wgpu_mlp::*;

use crate::common::*;

const TOLERANCE: f64 = 1e-4;

fn check(
    devices: &[(&str, Device)],
    architecture: Architecture,
    loss: Loss,
    rows: usize,
    tolerance: f64,
) {
    let mlp = random_mlp(architecture, rows as u64);
    let data = smooth_rows(&mlp, loss, rows, 1);
    assert_matches_reference(
        devices,
        &mlp,
        loss,
        &data,
        &FitOptions { batch: rows, ..Default::default() },
        tolerance,
    );
}

#[test]
fn random_architectures_match_the_reference() {
    let mut random = rng(0);
    for case in 0..10 {
        let mut architecture = Architecture::new(random.random_range(1..70));
        for _ in 0..case % 4 {
            architecture = architecture
                .layer(random.random_range(1..150), *Activation::ALL.choose(&mut random).unwrap());
        }
        let last = if case % 3 == 0 { Tanh } else { Identity };
        let architecture = architecture.layer(random.random_range(2..40), last);
        check(
            &fast_devices(),
            architecture,
            Loss::ALL[case % Loss::ALL.len()],
            random.random_range(1..200),
            TOLERANCE,
        );
    }
}

#[test]
fn batches_and_widths_need_not_be_multiples_of_the_tile() {
    for widths in [[1, 3, 65, 1], [65, 1, 1000, 3], [1000, 65, 3, 1000]] {
        for rows in [1, 127, 129, 257] {
            check(&fast_devices(), network(&widths, Tanh), Loss::Mse, rows, TOLERANCE);
        }
    }
    check(&fast_devices(), network(&[3, 65, 1000], Relu), Loss::CrossEntropy, 129, TOLERANCE);
}

#[test]
fn every_tile_in_the_table_matches_the_reference() {
    for table in [hardware(), Tuning::software()] {
        let on = |tuning: Tuning| Device::from(gpu().with_tuning(tuning));
        for index in 0..table.layered.len().max(table.gradient.len()) {
            let pick = |tiles: &[gpu::Tile]| vec![tiles[index % tiles.len()]];
            let tuning = Tuning {
                layered: pick(&table.layered),
                gradient: pick(&table.gradient),
                fused: Vec::new(),
                ..table.clone()
            };
            let name = format!("{tuning:?}");
            check(
                &[(&name, on(tuning))],
                network(&[37, 133, 70, 5], Relu),
                Loss::CrossEntropy,
                141,
                TOLERANCE,
            );
        }
        for &tile in &table.fused {
            let (name, device) =
                (tile.to_string(), on(Tuning { fused: vec![tile], ..table.clone() }));
            // The widest level that fits 16 KiB twice, after an input that does not.
            let width = (2048 / (4 * tile.row_blocks * tile.workgroup_rows)).min(128);
            for (widths, count) in
                [([121, width, width - 7, 5], 3..=3), ([700, 200, width, 30], 4..=9)]
            {
                let (gpu, architecture) = (device.as_gpu().unwrap(), network(&widths, Relu));
                let labels =
                    crate::devices::dispatches(gpu, &architecture, 141, &Default::default());
                assert!(count.contains(&labels.len()), "{name}: {labels:?}");
                check(&[(&name, device.clone())], architecture, Loss::CrossEntropy, 141, TOLERANCE);
            }
        }
    }
}

fn every_option() -> (Mlp, Dataset, FitOptions) {
    let architecture = Architecture::new(3)
        .frequency_encoding(3)
        .layer(37, Gelu)
        .layer(21, Relu)
        .layer(9, Identity)
        .layer(5, Identity);
    let mlp = random_mlp(architecture, 3);
    let weights: Vec<f32> = (0..75).map(|row| (row % 4) as f32).collect();
    let data = smooth_rows(&mlp, Loss::CrossEntropy, 75, 3).with_weights(&weights).unwrap();
    let options = FitOptions {
        dropout: vec![0.3, 0.2, 0.1],
        l2: 0.01,
        label_smoothing: 0.1,
        class_weights: vec![1.0, 2.0, 0.5, 3.0, 0.1],
        seed: 9,
        ..Default::default()
    };
    (mlp, data, options)
}

#[test]
fn dropout_smoothing_weights_and_encoding_match_the_reference() {
    let (mlp, data, options) = every_option();
    for loss in [Loss::CrossEntropy, Loss::BinaryCrossEntropy] {
        assert_matches_reference(&fast_devices(), &mlp, loss, &data, &options, TOLERANCE);
    }
}

#[test]
fn a_batch_cut_into_micro_batches_has_the_gradient_of_the_whole() {
    let (mlp, data, options) = every_option();
    let options = FitOptions { batch: 16, ..options };
    assert_matches_reference(&fast_devices(), &mlp, Loss::CrossEntropy, &data, &options, TOLERANCE);
}

#[test]
fn one_output_tells_two_classes_apart() {
    check(&fast_devices(), network(&[5, 9, 1], Tanh), Loss::BinaryCrossEntropy, 50, TOLERANCE);
}

#[test]
fn the_widest_layer_stays_inside_a_software_adapters_loop_budget() {
    let devices = [("gpu", gpu().into()), ("hardware kernels", as_hardware(gpu()).into())];
    check(&devices, network(&[Architecture::MAX_WIDTH, 2], Identity), Loss::Mse, 2, TOLERANCE);
}

#[test]
fn large_logits_give_finite_losses_and_gradients() {
    let mut mlp = Mlp::zeros(network(&[3, 3], Identity)).unwrap();
    mlp.parameters_mut()
        .weights_mut(0)
        .copy_from_slice(&[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]);
    for size in [20.0, 100.0, 1e4] {
        let logits = Matrix::from([[size, -size, 0.0], [-size, size, size], [-size, -size, -size]]);
        let data = Dataset::new(logits, vec![1, 1, 2]).unwrap();
        for loss in [Loss::CrossEntropy, Loss::BinaryCrossEntropy] {
            assert_matches_reference(
                &fast_devices(),
                &mlp,
                loss,
                &data,
                &FitOptions::default(),
                TOLERANCE,
            );
        }
    }
}

#[test]
fn every_activation_and_derivative_matches_over_a_wide_range() {
    let sizes = (-60..=40)
        .map(|tenth| 10f32.powf(tenth as f32 / 10.0))
        .chain([0.0, 0.3, 44.0, 45.0, 88.0, 90.0]);
    let points: Vec<f32> = sizes.flat_map(|size| [size, -size]).collect();
    for &activation in Activation::ALL {
        // Each unit's sum is its bias. Far below the target, L1 makes its gradient -σ′/n.
        let mut mlp = Mlp::zeros(Architecture::new(1).layer(points.len(), activation)).unwrap();
        mlp.parameters_mut().bias_mut(0).copy_from_slice(&points);
        let data = Dataset::new(Matrix::zeros(1, 1), Matrix::from_fn(1, points.len(), |_, _| 1e5))
            .unwrap();
        for (name, device) in &fast_devices()[..2] {
            let mut trainer = Trainer::new(device, mlp.clone(), Loss::L1).unwrap();
            let values = trainer.predict(&Matrix::zeros(1, 1)).unwrap();
            let gradients = trainer.gradients(&data, &FitOptions::default()).unwrap().parameters;
            for ((&z, &value), &gradient) in
                points.iter().zip(values.values()).zip(gradients.bias(0))
            {
                let derivative = -gradient * points.len() as f32;
                for (ours, exact) in [
                    (value, activation.apply(z.into())),
                    (derivative, activation.derivative(z.into())),
                ] {
                    let allowed = 1e-5 * exact.abs() + 1e-6 * f64::from(z.abs()).min(1.0);
                    assert!(
                        (f64::from(ours) - exact).abs() <= allowed,
                        "{name}, {activation} at {z}: {ours} for {exact}"
                    );
                }
            }
        }
    }
}

#[test]
fn optimizers_agree_on_identical_gradients() {
    // Under L1 with far targets, a linear model's gradient is a sum of inputs: exact everywhere.
    let inputs = Matrix::from_fn(8, 6, |row, column| ((row * 7 + column * 3) % 11) as f32 - 4.0);
    let data =
        Dataset::new(inputs, Matrix::from_fn(8, 4, |row, _| if row < 5 { 1e3 } else { -1e3 }))
            .unwrap();
    let mlp = random_mlp(network(&[6, 4], Identity), 0);
    let optimizers = [
        Optimizer::SGD,
        Optimizer { momentum: 0.9, weight_decay: 0.1, ..Optimizer::SGD },
        Optimizer { weight_decay: 0.1, ..Optimizer::ADAM },
        Optimizer { momentum: 0.0, beta2: 0.5, ..Optimizer::ADAMW },
    ];
    for optimizer in optimizers {
        for clip in [None, Some(0.3)] {
            let options = FitOptions {
                optimizer,
                clip,
                l2: 0.05,
                learning_rate: 0.01,
                batch: 4,
                epochs: 15,
                ..Default::default()
            };
            let movement = |device: &Device| {
                let mut trainer = Trainer::new(device, mlp.clone(), Loss::L1).unwrap();
                trainer.fit(&data, &options).unwrap();
                let end = trainer.mlp().unwrap();
                end.parameters()
                    .values()
                    .iter()
                    .zip(mlp.parameters().values())
                    .map(|(a, b)| a - b)
                    .collect::<Vec<_>>()
            };
            let expected = movement(&Device::reference());
            for (name, device) in fast_devices() {
                assert_close(
                    &movement(&device),
                    &expected,
                    TOLERANCE,
                    &format!("{name}, {optimizer:?}, {clip:?}"),
                );
            }
        }
    }
}

#[test]
fn loss_curves_of_100_steps_agree_within_a_thousandth() {
    let data = data::spirals(100, 3, 0).unwrap();
    let mlp = Mlp::random(network(&[2, 24, 24, 3], Tanh), 0).unwrap();
    let options = FitOptions {
        batch: 22,
        epochs: 20,
        learning_rate: 0.01,
        dropout: vec![0.1],
        schedule: Schedule::Cosine,
        ..Default::default()
    };
    let curve = |device: &Device| {
        Trainer::new(device, mlp.clone(), Loss::CrossEntropy)
            .unwrap()
            .fit(&data, &options)
            .unwrap()
            .epochs
    };
    let expected = curve(&Device::reference());
    for (name, device) in fast_devices() {
        let actual = curve(&device);
        assert_eq!(actual, curve(&device), "{name} gives the same bits every run");
        for (actual, expected) in actual.iter().zip(&expected) {
            assert!(
                (actual.training.loss / expected.training.loss - 1.0).abs() < 1e-3,
                "{name}: {actual:?} for {expected:?}"
            );
        }
    }
}

#[test]
fn traces_hold_each_layers_z_and_a() {
    let mlp = random_mlp(Architecture::new(4).layer(7, Sigmoid).layer(3, Tanh), 0);
    let inputs = inputs_of(&smooth_rows(&mlp, Loss::Mse, 5, 0));
    let theta = mlp.parameters().theta(0);
    let z = Matrix::from_fn(5, 7, |row, unit| {
        theta.row(unit)[0]
            + theta.row(unit)[1..].iter().zip(inputs.row(row)).map(|(w, x)| w * x).sum::<f32>()
    });
    let a: Vec<f32> = z.values().iter().map(|z| 1.0 / (1.0 + (-z).exp())).collect();
    for (name, device) in all_devices() {
        let mut predictor = Predictor::new(&device, &mlp).unwrap();
        let trace = predictor.trace(&inputs).unwrap();
        assert_close(trace[0].z.values(), z.values(), 1e-6, name);
        assert_close(trace[0].a.values(), &a, 1e-6, name);
        assert_close(trace[1].a.values(), predictor.predict(&inputs).unwrap().values(), 1e-6, name);
    }
}

/// The f16 paths that this adapter can run.
pub fn half_devices() -> Vec<(&'static str, Device)> {
    let expects = |variable| std::env::var_os(variable).is_some();
    if !gpu().device().features().contains(wgpu::Features::SHADER_F16) {
        assert!(
            !expects("MLP_EXPECT_F16") && !expects("MLP_EXPECT_COOPERATIVE"),
            "{} has no f16",
            gpu()
        );
        report_not_run("f16");
        return Vec::new();
    }
    let half = pollster::block_on(gpu().with_precision(Precision::F16)).unwrap();
    let plain = |gpu: &Gpu, tuning: Tuning| {
        gpu.clone().with_tuning(Tuning { cooperative: false, ..tuning })
    };
    let mut devices = vec![
        ("f16", plain(&half, half.tuning().clone()).into()),
        ("hardware f16", plain(&half, hardware()).into()),
        ("layered f16", layered(plain(&half, hardware())).into()),
    ];
    match half.cooperative_matrix_side() {
        Some(_) => {
            let half =
                half.clone().with_tuning(Tuning { cooperative: true, ..half.tuning().clone() });
            devices.extend([
                ("cooperative", half.clone().into()),
                ("layered cooperative", layered(half).into()),
            ]);
        }
        None if expects("MLP_EXPECT_COOPERATIVE") => {
            panic!("{half} has no working cooperative matrices")
        }
        None => report_not_run("cooperative matrices"),
    }
    devices
}

#[test]
fn f16_matches_the_reference() {
    let devices = half_devices();
    check(&devices, network(&[37, 100, 70, 5], Tanh), Loss::CrossEntropy, 141, 1e-2);
    check(&devices, network(&[37, 100, 70, 5], Relu), Loss::Mse, 141, 5e-2);
    let (mlp, data, options) = every_option();
    assert_matches_reference(&devices, &mlp, Loss::CrossEntropy, &data, &options, 5e-2);
}

#[test]
fn f16_lowers_its_loss_scale_until_the_gradient_fits() {
    let mlp = random_mlp(network(&[4, 8, 1], Tanh), 0);
    let inputs = inputs_of(&smooth_rows(&mlp, Loss::Mse, 32, 0));
    let data = Dataset::new(inputs, Matrix::from_fn(32, 1, |_, _| 3e4)).unwrap();
    let options = FitOptions { batch: 32, epochs: 20, learning_rate: 0.01, ..Default::default() };
    let devices = half_devices();
    assert_matches_reference(&devices, &mlp, Loss::Mse, &data, &options, 1e-2);
    for (name, device) in devices {
        let mut trainer = Trainer::new(&device, mlp.clone(), Loss::Mse).unwrap();
        trainer.step(&data, &options).unwrap();
        assert_eq!(trainer.mlp().unwrap(), mlp, "{name} skips the step that overflows");
        let history = trainer.fit(&data, &options).unwrap();
        assert!(
            history.epochs[19].training.loss < history.epochs[0].training.loss,
            "{name} goes on to learn"
        );
        let huge = Dataset::new(Matrix::from_fn(1, 4, |_, _| 1e5), Matrix::zeros(1, 1)).unwrap();
        assert_says(&message(trainer.evaluate(&huge)), &["65504"]);
        assert_says(
            &message(trainer.predict(&inputs_of(&huge))),
            &["inputs reach 100000", "65504"],
        );
    }
}

#[test]
fn a_hidden_value_past_the_range_of_f16_is_an_error() {
    // The tanh that follows would hide an infinity, or a value that stopped at the largest f16.
    let mut mlp = Mlp::zeros(Architecture::new(1).layer(1, Identity).layer(1, Tanh)).unwrap();
    mlp.parameters_mut().values_mut().copy_from_slice(&[1000.0, 0.0, 1e-3, 0.0]);
    let data = |x| Dataset::new(Matrix::from([[x]]), Matrix::zeros(1, 1)).unwrap();
    for (name, device) in half_devices() {
        let mut trainer = Trainer::new(&device, mlp.clone(), Loss::Mse).unwrap();
        assert_says(&message(trainer.predict(&Matrix::from([[100.0]]))), &["values pass 65504"]);
        assert_says(&message(trainer.evaluate(&data(100.0))), &["values pass 65504"]);
        assert_says(
            &message(trainer.step(&data(100.0), &Default::default())),
            &["values pass 65504"],
        );
        let outputs = trainer.predict(&Matrix::from([[1.0]])).unwrap();
        assert_close(outputs.values(), &[1f32.tanh()], 1e-3, name);
    }
}

#[test]
fn the_cpus_short_cuts_for_zeros_and_few_units_match_the_reference() {
    let devices = [1, 2].map(|threads| ("cpu", Device::cpu_with_threads(threads).unwrap()));
    // Whole panels with columns left over, ragged transposes, and a batch of several blocks.
    for (widths, rows) in [([131, 150, 260, 1], 77), ([70, 64, 129, 4], 403), ([3, 128, 37, 2], 64)]
    {
        check(&devices, network(&widths, Relu), Loss::Mse, rows, TOLERANCE);
    }
}

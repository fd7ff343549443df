//! What a GPU does for an epoch without the host: the shuffle, the normalizers, the best weights,
//! and starting the next epoch early.

use std::ops::ControlFlow;

use wgpu_mlp::Activation::*;
use wgpu_mlp::*;

use crate::common::*;
use crate::devices::tiny_gpu;

/// With SGD at a constant rate, the final weights depend on which rows each batch has.
fn create_options(batch: usize) -> FitOptions {
    FitOptions {
        epochs: 2,
        batch,
        optimizer: Optimizer::SGD,
        learning_rate: 0.3,
        ..Default::default()
    }
}

fn train_members(device: &Device, members: &[Member], options: &FitOptions) -> Vec<(Mlp, History)> {
    let mut run = Run::together(device, Loss::CrossEntropy, members, options, None).unwrap();
    while run.advance().unwrap().is_some() {}
    run.into_members().unwrap().into_iter().map(Result::unwrap).collect()
}

#[test]
fn one_seed_gives_one_order_on_every_backend() {
    let mlp = random_mlp(network(&[4, 3], Identity), 0);
    for row_count in [1usize, 2, 3, 17, 255, 257, 4099] {
        let data = data::noise(mlp.architecture(), Loss::CrossEntropy, row_count, 0).unwrap();
        let train = |device: &Device, seed| {
            let mut trainer = Trainer::new(device, mlp.clone(), Loss::CrossEntropy).unwrap();
            trainer
                .fit(&data, &FitOptions { seed, ..create_options(row_count.div_ceil(40)) })
                .unwrap();
            trainer.mlp().unwrap()
        };
        let expected = train(&Device::reference(), 7);
        for (name, device) in &fast_devices()[..2] {
            assert_each_tensor_close(
                train(device, 7).parameters(),
                expected.parameters(),
                1e-5,
                name,
            );
        }
        let other_order = train(&Device::reference(), 8);
        let mut pairs =
            other_order.parameters().values().iter().zip(expected.parameters().values());
        assert!(row_count <= 3 || pairs.any(|(a, b)| (a - b).abs() > 1e-2), "{row_count}");
    }
}

#[test]
fn weighted_members_match_whether_rows_are_in_one_binding_several_or_on_the_host() {
    let mlp = random_mlp(network(&[9, 3], Identity), 0);
    let weights = Vec::from_iter((0..1500).map(|row| [0.0, 0.5, 4.0][row % 3]));
    let data = data::noise(mlp.architecture(), Loss::CrossEntropy, 1500, 0).unwrap();
    let data = data.with_weights(&weights).unwrap();
    let members = [(0, 0..700), (1, 400..1301)].map(|(seed, rows)| Member {
        mlp: mlp.clone(),
        train: data.select(rows).unwrap(),
        validation: Some(data.select(1350 + seed as usize..1500).unwrap()),
        seed,
        learning_rate: 0.3,
    });
    // The inputs take 54,000 bytes, and the selections 22,800.
    let gpus = [limited_gpu(), tiny_gpu(24_000, 16), tiny_gpu(16_000, 16)];
    for (batch, shuffle) in [(64, true), (600, true), (64, false)] {
        let options =
            FitOptions { shuffle, class_weights: vec![1.0, 3.0, 0.2], ..create_options(batch) };
        let expected = train_members(&Device::reference(), &members, &options);
        for (index, gpu) in gpus.iter().enumerate() {
            let label = format!("device {index}, batch {batch}");
            for (actual, expected) in
                train_members(&gpu.clone().into(), &members, &options).iter().zip(&expected)
            {
                assert_each_tensor_close(
                    actual.0.parameters(),
                    expected.0.parameters(),
                    1e-5,
                    &label,
                );
                let [actual, expected] = [&actual.1, &expected.1].map(|history| {
                    let Epoch { training, validation, .. } = history.epochs[1];
                    [training.loss as f32, validation.unwrap().loss as f32]
                });
                assert_close(&actual, &expected, 1e-5, &label);
            }
        }
    }
}

#[test]
fn a_caller_never_observes_the_steps_that_a_gpu_starts_early() {
    let (train, validation) = data::spirals(200, 3, 0).unwrap().split(0.2, 0).unwrap();
    let (device, mlp) = (Device::from(limited_gpu()), random_mlp(network(&[2, 8, 3], Relu), 0));
    let create_trainer = || Trainer::new(&device, mlp.clone(), Loss::CrossEntropy).unwrap();
    // The rate is high enough that plateaus cut it, and that the best epoch is not the last.
    let options = FitOptions {
        epochs: 14,
        batch: 32,
        learning_rate: 0.5,
        schedule: Schedule::Plateau,
        patience: Some(1),
        ..Default::default()
    };
    // A budget of steps starts nothing early.
    let mut run = create_trainer().into_run(&train, Some(&validation), &options, None).unwrap();
    let mut weights_by_epoch = Vec::new();
    while !run.is_over() {
        run.advance_by(Budget::Steps(train.rows().div_ceil(32))).unwrap();
        weights_by_epoch.push(run.mlp().unwrap());
    }
    let expected = run.into_mlp().unwrap();
    assert_eq!(expected.0, weights_by_epoch[expected.1.best().unwrap().number - 1]);
    assert!(expected.1.epochs.last().unwrap().learning_rate < 0.5);

    for period in [1, 3, 100] {
        let mut run = create_trainer().into_run(&train, Some(&validation), &options, None).unwrap();
        while let Some(event) = run.advance().unwrap() {
            match event {
                Event::Epoch(epoch) if epoch.number % period == 0 => {
                    assert_eq!(run.mlp().unwrap(), weights_by_epoch[epoch.number - 1]);
                }
                Event::Epoch(epoch) if epoch.number == 5 => {
                    _ = run.advance_by(Budget::Steps(1)).unwrap()
                }
                _ => {}
            }
        }
        assert_eq!(run.into_mlp().unwrap(), expected, "observed every {period} epochs");
    }

    let (mut stopped, mut short) = (create_trainer(), create_trainer());
    let stop = |epoch: &Epoch| {
        if epoch.number == 4 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    stopped.fit_with(&train, None, &FitOptions { epochs: 9, ..create_options(32) }, stop).unwrap();
    short.fit(&train, &FitOptions { epochs: 4, ..create_options(32) }).unwrap();
    assert_eq!(stopped.mlp().unwrap(), short.mlp().unwrap());
}

#[test]
fn a_batch_larger_than_any_data_set_is_one_step() {
    let mlp = random_mlp(network(&[4, 3], Identity), 0);
    let data = data::noise(mlp.architecture(), Loss::CrossEntropy, 50, 0).unwrap();
    let [actual, expected] = [limited_gpu().into(), Device::reference()].map(|device| {
        let mut trainer = Trainer::new(&device, mlp.clone(), Loss::CrossEntropy).unwrap();
        trainer.fit(&data, &create_options(usize::MAX)).unwrap();
        trainer.mlp().unwrap()
    });
    assert_each_tensor_close(actual.parameters(), expected.parameters(), 1e-5, "weights");
}

#[test]
fn an_f16_error_in_validation_keeps_the_epochs_training_loss() {
    let mlp = random_mlp(network(&[4, 8, 1], Tanh), 0);
    let train = data::noise(mlp.architecture(), Loss::Mse, 64, 0).unwrap();
    let validation = Dataset::new(Matrix::from_fn(1, 4, |_, _| 1e5), Matrix::zeros(1, 1)).unwrap();
    let options = FitOptions { epochs: 1, batch: 32, learning_rate: 0.0, ..Default::default() };
    let create_trainer = |device: &Device| Trainer::new(device, mlp.clone(), Loss::Mse).unwrap();
    let expected = create_trainer(&Device::reference()).evaluate(&train).unwrap().loss;
    for (name, device) in crate::agreement::half_devices().into_iter().take(1) {
        let mut run =
            create_trainer(&device).into_run(&train, Some(&validation), &options, None).unwrap();
        run.advance().unwrap();
        assert_says(&message(run.advance()), &["65504"]);
        let (checkpoint, trainer) =
            (run.checkpoint().unwrap(), create_trainer(&Device::reference()));
        let mut run =
            trainer.into_run(&train, Some(&validation), &options, Some(&checkpoint)).unwrap();
        while run.advance().unwrap().is_some() {}
        assert_close(
            &[run.history().epochs[0].training.loss as f32],
            &[expected as f32],
            1e-2,
            name,
        );
    }
}

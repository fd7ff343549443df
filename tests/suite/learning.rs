//! The training loop: learning, validation, stopping, resuming and divergence.

use std::ops::ControlFlow::{Break, Continue};

use wgpu_mlp::Activation::*;
use wgpu_mlp::*;

use crate::common::*;

fn spiral_trainer(device: &Device) -> Trainer {
    Trainer::new(
        device,
        Mlp::random(network(&[2, 24, 24, 3], Tanh), 0).unwrap(),
        Loss::CrossEntropy,
    )
    .unwrap()
}

#[test]
fn xor_is_learned_with_a_hidden_layer_and_not_without() {
    let xor = Dataset::new(
        Matrix::from([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]),
        vec![0, 1, 1, 0],
    )
    .unwrap();
    for (name, device) in all_devices() {
        let [hidden, linear] = [&[2, 8, 2][..], &[2, 2]].map(|widths| {
            let mut trainer = Trainer::new(
                &device,
                Mlp::random(network(widths, Tanh), 0).unwrap(),
                Loss::CrossEntropy,
            )
            .unwrap();
            trainer
                .fit(&xor, &FitOptions { epochs: 150, learning_rate: 0.05, ..Default::default() })
                .unwrap();
            trainer.evaluate(&xor).unwrap()
        });
        assert!(hidden.accuracy == Some(1.0) && hidden.loss < 0.05, "{name}: {hidden:?}");
        assert!(linear.accuracy < Some(1.0) && linear.loss > 0.69, "{name}: {linear:?}");
    }
}

#[test]
fn early_stopping_ends_with_the_best_epochs_weights() {
    // There is nothing to learn in noise, so the validation loss soon rises.
    let architecture = network(&[2, 24, 24, 3], Tanh);
    let (train, validation) =
        data::noise(&architecture, Loss::CrossEntropy, 60, 0).unwrap().split(0.5, 0).unwrap();
    let options =
        FitOptions { epochs: 500, learning_rate: 0.02, patience: Some(5), ..Default::default() };
    for (name, device) in all_devices() {
        let mut trainer = spiral_trainer(&device);
        let history =
            trainer.fit_with(&train, Some(&validation), &options, |_| Continue(())).unwrap();
        let best = history.best().unwrap();
        assert_eq!(history.epochs.len(), best.number + 5, "{name}");
        assert_eq!(Some(trainer.evaluate(&validation).unwrap()), best.validation, "{name}");
        assert_says(&message(trainer.fit(&train, &options)), &["needs validation"]);
    }
}

#[test]
fn the_callback_can_stop_the_run() {
    let data = data::spirals(30, 3, 0).unwrap();
    let stop = |epoch: &Epoch| if epoch.number == 3 { Break(()) } else { Continue(()) };
    let history = spiral_trainer(&Device::reference())
        .fit_with(&data, None, &FitOptions::default(), stop)
        .unwrap();
    assert_eq!(history.epochs.len(), 3);
}

#[test]
fn a_split_is_seeded_and_stratified() {
    let labels: Vec<u32> = (0..103)
        .map(|row| [0, 90, 100, 102].iter().filter(|&&start| row >= start).count() as u32 - 1)
        .collect();
    let data = Dataset::new(Matrix::from_fn(103, 1, |row, _| row as f32), labels).unwrap();
    let aside = |seed| data.split(0.1, seed).unwrap().1;
    assert_eq!(aside(0).targets(), Targets::Classes([vec![0; 9], vec![1, 2]].concat()));
    assert_eq!(inputs_of(&aside(0)), inputs_of(&aside(0)));
    assert_ne!(inputs_of(&aside(0)), inputs_of(&aside(1)));
}

#[test]
fn a_run_resumed_in_the_middle_of_an_epoch_is_exact_here_and_close_elsewhere() {
    let (train, validation) = data::spirals(120, 3, 0).unwrap().split(0.2, 0).unwrap();
    let options = FitOptions {
        epochs: 4,
        batch: 10,
        dropout: vec![0.2],
        schedule: Schedule::OneCycle,
        learning_rate: 0.01,
        ..Default::default()
    };
    for (name, device) in all_devices() {
        let mut whole = spiral_trainer(&device);
        whole.fit_with(&train, Some(&validation), &options, |_| Continue(())).unwrap();

        let mut first = spiral_trainer(&device);
        let mut run = first.start(&train, Some(&validation), &options).unwrap();
        assert_eq!(run.advance().unwrap(), Some(Event::Steps));
        let checkpoint = run.checkpoint().unwrap();
        let resume = |device: &Device| {
            let mut trainer = spiral_trainer(device);
            let mut run = trainer.resume(&checkpoint, &train, Some(&validation), &options).unwrap();
            while run.advance().unwrap().is_some() {}
            run.finish().unwrap();
            trainer.mlp().unwrap()
        };
        let expected = whole.mlp().unwrap();
        assert_eq!(resume(&device), expected, "{name}");
        assert_close(
            resume(&Device::cpu().unwrap()).parameters().values(),
            expected.parameters().values(),
            1e-3,
            name,
        );
    }
}

#[test]
fn resuming_refuses_other_data_and_settings_by_name() {
    let (data, options) = (
        data::spirals(30, 3, 0).unwrap(),
        FitOptions { schedule: Schedule::Cosine, ..Default::default() },
    );
    let mut trainer = spiral_trainer(&Device::reference());
    let checkpoint = trainer.start(&data, None, &options).unwrap().checkpoint().unwrap();
    let mut refusal = |data: &Dataset, options: FitOptions| {
        message(trainer.resume(&checkpoint, data, None, &options))
    };
    assert_says(
        &refusal(&data, FitOptions { learning_rate: 0.5, ..options.clone() }),
        &["learning rate", "0.001", "0.5"],
    );
    assert_says(
        &refusal(&data, FitOptions { optimizer: Optimizer::SGD, ..options.clone() }),
        &["optimizer", "adam", "sgd"],
    );
    assert_says(&refusal(&data, FitOptions { epochs: 20, ..options.clone() }), &["epochs"]);
    assert_says(&refusal(&data::spirals(30, 3, 1).unwrap(), options), &["training data differs"]);
}

#[test]
fn divergence_is_named_with_its_epoch() {
    let mlp = Mlp::random(network(&[4, 16, 3], Relu), 0).unwrap();
    for (_, device) in all_devices() {
        for (loss, optimizer) in
            [(Loss::Mse, Optimizer::SGD), (Loss::CrossEntropy, Optimizer::ADAM)]
        {
            let data = data::noise(mlp.architecture(), loss, 64, 0).unwrap();
            let options =
                FitOptions { optimizer, learning_rate: 1e6, batch: 8, ..Default::default() };
            let outcome = Trainer::new(&device, mlp.clone(), loss).unwrap().fit(&data, &options);
            assert_says(&message(outcome), &["diverged in epoch 1", "learning rate"]);
        }
    }
}

#[test]
fn options_out_of_range_are_named() {
    let (data, plain) = (data::spirals(30, 3, 0).unwrap(), FitOptions::default);
    for (options, name) in [
        (FitOptions { batch: 0, ..plain() }, "batch"),
        (FitOptions { learning_rate: f64::NAN, ..plain() }, "learning rate"),
        (FitOptions { dropout: vec![1.0], ..plain() }, "dropout"),
        (FitOptions { dropout: vec![0.1; 3], ..plain() }, "2 hidden layers"),
        (FitOptions { class_weights: vec![1.0], ..plain() }, "3 classes"),
        (FitOptions { clip: Some(0.0), ..plain() }, "clipping"),
    ] {
        assert_says(&message(spiral_trainer(&Device::reference()).fit(&data, &options)), &[name]);
    }
}

#[test]
fn metrics_have_their_textbook_values() {
    let logits = Matrix::from([[0.1], [0.4], [0.4], [0.8], [-1.0]]);
    let report =
        metrics::Classification::new(Loss::BinaryCrossEntropy, &logits, &[0, 0, 1, 1, 0]).unwrap();
    assert_eq!(
        (report.accuracy, report.baseline_accuracy, report.roc_auc),
        (0.6, 0.6, Some(5.5 / 6.0))
    );
    assert_eq!(
        (report.classes[1].precision, report.classes[1].recall, report.confused(0, 1)),
        (Some(0.5), Some(1.0), 2)
    );
    let report = metrics::Regression::new(&[vec![(1.0, 0.0), (4.0, 4.0)]]).unwrap();
    assert_eq!(
        (report.rmse, report.mae, report.r2, report.baseline_rmse),
        (0.5f64.sqrt(), 0.5, Some(0.875), 2.0)
    );
}

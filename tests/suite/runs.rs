//! A run's length and budgets, and using a trainer in ways that its own loop does not.

use std::task::{Context, Waker};

use wgpu_mlp::Activation::*;
use wgpu_mlp::*;

use crate::common::*;

fn trainer(device: &Device) -> Trainer {
    Trainer::new(device, random_mlp(network(&[2, 8, 3], Relu), 0), Loss::CrossEntropy).unwrap()
}

#[test]
fn a_run_of_so_many_steps_ends_in_a_short_epoch_whatever_its_budgets() {
    let data = data::spirals(100, 3, 0).unwrap();
    let options =
        FitOptions { steps: Some(23), batch: 10, schedule: Schedule::Cosine, ..Default::default() };
    for (name, device) in &fast_devices()[..2] {
        let mut whole = trainer(device);
        let history = whole.fit(&data, &options).unwrap();
        assert_eq!(history.epochs.len(), 3);
        let last = history.epochs[2];
        assert!(last.learning_rate < 1e-5 && (last.training.loss - 1.1).abs() < 0.3, "{last:?}");

        let mut run = trainer(device).into_run(&data, None, &options, None).unwrap();
        assert_eq!(run.advance_by(Budget::Steps(12)).unwrap().len(), 1);
        run.predict(&inputs_of(&data)).unwrap();
        run.advance_by(Budget::Time(std::time::Duration::ZERO)).unwrap();
        assert_eq!((run.steps_done(), run.rows_done(), run.total_rows()), (13, 130, 230));
        run.advance_by(Budget::Steps(1000)).unwrap();
        assert_eq!(run.into_mlp().unwrap(), (whole.mlp().unwrap(), history), "{name}");
    }
}

#[test]
fn advancing_after_a_divergence_is_the_same_error_again() {
    let data = data::noise(&network(&[2, 3], Identity), Loss::Mse, 50, 0).unwrap();
    let mlp = random_mlp(network(&[2, 8, 3], Relu), 0);
    let options = FitOptions {
        optimizer: Optimizer::SGD,
        learning_rate: 1e9,
        batch: 10,
        ..Default::default()
    };
    let mut run = Trainer::new(&Device::cpu().unwrap(), mlp, Loss::Mse)
        .unwrap()
        .into_run(&data, None, &options, None)
        .unwrap();
    while run.advance().is_ok() {}
    assert_says(&message(run.advance()), &["diverged"]);
}

#[test]
fn a_selection_is_checked_and_weighed_by_its_own_rows() {
    let inputs = Matrix::from([[0.0, 1.0], [1.0, 0.0], [5.0, 5.0]]);
    let all = Dataset::new(inputs, vec![0, 1, 7]).unwrap();
    let mut trainer = trainer(&Device::reference());
    let mut loss = |rows: &[usize], weights: &[f32]| {
        trainer
            .evaluate(&all.select(rows.to_vec()).unwrap().with_weights(weights).unwrap())
            .map(|it| it.loss)
    };
    assert!(
        (loss(&[0, 1, 0], &[1.0, 2.0, 3.0]).unwrap() - loss(&[0, 1], &[4.0, 2.0]).unwrap()).abs()
            < 1e-12
    );
    assert_says(&message(loss(&[2, 0], &[1.0, 1.0])), &["label 7 in row 1"]);
}

#[test]
fn a_dropped_future_leaves_the_gpu_usable() {
    fn abandon(future: impl Future, polls: usize) {
        let mut future = std::pin::pin!(future);
        for _ in 0..polls {
            if future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    }
    let (data, mut trainer) = (data::spirals(3000, 3, 0).unwrap(), trainer(&limited_gpu().into()));
    let options = FitOptions { batch: 1, epochs: 1, ..Default::default() };
    for polls in 1..12 {
        abandon(trainer.fit_async(&data, &options), polls);
        abandon(trainer.evaluate_async(&data), polls % 3);
        abandon(trainer.predict_async(&inputs_of(&data)), polls % 2);
        assert!(trainer.evaluate(&data).unwrap().loss < 2.0);
        trainer.mlp().unwrap();
    }
}

#[test]
fn a_new_learning_rate_builds_nothing() {
    let (gpu, data) = (plain_gpu(), data::spirals(30, 3, 0).unwrap());
    let mut trainer = trainer(&gpu.clone().into());
    // Planning a program and rendering its shaders takes thousands of allocations.
    let mut step = |learning_rate| {
        let options = FitOptions { learning_rate, ..Default::default() };
        crate::memory::measure(|| _ = trainer.step(&data, &options).unwrap()).calls
    };
    let (first, same, other) = (step(0.1), step(0.1), step(0.2));
    assert!(other < same + same / 4 && same < first, "{first}, {same}, {other}");
}

//! Supplied gradients, input gradients, losses on chosen outputs, and new weights, on every backend.

use wgpu_mlp::Activation::*;
use wgpu_mlp::*;

use crate::common::*;

fn problem(outputs: usize) -> (Mlp, Matrix, Matrix) {
    let start = Architecture::new(3).frequency_encoding(2);
    let mlp = random_mlp(start.layer(18, Silu).layer(outputs, Identity), 0);
    let data = data::noise(mlp.architecture(), Loss::Mse, 41, 0).unwrap();
    let Targets::Values(targets) = data.targets() else { unreachable!() };
    (mlp, inputs_of(&data), targets)
}

#[test]
fn supplied_gradients_act_as_the_loss_that_they_come_from() {
    let (mlp, inputs, targets) = problem(2);
    let data = Dataset::new(inputs.clone(), targets.clone()).unwrap();
    let options =
        FitOptions { optimizer: Optimizer::SGD, learning_rate: 0.1, ..Default::default() };
    let mut reference = Trainer::new(&Device::reference(), mlp.clone(), Loss::Mse).unwrap();
    let (outputs, by_input) =
        (reference.predict(&inputs).unwrap(), reference.input_gradients(&data).unwrap());
    reference.step(&data, &options).unwrap();
    let by_output =
        Matrix::from_fn(41, 2, |row, at| (outputs.row(row)[at] - targets.row(row)[at]) / 41.0);
    let supplied = Dataset::from_gradients(inputs, by_output).unwrap();
    for (name, device) in all_devices() {
        let mut trainer = Trainer::new(&device, mlp.clone(), Loss::CrossEntropy).unwrap();
        assert_close(
            trainer.input_gradients(&supplied).unwrap().values(),
            by_input.values(),
            1e-4,
            name,
        );
        trainer.step(&supplied, &options).unwrap();
        assert_each_tensor_close(
            trainer.mlp().unwrap().parameters(),
            reference.mlp().unwrap().parameters(),
            1e-5,
            name,
        );
        assert_says(&message(trainer.fit(&supplied, &options)), &["one step"]);
        assert_says(&message(trainer.evaluate(&supplied)), &["no loss"]);
    }
}

#[test]
fn input_gradients_cover_more_rows_than_one_slice_holds() {
    let mlp = random_mlp(network(&[2, 5, 3], Tanh), 0);
    let data = data::noise(mlp.architecture(), Loss::CrossEntropy, 20_000, 0).unwrap();
    assert_input_gradients_match(&fast_devices(), &mlp, Loss::CrossEntropy, &data);
}

#[test]
fn a_loss_on_chosen_outputs_is_the_mean_over_those_alone() {
    // Wide enough for several invocations to share a row.
    let (mlp, inputs, targets) = problem(70);
    let is_chosen = |row: usize, output: usize| {
        row > 0 && (output == row || (row.is_multiple_of(2) && output == 69))
    };
    let outputs = Predictor::new(&Device::reference(), &mlp).unwrap().predict(&inputs).unwrap();
    let error = |row: usize, at: usize| match is_chosen(row, at) {
        true => outputs.row(row)[at] - targets.row(row)[at],
        false => 0.0,
    };
    let share = |row: usize| 1.0 / (41.0 * (2 - row % 2) as f32);
    let loss: f32 = (0..41 * 70).map(|at| error(at / 70, at % 70).powi(2) * share(at / 70)).sum();
    let by_output = Matrix::from_fn(41, 70, |row, at| 2.0 * error(row, at) * share(row));
    let supplied = Dataset::from_gradients(inputs.clone(), by_output).unwrap();
    let mut reference = Trainer::new(&Device::reference(), mlp.clone(), Loss::Mse).unwrap();
    let expected = reference.gradients(&supplied, &FitOptions::default()).unwrap().parameters;

    let chosen = Dataset::new(inputs, targets.clone()).unwrap().on_outputs(is_chosen).unwrap();
    for (name, device) in all_devices() {
        let mut trainer = Trainer::new(&device, mlp.clone(), Loss::Mse).unwrap();
        let gradients = trainer.gradients(&chosen, &FitOptions::default()).unwrap();
        assert_close(&[gradients.loss as f32], &[loss], 1e-5, name);
        assert_each_tensor_close(&gradients.parameters, &expected, 1e-4, name);
    }
    let mut softmax = Trainer::new(&Device::reference(), mlp, Loss::CrossEntropy).unwrap();
    assert_says(&message(softmax.evaluate(&chosen)), &["chosen"]);
}

#[test]
fn q_learning_finds_the_values_of_a_corridor_and_builds_nothing_again() {
    // Four states in a row. Action 1 goes right, and pays 1 from the last; action 0 goes left.
    let states = |at: fn(usize) -> usize| Matrix::from_fn(8, 4, |row, it| f32::from(at(row) == it));
    let (now, next) = (states(|row| row / 2), states(|row| (row / 2 + 2 * (row % 2)).max(1) - 1));
    for device in [Device::cpu().unwrap(), plain_gpu().into()] {
        let mlp = Mlp::zeros(network(&[4, 2], Identity)).unwrap();
        let mut target = Predictor::new(&device, &mlp).unwrap();
        let mut trainer = Trainer::new(&device, mlp, Loss::Mse).unwrap();
        let options =
            FitOptions { optimizer: Optimizer::SGD, learning_rate: 1.0, ..Default::default() };
        let mut pipelines = Vec::new();
        for _ in 0..150 {
            let ahead = target.predict(&next).unwrap();
            let value = |row: usize, _| {
                if row == 7 { 1.0 } else { 0.5 * ahead.row(row)[0].max(ahead.row(row)[1]) }
            };
            let batch = Dataset::new(now.clone(), Matrix::from_fn(8, 2, value)).unwrap();
            trainer
                .step(&batch.on_outputs(|row, action| action == row % 2).unwrap(), &options)
                .unwrap();
            target.set_mlp(&trainer.mlp().unwrap()).unwrap();
            pipelines.extend(device.as_gpu().map(|gpu| gpu.pipeline_count()));
        }
        let values = target.predict(&states(|row| row)).unwrap();
        assert_close(
            &values.values()[..8],
            &[0.0625, 0.125, 0.0625, 0.25, 0.125, 0.5, 0.25, 1.0],
            1e-3,
            "Q",
        );
        assert_eq!(pipelines.first(), pipelines.last());
        assert_says(&message(target.set_mlp(&problem(2).0)), &["must be for the network 4 → 2"]);
    }
}

//! Every backend against values that `pytorch_values.py` took from PyTorch.

use serde_json::Value;
use wgpu_mlp::*;

use crate::common::*;

fn records(with: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_json::from_str(include_str!("pytorch_values.json")).unwrap();
    let found: Vec<Value> = all.into_iter().filter(|record| record.get(with).is_some()).collect();
    assert!(!found.is_empty());
    found
}

fn field<T: serde::de::DeserializeOwned>(record: &Value, name: &str) -> Option<T> {
    record.get(name).map(|value| serde_json::from_value(value.clone()).unwrap())
}

fn wave(rows: usize, columns: usize, phase: f64) -> Matrix {
    Matrix::from_fn(rows, columns, |row, column| {
        (1.5 * (phase + 1.7 * (row * columns + column) as f64).sin()) as f32
    })
}

#[test]
fn losses_gradients_and_steps_are_pytorchs() {
    for case in records("gradient") {
        let loss = field(&case, "loss").unwrap();
        let mut mlp = Mlp::zeros(network(&[2, 4, 3], field(&case, "activation").unwrap())).unwrap();
        mlp.parameters_mut().values_mut().copy_from_slice(wave(1, 27, 0.0).values());
        let targets = match loss {
            Loss::CrossEntropy | Loss::BinaryCrossEntropy => Targets::Classes(vec![0, 2, 1, 2, 0]),
            _ => wave(5, 3, 2.0).into(),
        };
        let mut data = Dataset::new(wave(5, 2, 1.0), targets).unwrap();
        if let Some(weights) = field::<Vec<f32>>(&case, "row_weights") {
            data = data.with_weights(&weights).unwrap();
        }
        let plain = Optimizer::from(field::<OptimizerKind>(&case, "optimizer").unwrap());
        let options = FitOptions {
            optimizer: Optimizer {
                momentum: field(&case, "momentum").unwrap_or(plain.momentum),
                weight_decay: field(&case, "weight_decay").unwrap_or(plain.weight_decay),
                ..plain
            },
            learning_rate: 0.05,
            epochs: 5,
            shuffle: false,
            dropout: field::<f64>(&case, "dropout").into_iter().collect(),
            l2: field(&case, "l2").unwrap_or(0.0),
            clip: field(&case, "clip"),
            label_smoothing: field(&case, "label_smoothing").unwrap_or(0.0),
            class_weights: field(&case, "class_weights").unwrap_or_default(),
            ..Default::default()
        };
        for (name, device) in all_devices() {
            let (what, tolerance) =
                (format!("{name}, {case}"), if name == "reference" { 2e-7 } else { 1e-5 });
            let mut trainer = Trainer::new(&device, mlp.clone(), loss).unwrap();
            let first = trainer.gradients(&data, &options).unwrap();
            assert_close(
                &[first.loss as f32],
                &[field(&case, "first_loss").unwrap()],
                tolerance,
                &what,
            );
            assert_close(
                first.parameters.values(),
                &field::<Vec<f32>>(&case, "gradient").unwrap(),
                tolerance,
                &what,
            );
            trainer.fit(&data, &options).unwrap();
            assert_close(
                trainer.mlp().unwrap().parameters().values(),
                &field::<Vec<f32>>(&case, "end").unwrap(),
                tolerance,
                &what,
            );
        }
    }
}

#[test]
fn schedules_are_pytorchs() {
    for case in records("rates") {
        let (schedule, warmup) =
            (field(&case, "schedule").unwrap(), field(&case, "warmup").unwrap());
        let options =
            FitOptions { schedule, warmup, epochs: 4, learning_rate: 0.1, ..Default::default() };
        for (step, expected) in field::<Vec<f64>>(&case, "rates").unwrap().into_iter().enumerate() {
            assert!(
                (options.rate_at(step, 5) / expected - 1.0).abs() < 1e-7,
                "step {step} of {case}"
            );
        }
    }
}

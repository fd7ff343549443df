//! The hash grid, on every backend.

use rand::RngExt;
use wgpu_mlp::Activation::*;
use wgpu_mlp::*;

use crate::agreement::half_devices;
use crate::common::*;

/// Its first level is dense, and its last is hashed. Noise falls on both sides of its domain.
pub fn grid(dimensions: usize, levels: usize, features: usize) -> HashGrid {
    let axis = |at: usize| Axis { low: -1.5, high: 1.25, finest: [150, 23, 40, 9][at] };
    HashGrid {
        axes: (0..dimensions).map(axis).collect(),
        levels,
        features,
        log2_entries: 7,
        coarsest: 3,
    }
}

/// A random network whose entries are large enough to matter.
pub fn on_grid(start: Architecture, grid: HashGrid, outputs: usize) -> Mlp {
    let mut mlp = random_mlp(start.hash_grid(grid).layer(20, Tanh).layer(outputs, Identity), 0);
    let mut random = rng(1);
    mlp.parameters_mut().lookup_mut().fill_with(|| random.random_range(-1.0..1.0));
    mlp
}

/// Every count of coordinates and of features; with other inputs beside them, and without.
pub fn each_kind() -> [Mlp; 4] {
    [
        on_grid(Architecture::new(1), grid(1, 3, 8), 2),
        on_grid(Architecture::new(4).frequency_encoding(2), grid(2, 5, 2), 2),
        on_grid(Architecture::new(5), grid(3, 7, 1), 2),
        on_grid(Architecture::new(4), grid(4, 2, 4), 2),
    ]
}

fn train(device: &Device, mlp: &Mlp, data: &Dataset, options: &FitOptions) -> Mlp {
    let mut trainer = Trainer::new(device, mlp.clone(), Loss::Mse).unwrap();
    trainer.fit(data, options).unwrap();
    trainer.mlp().unwrap()
}

#[test]
fn a_dense_level_interpolates_its_corners_and_clamps_outside() {
    let axes =
        vec![Axis { low: 0.0, high: 4.0, finest: 2 }, Axis { low: 10.0, high: 11.0, finest: 1 }];
    let grid = HashGrid { axes, levels: 1, features: 1, ..HashGrid::new(2) };
    let mut mlp = Mlp::zeros(Architecture::new(2).hash_grid(grid).layer(1, Identity)).unwrap();
    mlp.parameters_mut().values_mut().copy_from_slice(&[1.0, 0.0, 1.0, 2.0, 4.0, 10.0, 20.0, 40.0]);
    let points = Matrix::from([
        [0.0, 10.0],
        [3.0, 10.0],
        [1.0, 10.5],
        [4.0, 11.0],
        [-3e38, 3e38],
        [9.0, 0.0],
    ]);
    for (name, device) in all_devices() {
        let outputs = Predictor::new(&device, &mlp).unwrap().predict(&points).unwrap();
        assert_eq!(outputs.values(), [1.0, 3.0, 8.25, 40.0, 10.0, 4.0], "{name}");
    }
}

#[test]
fn the_references_gradients_are_the_finite_differences() {
    for mlp in each_kind() {
        let data = data::noise(mlp.architecture(), Loss::Mse, 6, 2).unwrap();
        let loss = |mlp: &Mlp, inputs: &Matrix| {
            let data = Dataset::new(inputs.clone(), data.targets()).unwrap();
            Trainer::new(&Device::reference(), mlp.clone(), Loss::Mse)
                .unwrap()
                .evaluate(&data)
                .unwrap()
                .loss
        };
        let slope = |value: f32, step: f32, at: &dyn Fn(f32) -> f64| {
            ((at(value + step) - at(value - step)) / f64::from((value + step) - (value - step)))
                as f32
        };
        let (inputs, entries) = (inputs_of(&data), mlp.parameters().lookup());
        let by_entry = (0..entries.len()).map(|at| {
            slope(entries[at], 1e-3, &|value| {
                let mut moved = mlp.clone();
                moved.parameters_mut().lookup_mut()[at] = value;
                loss(&moved, &inputs)
            })
        });
        let by_input = (0..inputs.values().len()).map(|at| {
            slope(inputs.values()[at], 2e-6, &|value| {
                let mut moved = inputs.clone();
                moved.values_mut()[at] = value;
                loss(&mlp, &moved)
            })
        });
        let mut trainer = Trainer::new(&Device::reference(), mlp.clone(), Loss::Mse).unwrap();
        let gradients = trainer.gradients(&data, &FitOptions::default()).unwrap().parameters;
        assert_close(gradients.lookup(), &by_entry.collect::<Vec<_>>(), 1e-5, "entries");
        assert_close(
            trainer.input_gradients(&data).unwrap().values(),
            &by_input.collect::<Vec<_>>(),
            1e-5,
            "inputs",
        );
    }
}

#[test]
fn every_kind_of_grid_matches_the_reference() {
    for mlp in each_kind() {
        let data = data::noise(mlp.architecture(), Loss::Mse, 301, 1).unwrap();
        assert_matches_reference(
            &fast_devices(),
            &mlp,
            Loss::Mse,
            &data,
            &FitOptions::default(),
            1e-4,
        );
        assert_input_gradients_match(&fast_devices(), &mlp, Loss::Mse, &data);
    }
}

#[test]
fn a_grid_in_f16_matches_the_reference() {
    let [_, mlp, ..] = each_kind();
    let data = data::noise(mlp.architecture(), Loss::Mse, 301, 1).unwrap();
    assert_matches_reference(&half_devices(), &mlp, Loss::Mse, &data, &FitOptions::default(), 1e-2);
    assert_input_gradients_match(&half_devices(), &mlp, Loss::Mse, &data);
    let options = FitOptions {
        optimizer: Optimizer::SGD,
        learning_rate: 0.5,
        epochs: 3,
        ..Default::default()
    };
    let expected = movement(&mlp, &train(&Device::reference(), &mlp, &data, &options));
    for (name, device) in half_devices() {
        assert_close(
            &movement(&mlp, &train(&device, &mlp, &data, &options)),
            &expected,
            1e-2,
            name,
        );
    }
}

fn movement(before: &Mlp, after: &Mlp) -> Vec<f32> {
    after
        .parameters()
        .lookup()
        .iter()
        .zip(before.parameters().lookup())
        .map(|(a, b)| a - b)
        .collect()
}

#[test]
fn gradients_of_any_size_keep_their_digits_and_never_wrap_round() {
    // Every row lands on one entry, and the last slice's rows are far the largest.
    let grid = HashGrid { levels: 1, features: 1, ..HashGrid::new(1) };
    let mut mlp = Mlp::zeros(Architecture::new(1).hash_grid(grid).layer(1, Identity)).unwrap();
    mlp.parameters_mut().weights_mut(0)[0] = 1.0;
    for size in [1e-12, 1.0, 1e12] {
        let rows = 70_000;
        let by_output =
            Matrix::from_fn(rows, 1, |row, _| if row < 66_000 { size } else { 64.0 * size });
        let data = Dataset::from_gradients(Matrix::zeros(rows, 1), by_output).unwrap();
        let mut trainer = Trainer::new(&limited_gpu().into(), mlp.clone(), Loss::Mse).unwrap();
        let gradients = trainer.gradients(&data, &FitOptions::default()).unwrap().parameters;
        assert_close(&gradients.lookup()[..1], &[322_000.0 * size], 1e-2, &format!("{size}"));
    }
}

#[test]
fn steps_move_only_the_entries_in_use_and_repeat_their_bits() {
    let optimizers = [Optimizer { momentum: 0.9, ..Optimizer::SGD }, Optimizer::ADAMW];
    // The small table is swept, and the large one's entries are found by way of the rows.
    for (log2_entries, optimizer, clip) in
        [(7, optimizers[0], Some(0.1)), (7, optimizers[1], None), (14, optimizers[1], Some(0.1))]
    {
        let mlp = on_grid(Architecture::new(3), HashGrid { log2_entries, ..grid(3, 3, 2) }, 2);
        let data = data::noise(mlp.architecture(), Loss::Mse, 40, 1).unwrap();
        let options = FitOptions {
            optimizer: Optimizer { epsilon: 1e-4, ..optimizer },
            clip,
            batch: 16,
            epochs: 3,
            learning_rate: 0.01,
            lookup_rate: 3.0,
            lookup_decay: 0.2,
            ..Default::default()
        };
        let expected = movement(&mlp, &train(&Device::reference(), &mlp, &data, &options));
        assert!(expected.contains(&0.0));
        for (name, device) in fast_devices() {
            let trained = train(&device, &mlp, &data, &options);
            assert_close(
                &movement(&mlp, &trained),
                &expected,
                1e-2,
                &format!("{name}, {options:?}"),
            );
            assert_eq!(trained, train(&device, &mlp, &data, &options), "{name}");
        }
    }
}

#[test]
fn a_grid_is_saved_and_resumed_to_the_bit() {
    let [_, mlp, ..] = each_kind();
    let data = data::noise(mlp.architecture(), Loss::Mse, 500, 1).unwrap();
    let options = FitOptions { epochs: 3, batch: 200, lookup_rate: 2.0, ..Default::default() };
    for device in [Device::cpu().unwrap(), gpu().into()] {
        let mut trainer = Trainer::new(&device, mlp.clone(), Loss::Mse).unwrap();
        let mut run = trainer.start(&data, None, &options).unwrap();
        run.advance_by(Budget::Steps(4)).unwrap();
        let model = Model::new(mlp.clone(), Loss::Mse);
        let bytes = model.checkpoint_to_bytes(&run.checkpoint().unwrap()).unwrap();
        assert_eq!(Model::from_bytes(&bytes).unwrap().mlp, run.mlp().unwrap());

        let trainer = Trainer::new(&device, mlp.clone(), Loss::Mse).unwrap();
        let checkpoint = Checkpoint::from_bytes(&bytes).unwrap();
        let mut run = trainer.into_run(&data, None, &options, Some(&checkpoint)).unwrap();
        while run.advance().unwrap().is_some() {}
        assert_eq!(run.into_mlp().unwrap().0, train(&device, &mlp, &data, &options));
    }
}

#[test]
fn an_impossible_grid_is_refused_by_name() {
    let axis = |low, high, finest| vec![Axis { low, high, finest }];
    for (grid, says) in [
        (HashGrid::new(5), "1 to 4 coordinates"),
        (HashGrid::new(4), "takes 4 inputs, but there are only 3"),
        (HashGrid { features: 3, ..HashGrid::new(2) }, "1, 2, 4 or 8 features"),
        (HashGrid { levels: usize::MAX, ..HashGrid::new(2) }, "1 to 32 levels"),
        (HashGrid { log2_entries: 64, ..HashGrid::new(2) }, "log2"),
        (HashGrid { axes: axis(1.0, f32::NAN, 8), ..HashGrid::new(1) }, "from 1 to NaN"),
        (HashGrid { axes: axis(0.0, 1.0, 0), ..HashGrid::new(1) }, "cells on an axis"),
    ] {
        assert_says(
            &message(Mlp::zeros(Architecture::new(3).hash_grid(grid).layer(1, Identity))),
            &[says],
        );
    }
    let [mlp, ..] = each_kind();
    assert_says(&message(Model::new(mlp, Loss::Mse).to_onnx()), &["hash grid", "WGSL"]);
}

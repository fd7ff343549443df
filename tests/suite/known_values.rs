//! The reference against finite differences and published values.

use wgpu_mlp::Activation::*;
use wgpu_mlp::*;

use crate::common::*;

#[test]
fn the_reference_matches_finite_differences() {
    for (index, &activation) in Activation::ALL.iter().enumerate() {
        // The last, relative L2, holds its divisor constant, and so is checked against PyTorch alone.
        let loss = Loss::ALL[index % (Loss::ALL.len() - 1)];
        let architecture = Architecture::new(2)
            .frequency_encoding(1)
            .layer(4, Tanh)
            .layer(5, activation)
            .layer(3, Identity);
        let mlp = random_mlp(architecture, index as u64);
        let data = smooth_rows(&mlp, loss, 6, 0);
        let options = FitOptions { l2: 0.1, dropout: vec![0.2], ..Default::default() };
        let at = |mlp: Mlp| {
            Trainer::new(&Device::reference(), mlp, loss)
                .unwrap()
                .gradients(&data, &options)
                .unwrap()
        };
        let slope = |parameter: usize| {
            let [(high, above), (low, below)] = [1e-5, -1e-5].map(|step| {
                let mut moved = mlp.clone();
                moved.parameters_mut().values_mut()[parameter] += step;
                (f64::from(moved.parameters().values()[parameter]), at(moved).loss)
            });
            ((above - below) / (high - low)) as f32
        };
        let numeric: Vec<f32> = (0..mlp.architecture().parameter_count()).map(slope).collect();
        assert_close(
            at(mlp.clone()).parameters.values(),
            &numeric,
            1e-6,
            &format!("{activation}, {loss}"),
        );
    }
}

/// The gradient-check network of Andrew Ng's machine-learning course, which sums its loss over the
/// three outputs where we average.
#[test]
fn the_courses_network_has_its_published_costs() {
    let fill = |rows, columns| {
        Matrix::from_fn(rows, columns, |row, column| {
            (((column * rows + row + 1) as f64).sin() / 10.0) as f32
        })
    };
    let mut mlp = Mlp::zeros(network(&[3, 5, 3], Sigmoid)).unwrap();
    mlp.parameters_mut().set_theta(0, &fill(5, 4)).unwrap();
    mlp.parameters_mut().set_theta(1, &fill(3, 6)).unwrap();
    assert_eq!(mlp.parameters().theta(1), fill(3, 6));
    assert_says(&message(mlp.parameters_mut().set_theta(1, &fill(3, 5))), &["3 × 6", "3 × 5"]);
    let data = Dataset::new(fill(5, 3), vec![1, 2, 0, 1, 2]).unwrap();
    for (name, device) in all_devices() {
        let mut trainer = Trainer::new(&device, mlp.clone(), Loss::BinaryCrossEntropy).unwrap();
        for (l2, expected) in [(0.0, 2.100_950_569_9), (0.2, 2.146_359_815_0)] {
            let cost = 3.0
                * trainer.gradients(&data, &FitOptions { l2, ..Default::default() }).unwrap().loss;
            assert!(
                (cost - expected).abs() < if name == "reference" { 1e-8 } else { 2e-6 },
                "{name}: {cost}"
            );
        }
    }
}

#[test]
fn a_stack_of_identity_layers_equals_one_linear_layer() {
    let stack = random_mlp(network(&[4, 9, 6, 3], Identity), 0);
    let mut theta = stack.parameters().theta(0);
    for next in [1, 2].map(|layer| stack.parameters().theta(layer)) {
        theta = Matrix::from_fn(next.rows(), 5, |row, column| {
            let through: f32 = next.row(row)[1..]
                .iter()
                .zip(theta.iter())
                .map(|(weight, before)| weight * before[column])
                .sum();
            through + if column == 0 { next.row(row)[0] } else { 0.0 }
        });
    }
    let mut linear = Mlp::zeros(network(&[4, 3], Identity)).unwrap();
    linear.parameters_mut().set_theta(0, &theta).unwrap();
    let inputs = inputs_of(&smooth_rows(&stack, Loss::Mse, 20, 0));
    for (name, device) in all_devices() {
        let [deep, flat] = [&stack, &linear]
            .map(|mlp| Predictor::new(&device, mlp).unwrap().predict(&inputs).unwrap());
        assert_close(deep.values(), flat.values(), 1e-5, name);
    }
}

#[test]
fn initial_weights_follow_the_seed_and_suit_the_activation() {
    let build =
        |activation, seed| Mlp::random(network(&[300, 200, 100, 1], activation), seed).unwrap();
    assert_eq!(build(Relu, 1), build(Relu, 1));
    assert_ne!(build(Relu, 1), build(Relu, 2));
    for (activation, layer, variance) in [
        (Relu, 0, 2.0 / 300.0),
        (Tanh, 0, 2.0 / 500.0),
        (Sine, 0, 0.01 / 3.0),
        (Sine, 1, 2.0 / 200.0),
    ] {
        let mlp = build(activation, 0);
        let weights = mlp.parameters().weights(layer);
        let measured =
            weights.iter().map(|weight| weight * weight).sum::<f32>() / weights.len() as f32;
        assert!(
            (measured / variance - 1.0).abs() < 0.03,
            "{activation}: {measured} for {variance}"
        );
    }
}

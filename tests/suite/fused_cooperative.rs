//! The fused kernel on cooperative matrices, against the f64 reference.

use wgpu_mlp::Activation::*;
use wgpu_mlp::gpu::{FusedTile, Gpu, Tuning};
use wgpu_mlp::*;

use crate::agreement::half_devices;
use crate::common::*;
use crate::devices::dispatches;

/// Few workgroups, so that each loops over several tiles.
pub fn open_fused_gpu() -> Option<Gpu> {
    let (_, device) = half_devices().into_iter().find(|(name, _)| *name == "cooperative")?;
    let cooperative_fused = vec![FusedTile::new(32, 4, 3), FusedTile::new(16, 8, 2)];
    Some(device.as_gpu()?.clone().with_tuning(Tuning { cooperative_fused, ..hardware() }))
}

#[track_caller]
fn assert_fused_matches(gpu: &Gpu, mlp: &Mlp, loss: Loss, data: &Dataset, options: &FitOptions) {
    let labels = dispatches(gpu, mlp.architecture(), options.batch, options);
    assert!(labels.contains(&"fused cooperative".into()), "{}: {labels:?}", mlp.architecture());
    assert_matches_reference(&[("fused", gpu.clone().into())], mlp, loss, data, options, 1e-2);
}

/// Random rows, except those near a kink of an activation or of the L1 loss, where rounding to f16
/// could switch the derivative.
fn draw_differentiable_rows(mlp: &Mlp, loss: Loss, row_count: usize) -> Dataset {
    const MARGIN: f32 = 5e-3;
    let data = data::noise(mlp.architecture(), loss, 2 * row_count, 0).unwrap();
    let traces =
        Predictor::new(&Device::reference(), mlp).unwrap().trace(&inputs_of(&data)).unwrap();
    let (outputs, targets) = (&traces[traces.len() - 1].a, data.targets());
    let is_differentiable = |&row: &usize| {
        let is_off_target = match &targets {
            Targets::Values(values) => {
                values.row(row).iter().zip(outputs.row(row)).all(|(a, b)| (a - b).abs() > MARGIN)
            }
            Targets::Classes(_) => true,
        };
        is_off_target
            && traces.iter().all(|trace| trace.z.row(row).iter().all(|z| z.abs() > MARGIN))
    };
    let selected = data.select((0..data.rows()).filter(is_differentiable).take(row_count)).unwrap();
    assert_eq!(selected.rows(), row_count);
    selected
}

#[test]
fn every_activation_and_loss_matches_on_padded_widths() {
    let Some(gpu) = open_fused_gpu() else { return };
    let mut activations = Activation::ALL.iter().copied().cycle();
    for (index, &loss) in Loss::ALL.iter().enumerate() {
        let [first, second] = [(); 2].map(|()| activations.next().unwrap());
        let output_activation = if index % 2 == 0 { Identity } else { Tanh };
        let architecture = Architecture::new(1 + 3 * index)
            .layer(5 + 2 * index, first)
            .layer(19 - 3 * index, second)
            .layer([2, 1, 3, 9, 17, 4][index], output_activation);
        let mlp = random_mlp(architecture, index as u64);
        let data = draw_differentiable_rows(&mlp, loss, 141);
        // A batch of 100 splits the rows into two micro-batches.
        let options = FitOptions { batch: [256, 100][index % 2], ..Default::default() };
        assert_fused_matches(&gpu, &mlp, loss, &data, &options);
    }
}

#[test]
fn the_widest_layers_and_many_classes_match() {
    let Some(gpu) = open_fused_gpu() else { return };
    let mlp = random_mlp(network(&[5, 128, 37], Tanh), 0);
    let data = smooth_rows(&mlp, Loss::CrossEntropy, 70, 0);
    assert_fused_matches(&gpu, &mlp, Loss::CrossEntropy, &data, &FitOptions::default());
}

#[test]
fn a_network_without_hidden_layers_matches_on_one_row() {
    let Some(gpu) = open_fused_gpu() else { return };
    let mlp = random_mlp(network(&[3, 2], Identity), 0);
    let data = smooth_rows(&mlp, Loss::Mse, 1, 0);
    let options = FitOptions { batch: 1, ..Default::default() };
    assert_fused_matches(&gpu, &mlp, Loss::Mse, &data, &options);
}

#[test]
fn training_follows_the_reference_and_repeats_its_bits() {
    let Some(gpu) = open_fused_gpu() else { return };
    let data = data::spirals(200, 3, 0).unwrap();
    let mlp = random_mlp(network(&[2, 21, 10, 3], Tanh), 0);
    let optimizer = Optimizer { momentum: 0.9, ..Optimizer::SGD };
    let options =
        FitOptions { batch: 150, epochs: 8, learning_rate: 0.1, optimizer, ..Default::default() };
    // Predictions read the weight fragments that the optimizer has written.
    let train = |device: Device| {
        let mut trainer = Trainer::new(&device, mlp.clone(), Loss::CrossEntropy).unwrap();
        trainer.fit(&data, &options).unwrap();
        (trainer.mlp().unwrap(), trainer.predict(&inputs_of(&data)).unwrap())
    };
    let (actual, expected) = (train(gpu.clone().into()), train(Device::reference()));
    assert_each_tensor_close(actual.0.parameters(), expected.0.parameters(), 1e-2, "weights");
    assert_close(actual.1.values(), expected.1.values(), 1e-2, "predictions");
    assert_eq!(train(gpu.into()), actual);
}

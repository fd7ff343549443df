//! The layer that is written to be read, held to the reference.

use wgpu::util::DeviceExt;
use wgpu_mlp::Activation::*;
use wgpu_mlp::*;

use crate::common::*;

#[test]
fn the_plain_layer_matches_the_reference_forward_and_backward() {
    let (rows, inputs, outputs) = (19, 11, 13);
    // With an identity layer in front, the reference's gradient shows that layer's ∂x as well.
    let mut mlp =
        random_mlp(Architecture::new(inputs).layer(inputs, Identity).layer(outputs, Relu), 0);
    let identity = Matrix::from_fn(inputs, inputs + 1, |row, column| f32::from(row + 1 == column));
    mlp.parameters_mut().set_theta(0, &identity).unwrap();
    let data = smooth_rows(&mlp, Loss::Mse, rows, 0);
    let (x, Targets::Values(targets)) = (inputs_of(&data), data.targets()) else { unreachable!() };
    let mut reference = Trainer::new(&Device::reference(), mlp.clone(), Loss::Mse).unwrap();
    let y = reference.predict(&x).unwrap();
    let expected = reference.gradients(&data, &FitOptions::default()).unwrap().parameters;
    let errors = y.values().iter().zip(targets.values());
    let dy: Vec<f32> =
        errors.map(|(y, target)| 2.0 * (y - target) / (rows * outputs) as f32).collect();

    let (gpu, parameters) = (limited_gpu(), mlp.parameters());
    let device = gpu.device();
    let shape = [rows, inputs, outputs, 0].map(|size| f32::from_bits(size as u32));
    let zeros = |count| vec![0.0; count];
    let contents: [&[f32]; 9] = [
        &shape,
        x.values(),
        parameters.weights(1),
        parameters.bias(1),
        &zeros(rows * outputs),
        &dy,
        &zeros(rows * inputs),
        &zeros(outputs * inputs),
        &zeros(outputs),
    ];
    let usage =
        wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC;
    let buffers = contents.map(|values| {
        let contents = bytemuck::cast_slice(values);
        device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: None,
            contents,
            usage,
        })
    });
    let source = include_str!("../../shaders/plain_layer.wgsl");
    for (entry, used, (across, down)) in [
        ("forward", &[0, 1, 2, 3, 4][..], (outputs, rows)),
        ("backward", &[0, 2, 4, 5, 6], (inputs, rows)),
        ("weight_gradient", &[0, 1, 4, 5, 7, 8], (inputs, outputs)),
    ] {
        let bound: Vec<_> =
            used.iter().map(|&binding| (binding, &buffers[binding as usize])).collect();
        run_shader(&gpu, source, entry, &bound, [across, down].map(|size| size.div_ceil(8) as u32));
    }
    let read = |binding: usize| -> Vec<f32> {
        pollster::block_on(gpu.read(&buffers[binding], contents[binding].len())).unwrap()
    };
    assert_close(&read(4), y.values(), 1e-5, "y");
    assert_close(&read(7), expected.weights(1), 1e-5, "dw");
    assert_close(&read(8), expected.bias(1), 1e-5, "db");
    let dx = read(6);
    let by_identity = Matrix::from_fn(inputs, inputs, |unit, input| {
        (0..rows).map(|row| dx[row * inputs + unit] * x.row(row)[input]).sum()
    });
    assert_close(by_identity.values(), expected.weights(0), 1e-5, "dx");
}

//! A training step inside an application's frame loop, on its own device and in its own buffers:
//! `cargo run --release --example frame_loop`.
//!
//! Each frame brings new samples of a wave that drifts, and the network keeps up with it.

use wgpu_mlp::Activation::{Identity, Silu};
use wgpu_mlp::gpu::{Gpu, GpuMlp, Supervision, TrainingBuffers};
use wgpu_mlp::{Architecture, FitOptions, Loss, Mlp, wgpu};

const ROWS: usize = 256;

async fn run() -> Result<(), Box<dyn std::error::Error>> {
    // The application's device: default limits, and no optional features.
    let instance =
        wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = instance.request_adapter(&Default::default()).await?;
    let (device, queue) = adapter.request_device(&Default::default()).await?;
    let [inputs, targets, outputs] = ["inputs", "targets", "outputs"].map(|label| {
        device.create_buffer(&wgpu::BufferDescriptor {
            label: Some(label),
            size: 4 * ROWS as u64,
            usage: wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        })
    });

    // Set-up: every pipeline, buffer and bind group is made here.
    let mlp = Mlp::random(
        Architecture::new(1).frequency_encoding(2).layer(32, Silu).layer(1, Identity),
        0,
    )?;
    let mut network = GpuMlp::new(&Gpu::from_device(&device, &queue), &mlp).await?;
    let supervision = Supervision::Values(Loss::Mse, &targets);
    let buffers = TrainingBuffers { inputs: &inputs, supervision, input_gradients: None };
    let step = network
        .training_step(buffers, ROWS, &FitOptions { learning_rate: 0.01, ..Default::default() })
        .await?;
    let forward = network.forward(&inputs, &outputs, ROWS).await?;

    for frame in 0..=400 {
        // In a renderer, its own shaders would fill these two buffers.
        let x: [f32; ROWS] = std::array::from_fn(|row| ((frame * ROWS + row) as f32).sin());
        let y = x.map(|x| (5.0 * x + 0.002 * frame as f32).sin());
        queue.write_buffer(&inputs, 0, bytemuck::cast_slice(&x));
        queue.write_buffer(&targets, 0, bytemuck::cast_slice(&y));

        let mut encoder = device.create_command_encoder(&Default::default());
        step.record(&mut encoder);
        forward.record(&mut encoder);
        // A render pass that reads `outputs` would go here.
        queue.submit([encoder.finish()]);

        if frame % 100 == 0 {
            // Only this line waits for the device.
            println!("frame {frame}: loss {:.5}", step.loss().await?);
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    pollster::block_on(run())
}

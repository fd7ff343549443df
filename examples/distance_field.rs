//! Trains a signed distance field in a frame loop, and ray-marches it from the live weights:
//! `cargo run --release --example distance_field -- [OUT_FOLDER]`.
//!
//! The shaders in `distance_field.wgsl` are compiled once. Three frames are kept, side by side.

use wgpu_mlp::Activation::{Identity, Silu};
use wgpu_mlp::data::{Picture, Size};
use wgpu_mlp::gpu::{Gpu, GpuMlp, Supervision, TrainingBuffers, WgslOptions};
use wgpu_mlp::{Architecture, Axis, FitOptions, HashGrid, Loss, Mlp, Optimizer, Schedule, wgpu};

const ROWS: usize = 8192;
const SIDE: usize = 288;
const KEPT: [usize; 3] = [20, 60, 600];

async fn run() -> wgpu_mlp::Result<()> {
    let gpu = Gpu::best().await?;
    let size = Size { width: KEPT.len() * SIDE, height: SIDE };
    let [frame_number, points, distances, pixels] =
        [2, 3 * ROWS, ROWS, size.pixels()].map(|words| {
            use wgpu::BufferUsages as Usage;
            let (size, usage) =
                (4 * words as u64, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST);
            gpu.device().create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size,
                usage,
                mapped_at_creation: false,
            })
        });

    let axes = vec![Axis { low: -1.0, high: 1.0, finest: 64 }; 3];
    let grid = HashGrid { axes, levels: 4, features: 4, coarsest: 8, log2_entries: 17 };
    let architecture = Architecture::new(3).hash_grid(grid).layer(32, Silu).layer(1, Identity);
    let mut network = GpuMlp::new(&gpu, &Mlp::random(architecture, 0)?).await?;
    let optimizer = Optimizer { beta2: 0.99, epsilon: 1e-15, ..Optimizer::ADAM };
    let options = FitOptions { optimizer, learning_rate: 0.01, ..Default::default() };
    let supervision = Supervision::Values(Loss::Mse, &distances);
    let buffers = TrainingBuffers { inputs: &points, supervision, input_gradients: None };
    let mut step = network.training_step(buffers, ROWS, &options).await?;
    let schedule = FitOptions { schedule: Schedule::Cosine, steps: Some(KEPT[2] + 1), ..options };

    // Frames are drawn from a moving average of the weights, which is steadier than the latest ones.
    let average = network.moving_average(0.8).await?;
    let wgsl = WgslOptions { prefix: "field".into(), gradient: true, binding: (0, 0) };
    let source = average.network.to_wgsl(&wgsl)? + include_str!("distance_field.wgsl");
    let sample =
        pass(&gpu, &source, "sample", &[(1, &frame_number), (2, &points), (3, &distances)]);
    let draw = pass(
        &gpu,
        &source,
        "draw",
        &[(0, average.network.parameters()), (1, &frame_number), (4, &pixels)],
    );

    for frame in 1..=KEPT[2] {
        let panel = KEPT.iter().position(|&kept| kept == frame);
        let numbers = [frame, panel.unwrap_or(0)].map(|number| number as u32);
        gpu.queue().write_buffer(&frame_number, 0, bytemuck::cast_slice(&numbers));
        step.set_learning_rate(schedule.rate_at(frame, 1))?;

        let mut encoder = gpu.device().create_command_encoder(&Default::default());
        sample(&mut encoder, ROWS);
        step.record(&mut encoder);
        average.record(&mut encoder);
        if panel.is_some() {
            draw(&mut encoder, SIDE * SIDE);
        }
        gpu.queue().submit([encoder.finish()]);
        // This never waits, so the report is some frames old.
        if let Some(report) = step.poll_report().filter(|_| frame % 100 == 0) {
            println!("frame {frame}: loss {:.1e} at step {}", report.loss, report.steps);
        }
    }
    let folder = std::env::args().nth(1).unwrap_or("target".into());
    let rgba = gpu.read(&pixels, 4 * size.pixels()).await?;
    Picture::new(size, rgba)?.save(folder + "/distance_field.png")
}

/// Compiles an entry point. Returns what records it, for a number of invocations.
fn pass(
    gpu: &Gpu,
    source: &str,
    entry: &str,
    buffers: &[(u32, &wgpu::Buffer)],
) -> impl Fn(&mut wgpu::CommandEncoder, usize) + use<> {
    let (device, source) = (gpu.device(), wgpu::ShaderSource::Wgsl(source.into()));
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: Some(entry),
        compilation_options: Default::default(),
        cache: None,
    });
    let entries = buffers.iter().map(|&(binding, buffer)| wgpu::BindGroupEntry {
        binding,
        resource: buffer.as_entire_binding(),
    });
    let (layout, entries) = (&pipeline.get_bind_group_layout(0), &entries.collect::<Vec<_>>());
    let group =
        device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
    move |encoder, invocations| {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(invocations as u32 / 64, 1, 1);
    }
}

fn main() -> wgpu_mlp::Result<()> {
    pollster::block_on(run())
}

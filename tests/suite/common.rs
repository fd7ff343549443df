//! Devices, random networks and comparisons that the tests share.

use std::sync::LazyLock;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use wgpu_mlp::gpu::{Gpu, Tuning};
use wgpu_mlp::*;

/// A new device with wgpu's default limits and no optional features. With no adapter, the test
/// fails and says how to get one.
pub fn plain_gpu() -> Gpu {
    gpu();
    let adapter = &pollster::block_on(Gpu::adapters())[0];
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    Gpu::from_device(&device, &queue)
}

pub fn gpu() -> Gpu {
    static GPU: LazyLock<Result<Gpu>> = LazyLock::new(|| pollster::block_on(Gpu::best()));
    GPU.as_ref().unwrap_or_else(|error| panic!("{error}")).clone()
}

/// The shared device with default limits.
pub fn limited_gpu() -> Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(plain_gpu);
    GPU.clone()
}

pub fn layered(gpu: Gpu) -> Gpu {
    let tuning =
        Tuning { fused: Vec::new(), cooperative_fused: Vec::new(), ..gpu.tuning().clone() };
    gpu.with_tuning(tuning)
}

/// What a discrete GPU gets. With `MLP_BOUNDS_CHECKS` set, an index out of range is clamped, and so
/// changes the result.
pub fn hardware() -> Tuning {
    Tuning { bounds_checks: std::env::var_os("MLP_BOUNDS_CHECKS").is_some(), ..Tuning::hardware() }
}

pub fn as_hardware(gpu: Gpu) -> Gpu {
    gpu.with_tuning(hardware())
}

/// Every backend but the reference, with each of the GPU's kernels.
pub fn fast_devices() -> Vec<(&'static str, Device)> {
    vec![
        ("cpu", Device::cpu_with_threads(3).unwrap()),
        ("gpu", limited_gpu().into()),
        ("layered gpu", layered(limited_gpu()).into()),
        ("hardware kernels", as_hardware(limited_gpu()).into()),
        ("layered hardware kernels", layered(as_hardware(limited_gpu())).into()),
    ]
}

pub fn all_devices() -> Vec<(&'static str, Device)> {
    let mut devices = fast_devices();
    devices.push(("reference", Device::reference()));
    devices
}

/// Says that a test could not run, past the harness's capture of output.
pub fn report_not_run(what: &str) {
    use std::io::Write;
    writeln!(std::io::stderr(), "NOT RUN on {}: {what}", gpu()).ok();
}

pub fn rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

/// `widths` with one activation on the hidden layers.
pub fn network(widths: &[usize], activation: Activation) -> Architecture {
    let hidden = &widths[1..widths.len() - 1];
    let start = Architecture::new(widths[0]).hidden(hidden, activation);
    start.layer(widths[widths.len() - 1], Activation::Identity)
}

/// A random network whose biases are not zero either.
pub fn random_mlp(architecture: Architecture, seed: u64) -> Mlp {
    let (mut mlp, mut random) = (Mlp::random(architecture, seed).unwrap(), rng(seed));
    for layer in 0..mlp.architecture().layers().len() {
        mlp.parameters_mut().bias_mut(layer).fill_with(|| random.random_range(-0.5..0.5));
    }
    mlp
}

pub fn inputs_of(data: &Dataset) -> Matrix {
    Matrix::from_fn(data.rows(), data.columns(), |row, column| data.input(row)[column])
}

/// Random rows, less those that put the input of a ReLU within 1e-5 of zero, where rounding could
/// flip its derivative.
pub fn smooth_rows(mlp: &Mlp, loss: Loss, rows: usize, seed: u64) -> Dataset {
    let drawn = data::noise(mlp.architecture(), loss, rows + rows / 2 + 8, seed).unwrap();
    let trace =
        Predictor::new(&Device::reference(), mlp).unwrap().trace(&inputs_of(&drawn)).unwrap();
    let smooth = |&row: &usize| {
        mlp.architecture().layers().iter().zip(&trace).all(|(layer, trace)| {
            !matches!(layer.activation, Activation::Relu | Activation::LeakyRelu)
                || trace.z.row(row).iter().all(|z| z.abs() > 1e-5)
        })
    };
    let kept = drawn.select((0..drawn.rows()).filter(smooth).take(rows)).unwrap();
    assert_eq!(kept.rows(), rows);
    kept
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f64, what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    let norm = |values: &mut dyn Iterator<Item = f64>| {
        values.map(|value| value * value).sum::<f64>().sqrt()
    };
    let error = norm(&mut actual.iter().zip(expected).map(|(&a, &b)| f64::from(a) - f64::from(b)));
    let size = norm(&mut expected.iter().map(|&value| value.into()));
    assert!(error <= tolerance * size, "{what}: error {error:e} against a norm of {size:e}");
}

#[track_caller]
pub fn assert_each_tensor_close(
    actual: &Parameters,
    expected: &Parameters,
    tolerance: f64,
    what: &str,
) {
    assert_close(actual.lookup(), expected.lookup(), tolerance, &format!("{what}: lookup"));
    for layer in 0..expected.shapes().len() {
        assert_close(
            actual.weights(layer),
            expected.weights(layer),
            tolerance,
            &format!("{what}: weights {layer}"),
        );
        assert_close(
            actual.bias(layer),
            expected.bias(layer),
            tolerance,
            &format!("{what}: bias {layer}"),
        );
    }
}

/// The one test body: outputs, scores and every gradient tensor against the reference.
pub fn assert_matches_reference(
    devices: &[(&str, Device)],
    mlp: &Mlp,
    loss: Loss,
    data: &Dataset,
    options: &FitOptions,
    tolerance: f64,
) {
    let measure = |device: &Device| {
        let mut trainer = Trainer::new(device, mlp.clone(), loss).unwrap();
        let gradients = trainer.gradients(data, options).unwrap();
        (gradients, trainer.predict(&inputs_of(data)).unwrap(), trainer.evaluate(data).unwrap())
    };
    let expected = measure(&Device::reference());
    for (name, device) in devices {
        let (gradients, outputs, score) = measure(device);
        let what = format!("{name}, {}, {loss}, {} rows", mlp.architecture(), data.rows());
        assert_close(outputs.values(), expected.1.values(), tolerance, &format!("{what}: outputs"));
        let losses = |a: f64, b: f64| [a as f32, b as f32];
        assert_close(
            &losses(gradients.loss, score.loss),
            &losses(expected.0.loss, expected.2.loss),
            tolerance,
            &format!("{what}: loss"),
        );
        assert_each_tensor_close(&gradients.parameters, &expected.0.parameters, tolerance, &what);
        if let Targets::Classes(labels) = data.targets() {
            let accuracy = metrics::Classification::new(loss, &outputs, &labels).unwrap().accuracy;
            assert_eq!(score.accuracy, Some(accuracy), "{what}");
        }
    }
}

/// Input gradients are f32 at any precision, so one tolerance serves.
pub fn assert_input_gradients_match(
    devices: &[(&str, Device)],
    mlp: &Mlp,
    loss: Loss,
    data: &Dataset,
) {
    let on =
        |device| Trainer::new(device, mlp.clone(), loss).unwrap().input_gradients(data).unwrap();
    let (reference, what) = (Device::reference(), mlp.architecture());
    let expected = on(&reference);
    for (name, device) in devices {
        assert_close(
            on(device).values(),
            expected.values(),
            1e-4,
            &format!("{name}, {what}: input gradients"),
        );
    }
}

/// Dispatches one entry point of some WGSL, on these bindings of group 0.
pub fn run_shader(
    gpu: &Gpu,
    source: &str,
    entry: &str,
    buffers: &[(u32, &wgpu::Buffer)],
    grid: [u32; 2],
) {
    // `tests/tint` hands what is left here to Chrome's compiler.
    if let Some(folder) = std::env::var_os("MLP_SHADER_DIRECTORY") {
        let name = format!("{entry}-{}.wgsl", source.len());
        std::fs::write(std::path::Path::new(&folder).join(name), source).unwrap();
    }
    let device = gpu.device();
    let module = &device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl(source.into()),
    });
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module,
        entry_point: Some(entry),
        compilation_options: Default::default(),
        cache: None,
    });
    let entry = |&(binding, buffer): &(u32, _)| wgpu::BindGroupEntry {
        binding,
        resource: wgpu::Buffer::as_entire_binding(buffer),
    };
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &buffers.iter().map(entry).collect::<Vec<_>>(),
    });
    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &group, &[]);
    pass.dispatch_workgroups(grid[0], grid[1], 1);
    drop(pass);
    gpu.queue().submit([encoder.finish()]).unwrap();
}

/// The message of an error that must occur.
#[track_caller]
pub fn message<T>(result: Result<T>) -> String {
    result.err().expect("an error").to_string()
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{text:?} does not say {part:?}");
    }
}

/// An NPY file of this type, such as `<f4`, and shape, such as `(3, 2)`.
pub fn npy(kind: &str, shape: &str, fortran: bool, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

/// An IDX file of bytes.
pub fn idx(shape: &[u32], data: &[u8]) -> Vec<u8> {
    let axes = shape.iter().flat_map(|axis| axis.to_be_bytes());
    [0, 0, 8, shape.len() as u8].into_iter().chain(axes).chain(data.iter().copied()).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

/// A temporary folder.
pub struct Folder(pub tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> std::path::PathBuf {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }
}

//! Compiling a shader, and caching the result.

use super::Gpu;
use super::shader::{Access, Shader};
use crate::Result;

/// A compiled shader.
#[derive(Clone, Debug)]
pub(super) struct Kernel {
    pub pipeline: wgpu::ComputePipeline,
    /// One for each bind group.
    pub layouts: Vec<wgpu::BindGroupLayout>,
}

/// Everything that compiling needs, except the source.
pub(super) struct KernelInterface {
    pub label: &'static str,
    pub bind_groups: Vec<Vec<wgpu::BindGroupLayoutEntry>>,
    pub bounds_checks: bool,
}

fn describe_buffer(
    binding: u32,
    ty: wgpu::BufferBindingType,
    has_dynamic_offset: bool,
) -> wgpu::BindGroupLayoutEntry {
    let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset, min_binding_size: None };
    wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
}

pub(super) fn describe_uniform(binding: u32) -> wgpu::BindGroupLayoutEntry {
    describe_buffer(binding, wgpu::BufferBindingType::Uniform, false)
}

pub(super) fn describe_storage(binding: u32, access: Access) -> wgpu::BindGroupLayoutEntry {
    let ty = wgpu::BufferBindingType::Storage { read_only: access == Access::Read };
    describe_buffer(binding, ty, false)
}

impl From<&Shader> for KernelInterface {
    /// Group 0 is common to a plan's dispatches, and group 1 is specific to each.
    fn from(shader: &Shader) -> Self {
        let micro_batch = describe_buffer(0, wgpu::BufferBindingType::Uniform, true);
        let storage =
            shader.bindings.values().map(|binding| describe_storage(binding.slot, binding.access));
        Self {
            label: shader.template.file_name(),
            bind_groups: vec![
                vec![micro_batch, describe_uniform(1)],
                storage.chain([describe_uniform(0)]).collect(),
            ],
            bounds_checks: shader.bounds_checks,
        }
    }
}

impl Kernel {
    /// Returns the device's kernel for `source`, which it compiles on first use.
    pub async fn get(gpu: &Gpu, interface: KernelInterface, source: String) -> Result<Self> {
        let cached = gpu.kernels.lock().ok().and_then(|kernels| kernels.get(&source).cloned());
        if let Some(kernel) = cached {
            return Ok(kernel);
        }
        let kernel = gpu.catch_errors(|| Self::compile(gpu.device(), &interface, &source)).await?;
        if let Ok(mut kernels) = gpu.kernels.lock() {
            kernels.insert(source, kernel.clone());
        }
        Ok(kernel)
    }

    pub fn compile(device: &wgpu::Device, interface: &KernelInterface, source: &str) -> Self {
        let label = Some(interface.label);
        let layouts = Vec::from_iter(interface.bind_groups.iter().map(|entries| {
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries })
        }));
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &Vec::from_iter(layouts.iter().map(Some)),
            ..Default::default()
        });
        let descriptor =
            wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(source.into()) };
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: false,
            bounds_checks: interface.bounds_checks,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        // SAFETY: every loop in `shaders/` counts up to a size from the plan, except the cycle walk
        // of `shuffle.wgsl`, which ends because it iterates a bijection. Every index comes from the
        // plan, which sizes the buffers and admits only valid tiles, or from a data set's checked
        // selection. The only index in a caller's data, a class label, is clamped in `loss.wgsl`.
        let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&layout),
            module: &module,
            entry_point: None,
            // No kernel uses workgroup memory that it has not written.
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        Self { pipeline, layouts }
    }

    /// Creates bind group `index` from (slot, buffer) pairs.
    pub fn create_bind_group<'a>(
        &self,
        gpu: &Gpu,
        index: usize,
        buffers: impl IntoIterator<Item = (u32, wgpu::BufferBinding<'a>)>,
    ) -> wgpu::BindGroup {
        let entries = Vec::from_iter(buffers.into_iter().map(|(binding, buffer)| {
            wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(buffer) }
        }));
        gpu.device().create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.layouts[index],
            entries: &entries,
        })
    }
}

//! An instantiated plan: pipelines, buffers and bind groups, created once and then only replayed.

use std::ops::Range;

use super::Gpu;
use super::kernel::Kernel;
use super::parameters::DeviceParameters;
use super::plan::{Dispatch, Pass, Plan};
use super::shader::Resource;
use super::uniforms::{MicroBatch, UNIFORM_ALIGNMENT};
use crate::Result;

/// The size of an indirect dispatch's arguments.
pub(super) const INDIRECT_ARGUMENTS_BYTES: usize = 12;

#[derive(Debug)]
pub(super) struct Program {
    pub gpu: Gpu,
    pub plan: Plan,
    kernels: Vec<Kernel>,
    buffers: Vec<(Resource, wgpu::Buffer)>,
    network: wgpu::Buffer,
    /// The numbers 0, 1, 2, …, from which each dispatch binds its layer index.
    layer_indices: wgpu::Buffer,
}

/// A program's bind groups for one set of external buffers.
#[derive(Debug)]
pub(super) struct Bindings {
    common: wgpu::BindGroup,
    per_dispatch: Vec<wgpu::BindGroup>,
    /// The workgroup counts, if the device computes them.
    pub indirect_arguments: Option<wgpu::Buffer>,
}

impl Program {
    pub async fn new(parameters: &mut DeviceParameters, pass: &Pass) -> Result<Self> {
        let plan = Plan::new(&parameters.layout.architecture, pass, &parameters.gpu.capabilities)?;
        if let Some(scoring) = pass.scoring.as_ref().filter(|_| pass.updates_weights()) {
            parameters.allocate_moments(scoring.settings.optimizer.moments()).await?;
        }
        Self::from_plan(parameters, plan).await
    }

    pub async fn from_plan(parameters: &DeviceParameters, plan: Plan) -> Result<Self> {
        let (gpu, mut kernels) = (&parameters.gpu, Vec::new());
        for Dispatch { shader, .. } in &plan.dispatches {
            kernels.push(Kernel::get(gpu, shader.into(), shader.render()).await?);
        }
        gpu.catch_errors(|| {
            use Resource::*;
            let master_weights = &parameters.master_weights;
            let half_weights = parameters.half_weights.as_ref().unwrap_or(master_weights);
            let shared = [
                (Weights, if plan.half { half_weights } else { master_weights }),
                (HalfWeights, half_weights),
                (Entries, master_weights),
                (MasterWeights, master_weights),
                (Status, &parameters.status),
            ];
            let moments = [FirstMoment, SecondMoment].into_iter().zip(&parameters.moments);
            let shared = shared.into_iter().chain(moments);
            let mut buffers = Vec::from_iter(shared.map(|(name, buffer)| (name, buffer.clone())));
            for &(resource, size) in &plan.buffer_sizes {
                let size = size * parameters.member_count();
                buffers.push((resource, gpu.create_storage(&format!("{resource:?}"), size)));
            }
            for (resource, contents) in [
                (ClassWeights, bytemuck::cast_slice(&plan.class_weights)),
                (Levels, bytemuck::cast_slice(&parameters.layout.lookup.levels)),
            ] {
                let buffer = gpu.create_storage(&format!("{resource:?}"), <[u8]>::len(contents));
                gpu.queue().write_buffer(&buffer, 0, contents);
                buffers.push((resource, buffer));
            }
            let layer_indices = (0..=plan.network.header.depth)
                .map(|index| [index; UNIFORM_ALIGNMENT / 4])
                .collect::<Vec<_>>();
            Self {
                buffers,
                network: gpu.create_uniform("network", &plan.network.to_bytes()),
                layer_indices: gpu
                    .create_uniform("layers", bytemuck::cast_slice(layer_indices.as_flattened())),
                gpu: gpu.clone(),
                plan,
                kernels,
            }
        })
        .await
    }

    pub fn micro_batch_stride(&self) -> usize {
        MicroBatch::get_stride(self.gpu.capabilities.member_count)
    }

    /// A buffer that is not external.
    pub fn get_buffer(&self, resource: Resource) -> &wgpu::Buffer {
        let entry = self.buffers.iter().find(|(name, _)| *name == resource);
        &entry.expect("callers bind the resources that a program does not own").1
    }

    /// `micro_batches` is a uniform buffer with entries [`Self::micro_batch_stride`] apart.
    pub fn bind(
        &self,
        micro_batches: &wgpu::Buffer,
        external: &[(Resource, wgpu::BufferBinding<'_>)],
    ) -> Bindings {
        let get_entry = |buffer, index: usize, size: usize| wgpu::BufferBinding {
            buffer,
            offset: (index * size) as u64,
            size: wgpu::BufferSize::new(size as u64),
        };
        let find_buffer = |resource| match external.iter().find(|(name, _)| *name == resource) {
            Some((_, buffer)) => buffer.clone(),
            None => self.get_buffer(resource).as_entire_buffer_binding(),
        };
        let per_dispatch =
            self.plan.dispatches.iter().zip(&self.kernels).map(|(dispatch, kernel)| {
                let bindings = dispatch.shader.bindings.iter();
                let storage =
                    bindings.map(|(&resource, binding)| (binding.slot, find_buffer(resource)));
                let layer = get_entry(&self.layer_indices, dispatch.layer_index, UNIFORM_ALIGNMENT);
                kernel.create_bind_group(&self.gpu, 1, storage.chain([(0, layer)]))
            });
        let common = [
            (0, get_entry(micro_batches, 0, self.micro_batch_stride())),
            (1, self.network.as_entire_buffer_binding()),
        ];
        Bindings {
            per_dispatch: per_dispatch.collect(),
            common: self.kernels[0].create_bind_group(&self.gpu, 0, common),
            indirect_arguments: None,
        }
    }

    /// The dispatches of a micro-batch, which include the update if it is the last of its batch.
    pub fn get_dispatch_range(&self, ends_batch: bool) -> Range<usize> {
        0..if ends_batch { self.plan.dispatches.len() } else { self.plan.update_start }
    }

    /// Records some dispatches for `micro_batch`, which is entry `slot` of the bound buffer.
    pub fn record(
        &self,
        commands: &mut wgpu::ComputePass<'_>,
        bindings: &Bindings,
        slot: usize,
        micro_batch: &MicroBatch,
        dispatches: Range<usize>,
    ) {
        commands.set_bind_group(0, &bindings.common, &[(slot * self.micro_batch_stride()) as u32]);
        for index in dispatches {
            let Dispatch { grid, shader, .. } = &self.plan.dispatches[index];
            if grid.skips_first && micro_batch.position == 0 {
                continue;
            }
            commands.set_pipeline(&self.kernels[index].pipeline);
            commands.set_bind_group(1, &bindings.per_dispatch[index], &[]);
            if let Some(arguments) = &bindings.indirect_arguments {
                let offset = (slot * self.plan.dispatches.len() + index) * INDIRECT_ARGUMENTS_BYTES;
                commands.dispatch_workgroups_indirect(arguments, offset as u64);
            } else {
                let count = grid.count_workgroups(micro_batch.padded_row_count as usize) as u32;
                let (x, y) = (count.min(shader.grid_width), count.div_ceil(shader.grid_width));
                commands.dispatch_workgroups(x, y, shader.member_count as u32);
            }
        }
    }
}

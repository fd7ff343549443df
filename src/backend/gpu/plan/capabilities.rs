//! What a plan needs to know of an adapter.

use serde::Serialize;

use crate::Result;
use crate::backend::gpu::Tuning;
use crate::backend::gpu::shader::{Shader, Template};
use crate::error::ensure;

/// The workgroup size of the element-wise kernels.
pub(super) const WORKGROUP_SIZE: usize = 128;

#[derive(Clone, Debug)]
pub(in crate::backend::gpu) struct Capabilities {
    pub limits: wgpu::Limits,
    pub tuning: Tuning,
    pub half: bool,
    /// The networks that share the device's buffers and dispatches.
    pub member_count: usize,
    /// The cooperative matrices that have passed their trial, if any.
    pub fragment: Option<Fragment>,
}

/// The form of an adapter's cooperative matrices.
#[derive(Clone, Copy, Debug, Serialize)]
pub(in crate::backend::gpu) struct Fragment {
    /// The row and column count.
    pub size: usize,
    /// The maximum invocation count of a subgroup.
    pub subgroup_size: usize,
    /// Whether loads and stores must address scalars: see `shaders/fragment_memory.wgsl`.
    pub scalar_pointers: bool,
}

impl Capabilities {
    /// The cooperative matrices, if plans are to use them.
    pub fn get_enabled_fragment(&self) -> Option<Fragment> {
        self.fragment.filter(|_| self.half && self.tuning.cooperative)
    }

    pub fn grid_width(&self) -> u32 {
        self.limits.max_compute_workgroups_per_dimension.min(1 << 15)
    }

    /// A shader with the settings that depend on the device.
    pub fn create_shader(&self, template: Template) -> Shader {
        Shader {
            template,
            grid_width: self.grid_width(),
            bounds_checks: self.tuning.bounds_checks,
            workgroup_size: WORKGROUP_SIZE,
            lane_count: 1,
            half: self.half,
            member_count: self.member_count,
            ..Shader::default()
        }
    }

    /// One member's part of the memory and the parallelism.
    pub fn divide_among_members(&self) -> Self {
        let (mut divided, count) = (self.clone(), self.member_count);
        divided.limits.max_storage_buffer_binding_size = (self.max_binding_size() / count) as u64;
        divided.tuning.invocations = self.tuning.invocations.div_ceil(count);
        for tile in &mut divided.tuning.cooperative_fused {
            tile.workgroup_count = tile.workgroup_count.div_ceil(count);
        }
        divided
    }

    /// In bytes. Shaders index with 32 bits, and some drivers with 31.
    pub fn max_binding_size(&self) -> usize {
        let limit = self.limits.max_storage_buffer_binding_size.min(self.limits.max_buffer_size);
        limit.min(i32::MAX as u64) as usize
    }
}

/// No kernel binds more storage buffers than this, which is WebGPU's default limit.
pub(in crate::backend::gpu) const MAX_STORAGE_BUFFERS: usize = 8;

pub(in crate::backend::gpu) fn check_storage_buffers(
    count: usize,
    limits: &wgpu::Limits,
) -> Result<()> {
    let limit = limits.max_storage_buffers_per_shader_stage;
    ensure!(
        count <= limit as usize,
        Device,
        "the kernels bind {count} storage buffers, but this GPU allows {limit}"
    );
    Ok(())
}

//! A wgpu device: what it can do, and catching its errors.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::kernel::Kernel;
use super::plan::{Capabilities, Fragment, Pass, Plan, TargetKind, check_parameter_size};
use super::tuning::Tuning;
use crate::backend::layout::Layout;
use crate::network::{Architecture, StepSettings, Work};
use crate::platform::{self, Waiter};
use crate::{Error, Result};

/// A wgpu device and its queue. Clones share them, and the pipelines that have been compiled.
#[derive(Clone, Debug)]
pub struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pub(super) info: wgpu::AdapterInfo,
    /// The cooperative matrices that the adapter reports.
    pub(super) reported_fragment: Option<Fragment>,
    /// Whether an application opened the device, and so chose its features.
    pub(super) is_borrowed: bool,
    /// How long it took to open, or 0 if an application did that.
    pub(crate) opening_seconds: f64,
    pub(super) capabilities: Capabilities,
    /// Compiled kernels, by their source.
    pub(super) kernels: Arc<Mutex<HashMap<String, Kernel>>>,
    pub(super) waiter: Waiter,
    #[cfg(test)]
    pub(super) wait_count: Arc<std::sync::atomic::AtomicUsize>,
}

impl Gpu {
    /// Works on the application's own device. Default limits and no optional features are enough,
    /// and its error handlers are left alone.
    pub fn from_device(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        let info = device.adapter_info();
        Self {
            capabilities: Capabilities {
                limits: device.limits(),
                tuning: Tuning::for_adapter(&info),
                half: false,
                member_count: 1,
                fragment: None,
            },
            device: device.clone(),
            queue: queue.clone(),
            info,
            reported_fragment: None,
            is_borrowed: true,
            opening_seconds: 0.0,
            kernels: Arc::default(),
            waiter: Waiter::default(),
            #[cfg(test)]
            wait_count: Arc::default(),
        }
    }

    /// The same device with another tuning, such as a [`SavedTuning`](super::SavedTuning)'s.
    #[must_use]
    pub fn with_tuning(mut self, tuning: Tuning) -> Self {
        self.capabilities.tuning = tuning;
        self
    }

    /// Rejects a network whose parameters this device cannot bind.
    pub(crate) fn check_memory_limits(
        &self,
        architecture: &Architecture,
        member_count: usize,
    ) -> Result<()> {
        let capabilities = Capabilities { member_count, ..self.capabilities.clone() };
        check_parameter_size(&Layout::for_gpu(architecture), &capabilities)
    }

    /// The dispatches of a training step, as text. Steps with the same text run the same work.
    #[cfg_attr(target_family = "wasm", expect(dead_code, reason = "only tuning uses it"))]
    pub(crate) fn describe_training_plan(
        &self,
        architecture: &Architecture,
        settings: StepSettings,
    ) -> Result<String> {
        let pass = Pass::for_dataset(settings, Work::Train, TargetKind::Values, false);
        Ok(Plan::new(architecture, &pass, &self.capabilities)?.to_string())
    }

    /// The adapter with its driver, as a bug report should name it.
    pub fn describe(&self) -> String {
        format!("{self} (driver: {})", describe_driver(&self.info))
    }

    /// The tuning in use.
    pub fn tuning(&self) -> &Tuning {
        &self.capabilities.tuning
    }

    /// The side of the cooperative matrices in use, if any are.
    pub fn cooperative_matrix_side(&self) -> Option<usize> {
        self.capabilities.get_enabled_fragment().map(|fragment| fragment.size)
    }

    /// How many pipelines have been compiled for it so far.
    pub fn pipeline_count(&self) -> usize {
        self.kernels.lock().map_or(0, |kernels| kernels.len())
    }

    /// The wgpu device.
    pub fn device(&self) -> &wgpu::Device {
        &self.device
    }

    /// Its queue.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.queue
    }

    /// Whether the adapter is a program on the CPU, such as lavapipe or WARP.
    pub fn is_software(&self) -> bool {
        self.info.device_type == wgpu::DeviceType::Cpu
    }

    pub(super) fn create_buffer(
        &self,
        label: &str,
        bytes: usize,
        usage: wgpu::BufferUsages,
    ) -> wgpu::Buffer {
        let size = bytes.max(4) as u64;
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some(label),
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    /// A zeroed storage buffer that can be copied to and from.
    pub(super) fn create_storage(&self, label: &str, bytes: usize) -> wgpu::Buffer {
        use wgpu::BufferUsages as Usage;
        self.create_buffer(label, bytes, Usage::STORAGE | Usage::COPY_DST | Usage::COPY_SRC)
    }

    pub(super) fn create_uniform(&self, label: &str, contents: &[u8]) -> wgpu::Buffer {
        let buffer = self.create_buffer(
            label,
            contents.len(),
            wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
        );
        self.queue.write_buffer(&buffer, 0, contents);
        buffer
    }

    /// Runs `work`, and returns the errors that wgpu would otherwise pass to the device's handler,
    /// which panics by default.
    pub(super) fn catch_errors<T, W: FnOnce() -> T>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let [outer, middle, inner] =
            [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let value = work();
        let queue = self.queue.clone();
        let errors = [inner.pop(), middle.pop(), outer.pop()];
        async move {
            for error in errors {
                match error.await {
                    Some(wgpu::Error::OutOfMemory { .. }) => return Err(Error::OutOfMemory),
                    // A lost device returns invalid buffers without an error, and their use fails.
                    Some(_) if platform::submit(&queue, None).is_none() => {
                        return Err(Error::lost("it accepts no more work"));
                    }
                    Some(error) => {
                        return Err(Error::Device(format!("the GPU rejected the work: {error}")));
                    }
                    None => {}
                }
            }
            Ok(value)
        }
    }
}

impl std::fmt::Display for Gpu {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&platform::adapter_name(&self.info))?;
        let suffixes = [
            (self.is_software(), ", a software adapter"),
            (self.capabilities.half, ", in f16"),
            (self.capabilities.get_enabled_fragment().is_some(), " with cooperative matrices"),
        ];
        suffixes
            .iter()
            .filter(|(applies, _)| *applies)
            .try_for_each(|(_, suffix)| formatter.write_str(suffix))
    }
}

pub(super) fn describe_driver(info: &wgpu::AdapterInfo) -> String {
    format!("{} {}", info.driver, info.driver_info).trim().into()
}

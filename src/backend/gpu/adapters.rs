//! Finding an adapter, and opening a device on it.

use std::sync::OnceLock;

use super::Gpu;
use super::plan::{MAX_STORAGE_BUFFERS, check_storage_buffers};
use crate::{Error, Result, platform};

impl Gpu {
    /// The adapters of this machine, best first. `WGPU_BACKEND` narrows them.
    pub async fn adapters() -> Vec<wgpu::Adapter> {
        // Debug builds would otherwise turn off DX12's shader optimiser.
        let descriptor = wgpu::InstanceDescriptor {
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        };
        let mut adapters = platform::adapters(descriptor.with_env()).await;
        adapters.retain(|adapter| {
            adapter
                .get_downlevel_capabilities()
                .flags
                .contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
        });
        adapters.sort_by_key(|adapter| {
            let info = adapter.get_info();
            let kind = match info.device_type {
                wgpu::DeviceType::DiscreteGpu => 0,
                wgpu::DeviceType::IntegratedGpu => 1,
                wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => 2,
                wgpu::DeviceType::Cpu => 3,
            };
            (kind, info.backend == wgpu::Backend::Gl)
        });
        adapters
    }

    /// Those that are not software adapters.
    pub(crate) async fn list_hardware_adapters() -> Vec<wgpu::Adapter> {
        let mut adapters = Self::adapters().await;
        adapters.retain(|adapter| adapter.get_info().device_type != wgpu::DeviceType::Cpu);
        adapters
    }

    /// What the first search for those found, with the adapters themselves if this is that search.
    /// A search loads every driver, which takes longer than a small job does.
    pub(crate) async fn get_known_hardware() -> (&'static [wgpu::AdapterInfo], Vec<wgpu::Adapter>) {
        static KNOWN: OnceLock<Vec<wgpu::AdapterInfo>> = OnceLock::new();
        if let Some(known) = KNOWN.get() {
            return (known, Vec::new());
        }
        let found = Self::list_hardware_adapters().await;
        (KNOWN.get_or_init(|| found.iter().map(wgpu::Adapter::get_info).collect()), found)
    }

    /// The best adapter that opens, which is a software one if there is no other.
    pub async fn best() -> Result<Self> {
        let create_error = || Error::Device(platform::NO_ADAPTER.into());
        Self::open_first(&Self::adapters().await)
            .await
            .map_err(|error| error.unwrap_or_else(create_error))
    }

    /// The best adapter that opens and is not a software one, if there is any.
    pub async fn hardware() -> Result<Option<Self>> {
        Ok(Self::open_first(&Self::list_hardware_adapters().await).await.ok())
    }

    /// The best adapter whose name contains `part`, in any letter case.
    pub async fn named(part: &str) -> Result<Self> {
        let mut adapters = Self::adapters().await;
        let names: Vec<String> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
        adapters.retain(|adapter| {
            adapter.get_info().name.to_lowercase().contains(&part.to_lowercase())
        });
        let create_error = || {
            Error::Device(format!(
                "no adapter's name contains {part:?}; the adapters are {names:?}"
            ))
        };
        Self::open_first(&adapters).await.map_err(|error| error.unwrap_or_else(create_error))
    }

    /// The error is the first adapter's, if there is one.
    async fn open_first(adapters: &[wgpu::Adapter]) -> std::result::Result<Self, Option<Error>> {
        let mut first_error = None;
        for adapter in adapters {
            match Self::open(adapter).await {
                Ok(gpu) => return Ok(gpu),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error)
    }

    /// Opens a device on an adapter, with all its limits and the optional features that help.
    pub async fn open(adapter: &wgpu::Adapter) -> Result<Self> {
        use wgpu::Features;
        let describe_failure = |cause: &dyn std::fmt::Display| {
            Error::Device(format!("cannot open the GPU {}: {cause}", adapter.get_info().name))
        };
        check_storage_buffers(MAX_STORAGE_BUFFERS, &adapter.limits())
            .map_err(|cause| describe_failure(&cause))?;
        let optional_features = Features::SHADER_F16
            | Features::TIMESTAMP_QUERY
            | Features::SUBGROUP
            | Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & optional_features,
            required_limits: adapter.limits(),
            // SAFETY: cooperative matrices are the one experimental feature requested. They are used
            // only in f16, on whole fragments of padded arrays, and after a trial step has matched
            // the reference.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..Default::default()
        };
        let started = web_time::Instant::now();
        let (device, queue) =
            adapter.request_device(&descriptor).await.map_err(|cause| describe_failure(&cause))?;
        let mut gpu = Self::from_device(&device, &queue);
        (gpu.is_borrowed, gpu.reported_fragment) =
            (false, super::cooperative::find_fragment(adapter));
        gpu.opening_seconds = started.elapsed().as_secs_f64();
        Ok(gpu)
    }
}

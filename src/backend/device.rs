//! Choosing where to run.

use std::sync::Arc;

use super::gpu::{Gpu, Precision};
use crate::Result;
use crate::error::ensure;
use crate::platform::{ThreadPool, cores, pool};

/// Where networks run: a GPU, the CPU, or the f64 reference. Clones share the device.
///
/// ```
/// use wgpu_mlp::Device;
///
/// println!("running on {}", Device::auto()?);
/// assert_eq!(Device::cpu_with_threads(2)?.to_string(), "CPU (2 threads)");
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Device {
    pub(super) kind: Kind,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Reference,
    Cpu(Arc<ThreadPool>),
    Gpu(Box<Gpu>),
}

impl Device {
    /// The most threads that the CPU backend takes.
    pub const MAX_THREADS: usize = 1024;

    /// The best hardware GPU, or else the CPU, which is far faster than a software adapter.
    pub async fn auto_async() -> Result<Self> {
        match Gpu::hardware().await? {
            Some(gpu) => Ok(gpu.into()),
            None => Self::cpu(),
        }
    }

    /// The best GPU, which is a software adapter if there is no other. See [`Gpu`] for more ways.
    pub async fn gpu_async() -> Result<Self> {
        Gpu::best().await.map(Self::from)
    }

    /// The CPU, on all its cores.
    pub fn cpu() -> Result<Self> {
        Self::cpu_with_threads(cores())
    }

    /// The CPU, on this many threads.
    pub fn cpu_with_threads(threads: usize) -> Result<Self> {
        let most = Self::MAX_THREADS;
        ensure!(
            (1..=most).contains(&threads),
            Settings,
            "threads must be from 1 to {most}, not {threads}"
        );
        Ok(Self { kind: Kind::Cpu(pool(threads)?) })
    }

    /// Plain loops in f64: slow, and the standard that the others are tested against.
    pub fn reference() -> Self {
        Self { kind: Kind::Reference }
    }

    /// The same device at another precision. Only a GPU has [`Precision::F16`].
    pub async fn with_precision_async(self, precision: Precision) -> Result<Self> {
        if let Kind::Gpu(gpu) = self.kind {
            return gpu.with_precision(precision).await.map(Self::from);
        }
        ensure!(
            precision == Precision::F32,
            Device,
            "f16 needs a GPU, but the device is the {self}\n  choose a GPU, or leave the precision at f32"
        );
        Ok(self)
    }

    /// Runs other work, such as reading a table, on this device's threads if it has any.
    pub(crate) fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.kind {
            Kind::Cpu(pool) => pool.install(work),
            _ => work(),
        }
    }

    /// The GPU, if this is one.
    pub fn as_gpu(&self) -> Option<&Gpu> {
        if let Kind::Gpu(gpu) = &self.kind { Some(gpu) } else { None }
    }
}

impl From<Gpu> for Device {
    fn from(gpu: Gpu) -> Self {
        Self { kind: Kind::Gpu(Box::new(gpu)) }
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.kind {
            Kind::Reference => write!(formatter, "reference (f64)"),
            Kind::Cpu(pool) => match pool.current_num_threads() {
                1 => write!(formatter, "CPU (1 thread)"),
                threads => write!(formatter, "CPU ({threads} threads)"),
            },
            Kind::Gpu(gpu) => gpu.fmt(formatter),
        }
    }
}

//! Choosing a device by name and to suit a job, as the command does.

use super::Device;
use super::gpu::{Crossover, Gpu, Precision, SavedTuning};
use crate::Result;
use crate::network::{Architecture, FitOptions};
use crate::platform::{adapter_name, cores};

/// A device as a user asks for it. Unlike [`Device::auto`], it applies a [`SavedTuning`], and
/// leaves a small job on the CPU.
///
/// ```
/// use wgpu_mlp::{Activation::*, Architecture, DeviceOptions, Workload};
///
/// let architecture = Architecture::new(4).layer(16, Relu).layer(1, Identity);
/// let choice = DeviceOptions::default().open(Some(&Workload::prediction(&architecture, 100)))?;
/// assert!(choice.device.as_gpu().is_none());
/// choice.notes.iter().for_each(|note| println!("{note}"));
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeviceOptions {
    /// `auto`, `cpu`, `gpu`, `reference`, or part of an adapter's name.
    pub name: String,
    /// Only a GPU has [`Precision::F16`].
    pub precision: Precision,
    /// Threads for the CPU, or `None` for all its cores.
    pub threads: Option<usize>,
}

impl Default for DeviceOptions {
    fn default() -> Self {
        Self { name: "auto".into(), precision: Precision::F32, threads: None }
    }
}

/// What a device is wanted for.
#[derive(Clone, Copy, Debug)]
pub struct Workload<'a> {
    /// The network.
    pub architecture: &'a Architecture,
    /// The floating-point operations of the whole job.
    pub flops: f64,
    /// How many such networks run at once.
    pub members: usize,
}

impl<'a> Workload<'a> {
    /// A whole run on this many rows.
    pub fn training(architecture: &'a Architecture, rows: usize, options: &FitOptions) -> Self {
        // An update is bound by memory. It takes about as long as this many operations a parameter.
        let update = 40.0 * architecture.shapes().map(|(a, b)| a * b).sum::<usize>() as f64;
        let steps = rows.div_ceil(options.batch.max(1)) as f64;
        let epoch = rows as f64 * (architecture.training_flops() + 3.0 * lookups(architecture))
            + steps * update;
        Self {
            architecture,
            flops: options.length(steps as usize) as f64 / steps * epoch,
            members: 1,
        }
    }

    /// A forward pass over this many rows.
    pub fn prediction(architecture: &'a Architecture, rows: usize) -> Self {
        Self {
            architecture,
            flops: rows as f64 * (architecture.forward_flops() + lookups(architecture)),
            members: 1,
        }
    }

    /// The same for each member of an ensemble.
    #[must_use]
    pub fn times(self, members: usize) -> Self {
        Self { flops: self.flops * members as f64, members: self.members * members, ..self }
    }
}

/// The operations that take about as long as a row's lookups, which are bound by memory too.
fn lookups(architecture: &Architecture) -> f64 {
    100.0 * architecture.lookup().corners() as f64
}

/// A device, and what a user should know of how it was chosen.
#[derive(Clone, Debug)]
pub struct Choice {
    /// The device.
    pub device: Device,
    /// Why adapters were passed over, or a saved tuning ignored.
    pub notes: Vec<String>,
}

impl DeviceOptions {
    /// Opens the device. `auto` takes the best hardware GPU that can do the job, unless the CPU
    /// would finish it before that GPU had started.
    pub async fn open_async(&self, workload: Option<&Workload<'_>>) -> Result<Choice> {
        let mut notes = Vec::new();
        let device = match self.name.as_str() {
            "auto" => self.automatic(workload, &mut notes).await?,
            "cpu" => self.cpu().await?,
            "reference" => Device::reference().with_precision_async(self.precision).await?,
            name => {
                let gpu = if name == "gpu" { Gpu::best().await } else { Gpu::named(name).await }?;
                let saved = saved_tuning(&gpu.device().adapter_info(), &mut notes);
                self.prepare(gpu, saved).await?.into()
            }
        };
        Ok(Choice { device, notes })
    }

    /// The CPU with the threads asked for, for the work that comes before a device is chosen.
    pub(crate) fn host(&self) -> Result<Device> {
        Device::cpu_with_threads(self.threads.unwrap_or_else(cores))
    }

    async fn cpu(&self) -> Result<Device> {
        self.host()?.with_precision_async(self.precision).await
    }

    async fn prepare(&self, gpu: Gpu, saved: Option<SavedTuning>) -> Result<Gpu> {
        let gpu = saved.into_iter().fold(gpu, |gpu, saved| gpu.with_tuning(saved.tuning));
        gpu.with_precision(self.precision).await
    }

    async fn automatic(
        &self,
        job: Option<&Workload<'_>>,
        notes: &mut Vec<String>,
    ) -> Result<Device> {
        let ((known, mut adapters), mut first_refusal) = (Gpu::get_known_hardware().await, None);
        for info in known {
            let saved = saved_tuning(info, notes);
            let Crossover { startup_seconds, cpu_flops } =
                saved.as_ref().map_or_else(Crossover::default, |saved| saved.crossover);
            let share =
                self.threads.map_or(1.0, |threads| threads as f64 / cores() as f64).min(1.0);
            let cpu_seconds = job.map_or(f64::MAX, |job| job.flops / (share * cpu_flops));
            if self.precision == Precision::F32 && cpu_seconds < startup_seconds {
                notes.push(format!(
                    "taking the CPU: it needs about {:.2} s for this job, and {} would need \
                     {startup_seconds:.2} s to start",
                    cpu_seconds.max(0.01),
                    adapter_name(info)
                ));
                return self.cpu().await;
            }
            if adapters.is_empty() {
                adapters = Gpu::list_hardware_adapters().await;
            }
            let Some(at) = adapters.iter().position(|it| it.get_info() == *info) else { continue };
            let adapter = adapters.remove(at);
            let opened = async {
                let gpu = self.prepare(Gpu::open(&adapter).await?, saved).await?;
                job.map_or(Ok(()), |job| gpu.check_memory_limits(job.architecture, job.members))
                    .map(|()| gpu)
            };
            match opened.await {
                Ok(gpu) => return Ok(gpu.into()),
                Err(refusal) => {
                    let cause = refusal.headline();
                    notes.push(format!("passing over {}: {cause}", adapter_name(info)));
                    first_refusal.get_or_insert(refusal);
                }
            }
        }
        // If the CPU cannot serve either, the GPU's reason is the one that helps.
        self.cpu().await.map_err(|refusal| first_refusal.unwrap_or(refusal))
    }
}

fn saved_tuning(adapter: &wgpu::AdapterInfo, notes: &mut Vec<String>) -> Option<SavedTuning> {
    let loaded = SavedTuning::load(adapter);
    loaded.map_err(|reason| notes.push(format!("ignoring {reason}; tune again"))).ok()?
}

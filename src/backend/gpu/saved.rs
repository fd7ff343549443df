//! The result of tuning an adapter, as it is kept in the user's cache directory.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::context::describe_driver;
use super::{Gpu, Tuning};
use crate::{Error, Result, write_atomically};

/// What decides whether a job is too small for a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crossover {
    /// From opening the device to the end of a first step, most of which is compiling pipelines.
    pub startup_seconds: f64,
    /// The operations that the CPU does in a second of training, on all its cores.
    pub cpu_flops: f64,
}

impl Default for Crossover {
    /// Cautious guesses, for a machine that has not been tuned. Small steps use few cores.
    fn default() -> Self {
        let cores = crate::platform::cores().min(4);
        Self { startup_seconds: 0.5, cpu_flops: 4e10 * cores as f64 }
    }
}

/// What [`tune`](crate::tune) has found for one adapter, driver and version of this library.
///
/// ```
/// use wgpu_mlp::gpu::{Gpu, SavedTuning};
///
/// let mut gpu = pollster::block_on(Gpu::best())?;
/// match SavedTuning::load(&gpu.device().adapter_info()) {
///     Ok(Some(saved)) => gpu = gpu.with_tuning(saved.tuning),
///     Ok(None) => println!("{gpu} has not been tuned"),
///     Err(reason) => println!("ignoring {reason}"),
/// }
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedTuning {
    #[serde(flatten)]
    key: TuningKey,
    /// The fastest tuning that agreed with the reference.
    pub tuning: Tuning,
    /// How soon this GPU pays for starting it.
    pub crossover: Crossover,
}

/// What a tuning is valid for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct TuningKey {
    adapter: String,
    driver: String,
    version: String,
}

impl TuningKey {
    fn new(info: &wgpu::AdapterInfo) -> Self {
        Self {
            adapter: format!("{} ({:?}, {:?})", info.name, info.device_type, info.backend),
            driver: describe_driver(info),
            version: env!("CARGO_PKG_VERSION").into(),
        }
    }

    /// One file for each adapter, so that a new driver's result replaces the old one's.
    fn get_path(&self) -> Option<PathBuf> {
        let words = self.adapter.split(|letter: char| !letter.is_ascii_alphanumeric());
        let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        Some(dirs::cache_dir()?.join("wgpu-mlp").join(name.to_lowercase() + ".json"))
    }
}

impl SavedTuning {
    #[cfg_attr(target_family = "wasm", expect(dead_code, reason = "only tuning makes one"))]
    pub(crate) fn new(gpu: &Gpu, tuning: Tuning, crossover: Crossover) -> Self {
        Self { key: TuningKey::new(&gpu.device().adapter_info()), tuning, crossover }
    }

    /// The result saved for an adapter, if there is one. One that is damaged, or was found with
    /// another driver or version, is an error.
    pub fn load(adapter: &wgpu::AdapterInfo) -> Result<Option<Self>> {
        let current = TuningKey::new(adapter);
        let Some(path) = current.get_path().filter(|path| path.exists()) else { return Ok(None) };
        let bytes = std::fs::read(&path).map_err(Error::reading(&path))?;
        let create_corruption_error =
            |cause| Error::file(&path, format!("the tuning is damaged: {cause}"));
        let stored: TuningKey = serde_json::from_slice(&bytes)
            .map_err(|cause| create_corruption_error(cause.to_string()))?;
        if stored != current {
            let TuningKey { driver, version, .. } = stored;
            let found = format!("the tuning is stale: it is for {driver:?} and version {version}");
            return Err(Error::file(&path, found));
        }
        let saved: Self = serde_json::from_slice(&bytes)
            .map_err(|cause| create_corruption_error(cause.to_string()))?;
        let Crossover { startup_seconds, cpu_flops } = saved.crossover;
        // No adapter allows more than this. A plan skips the tiles that its own does not.
        let max_limits = wgpu::Limits {
            max_compute_invocations_per_workgroup: 1024,
            max_compute_workgroup_size_x: 1024,
            max_compute_workgroup_storage_size: 64 << 10,
            ..Default::default()
        };
        let mut tiles =
            saved.tuning.layered.iter().chain(&saved.tuning.gradient).chain(&saved.tuning.fused);
        let is_valid =
            saved.tuning.is_usable(&max_limits) && tiles.all(|tile| tile.is_valid(&max_limits));
        match is_valid && startup_seconds > 0.0 && cpu_flops > 0.0 {
            true => Ok(Some(saved)),
            false => Err(create_corruption_error("it holds impossible values".into())),
        }
    }

    /// Writes it where [`Self::load`] looks, and returns that path.
    pub fn save(&self) -> Result<PathBuf> {
        let create_error =
            || Error::Settings("this user has no cache directory to keep a tuning in".into());
        let path = self.key.get_path().ok_or_else(create_error)?;
        path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(Error::writing(&path))?;
        let text = serde_json::to_vec_pretty(self).map_err(|cause| Error::file(&path, cause))?;
        write_atomically(&path, &text).map(|()| path)
    }
}

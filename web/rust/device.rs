//! Opening a device, timing it, and checking it.

use serde::Deserialize;
use serde_json::json;
use wasm_bindgen::prelude::*;
use wgpu_mlp::bench::{Agreement, WORKLOADS, time_training};
use wgpu_mlp::gpu::Tuning;
use wgpu_mlp::{Activation, Architecture, DeviceOptions, HashGrid, Loss, Mlp, Placement};

use crate::Result;

#[wasm_bindgen]
pub struct Device(pub(crate) wgpu_mlp::Device);

/// With no device, one is chosen to suit each job.
pub fn placement(device: Option<Device>) -> Placement {
    device.map_or_else(Placement::default, |it| Placement::Given(it.0))
}

#[derive(Deserialize)]
struct Workload {
    layers: Vec<usize>,
    batch: usize,
    loss: Loss,
    activation: Option<Activation>,
    #[serde(default)]
    grid: bool,
}

impl Workload {
    fn architecture(&self) -> Architecture {
        let (&inputs, widths) = self.layers.split_first().unwrap_or((&0, &[]));
        let (&outputs, hidden) = widths.split_last().unwrap_or((&0, &[]));
        let grid = self.grid.then(|| HashGrid::new(inputs.min(4)));
        let start = grid.into_iter().fold(Architecture::new(inputs), Architecture::hash_grid);
        start
            .hidden(hidden, self.activation.unwrap_or(Activation::Relu))
            .layer(outputs, Activation::Identity)
    }
}

/// The standard workloads.
#[wasm_bindgen]
pub fn workloads() -> String {
    let each = WORKLOADS.iter().map(|(name, layers, batch, loss)| {
        json!({ "name": name, "layers": layers, "batch": batch, "loss": loss })
    });
    serde_json::Value::from_iter(each).to_string()
}

#[wasm_bindgen]
impl Device {
    pub async fn open(options: String) -> Result<Device> {
        let options: DeviceOptions = serde_json::from_str(&options)?;
        Ok(Self(options.open_async(None).await?.device))
    }

    /// Another handle, for a call that uses its device up.
    pub fn share(&self) -> Device {
        Self(self.0.clone())
    }

    pub fn name(&self) -> String {
        self.0.to_string()
    }

    #[wasm_bindgen(js_name = isGpu)]
    pub fn is_gpu(&self) -> bool {
        self.0.as_gpu().is_some()
    }

    /// For tests: this GPU with the tiles for hardware. A number keeps only that one of the tiles for
    /// products, and then for the fused kernel; past those, there is nothing.
    #[wasm_bindgen(js_name = asHardware)]
    pub fn as_hardware(&self, tile: Option<usize>) -> Option<Device> {
        let mut tuning = Tuning::hardware();
        match tile.map(|at| (at, at.checked_sub(tuning.layered.len()))) {
            Some((_, Some(at))) => tuning.fused = vec![*tuning.fused.get(at)?],
            Some((at, None)) => {
                tuning.layered = vec![tuning.layered[at]];
                (tuning.gradient, tuning.fused) = (tuning.layered.clone(), Vec::new());
            }
            None => {}
        }
        Some(Self(self.0.as_gpu()?.clone().with_tuning(tuning).into()))
    }

    pub async fn time(&self, workload: String, seconds: f64) -> Result<String> {
        let own: Workload = serde_json::from_str(&workload)?;
        let timing =
            time_training(&self.0, &own.architecture(), own.loss, own.batch, seconds).await?;
        Ok(json!(timing).to_string())
    }

    #[wasm_bindgen(js_name = gradientError)]
    pub async fn gradient_error(&self, workload: String) -> Result<f64> {
        let own: Workload = serde_json::from_str(&workload)?;
        let mut mlp = Mlp::random(own.architecture(), 0)?;
        // A new grid is so near 0 that every row would sit on the kink of a ReLU.
        mlp.parameters_mut().lookup_mut().iter_mut().for_each(|entry| *entry *= 5e3);
        Ok(Agreement::new(&mlp, own.loss).await?.error(&self.0, own.batch).await?)
    }
}

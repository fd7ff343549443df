//! A model on a device: its answers, and its files.

use serde_json::json;
use wasm_bindgen::prelude::*;
use wgpu_mlp::data::Size;
use wgpu_mlp::{LoadedModel, Matrix, Placement, Predictor};

use crate::Result;
use crate::data::Data;
use crate::device::{Device, placement};

#[wasm_bindgen]
pub struct Model {
    loaded: LoadedModel,
    device: Placement,
}

#[wasm_bindgen(getter_with_clone)]
pub struct Answers {
    /// Each row's probabilities, or its values. Classes that have no probabilities have none.
    pub numbers: Vec<f64>,
    pub classes: Vec<u32>,
    pub notes: Vec<String>,
}

impl Model {
    pub(crate) fn new(model: wgpu_mlp::Model, device: Placement) -> Result<Self> {
        Ok(Self { loaded: LoadedModel::new(model, device.clone())?, device })
    }
}

#[wasm_bindgen]
impl Model {
    pub fn load(bytes: &[u8], device: Option<Device>) -> Result<Model> {
        Self::new(wgpu_mlp::Model::from_bytes(bytes)?, placement(device))
    }

    pub fn save(&self) -> Result<Vec<u8>> {
        Ok(self.loaded.model().to_bytes()?)
    }

    pub fn describe(&self) -> String {
        let model = self.loaded.model();
        let (network, table) = (model.mlp.architecture(), model.encoding.as_ref());
        let facts = json!({
            "inputs": network.inputs(),
            "widths": Vec::from_iter(network.layers().iter().map(|layer| layer.width)),
            "classes": model.classes,
            "columns": table.map(|it| Vec::from_iter(it.features().map(|(name, _)| name))),
            "dates": Vec::from_iter(table.iter().flat_map(|it| it.dates())),
            "picture": model.picture,
        });
        facts.to_string()
    }

    pub async fn predict(&mut self, Data(data): Data) -> Result<Answers> {
        let (outputs, notes) = self.loaded.outputs_async(data).await?;
        let model = self.loaded.model();
        let rows = outputs.iter().filter(|_| !model.classes.is_empty());
        let classes = rows.map(|row| model.loss.class_of(row) as u32).collect();
        Ok(Answers { numbers: model.numbers(&outputs).unwrap_or_default().0, classes, notes })
    }

    /// Every layer's activations, one layer after another.
    pub async fn activations(&self, inputs: Vec<f32>) -> Result<Vec<f32>> {
        let model = self.loaded.model();
        let inputs = Matrix::new(inputs, model.mlp.architecture().inputs())?;
        let layers = Predictor::new_async(&wgpu_mlp::Device::cpu()?, &model.mlp)
            .await?
            .trace_async(&inputs)
            .await?;
        Ok(layers.iter().flat_map(|layer| layer.a.values()).copied().collect())
    }

    pub async fn render(&self, width: usize, height: usize) -> Result<Vec<u8>> {
        let size = Some(Size { width, height });
        Ok(self.loaded.model().render_async(size, self.device.clone()).await?.to_rgba())
    }

    pub fn wgsl(&self) -> Result<String> {
        Ok(self.loaded.model().to_wgsl()?)
    }

    #[wasm_bindgen(js_name = wgslParameters)]
    pub fn wgsl_parameters(&self) -> Result<Option<Vec<f32>>> {
        Ok(self.loaded.model().wgsl_parameters()?)
    }
}

//! Importing a PyTorch state dict from safetensors.

use std::path::Path;

use super::layer_order::{self, Linear};
use super::tensors::TensorFile;
use crate::error::ensure;
use crate::estimator::Model;
use crate::network::{Activation, Architecture, Mlp, Parameters};
use crate::{Error, Result};

impl Model {
    /// Reads the `Linear` layers of a state dict, in the numeric order of their names or, where
    /// those have no numbers, in the one order that their shapes and names allow. Layers may lack a
    /// bias, and tensors may be f16, bf16, f32 or f64.
    ///
    /// A state dict does not hold activations, so `activations` gives them: one for all hidden
    /// layers, one for each, or one for each layer including the last. Several outputs with no
    /// activation are taken as the logits of classes, and others as numbers;
    /// [`Model::new`] says otherwise.
    pub fn import_state_dict(path: impl AsRef<Path>, activations: &[Activation]) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(Error::reading(path))?;
        let file = TensorFile::parse(path, &bytes)?;
        if file.metadata.contains_key(super::file::KEY) {
            return Err(Error::file(path, "it is a wgpu-mlp model already, and needs no import"));
        }
        let layers = linear_layers(&file)?;
        let (given, hidden) = (activations.len(), layers.len() - 1);
        ensure!(
            given > 0 || hidden == 0,
            Settings,
            "a state dict does not say which activation follows its {hidden} hidden layers\n  pass `activations`"
        );
        ensure!(
            given <= 1 || given == hidden || given == hidden + 1,
            Settings,
            "there are {given} activations for {hidden} hidden layers: give one, or one for each"
        );
        let (mut architecture, mut values) = (Architecture::new(layers[0].columns), Vec::new());
        for (index, Linear { name, rows, columns }) in layers.iter().enumerate() {
            let own = activations.get(index).filter(|_| given > 1);
            let activation = own.or(activations.first().filter(|_| index < hidden));
            architecture =
                architecture.layer(*rows, activation.copied().unwrap_or(Activation::Identity));
            values.extend(file.floats(&format!("{name}weight"), &[*rows, *columns])?);
            let bias = format!("{name}bias");
            values.extend(if file.tensors.tensor(&bias).is_ok() {
                file.floats(&bias, &[*rows])?
            } else {
                vec![0.0; *rows]
            });
        }
        architecture.validate().map_err(|cause| Error::file(path, cause))?;
        let parameters = Parameters::from_values(&architecture, values);
        let model = Self::imported(Mlp::from_parts(architecture, parameters));
        model.validate().map_err(|cause| Error::file(path, cause))?;
        Ok(model)
    }
}

/// Each layer, in order.
fn linear_layers(file: &TensorFile<'_>) -> Result<Vec<Linear>> {
    let mut tensors = file.tensors.tensors();
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    let mut layers = Vec::new();
    for (name, tensor) in &tensors {
        let has_weight = |stem| {
            file.tensors.tensor(&format!("{stem}weight")).is_ok_and(|it| it.shape().len() == 2)
        };
        match (name.strip_suffix("weight"), tensor.shape()) {
            (Some(stem), &[rows, columns]) if rows > 0 && columns > 0 => {
                layers.push(Linear { name: stem.into(), rows, columns })
            }
            _ if name.strip_suffix("bias").is_some_and(has_weight) => {}
            (_, shape) => {
                let fault = format!(
                    "the tensor {name:?}, of shape {shape:?}, is not the weight or bias of a Linear layer"
                );
                return Err(Error::file(
                    file.path,
                    format!(
                        "{fault}\n  only plain MLPs can be imported: no normalisation or convolution"
                    ),
                ));
            }
        }
    }
    layer_order::arrange(layers).map_err(|cause| Error::file(file.path, cause))
}

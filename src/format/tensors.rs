//! Parameters as safetensors tensors, under the names that `nn.Sequential` gives them.

use std::collections::HashMap;
use std::path::Path;

use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use crate::network::{Architecture, Parameters};
use crate::{Error, Result};

/// The name and shape of each tensor, in the order of [`Parameters::values`].
fn layout(
    prefix: &str,
    shapes: impl Iterator<Item = (usize, usize)>,
    (entries, features): (usize, usize),
) -> Vec<(String, Vec<usize>)> {
    let pair = |(layer, (rows, columns)): (usize, (usize, usize))| {
        [
            (format!("{prefix}{}.weight", 2 * layer), vec![rows, columns]),
            (format!("{prefix}{}.bias", 2 * layer), vec![rows]),
        ]
    };
    let lookup = (entries > 0).then(|| (format!("{prefix}lookup.weight"), vec![entries, features]));
    shapes.enumerate().flat_map(pair).chain(lookup).collect()
}

/// A file of sets of parameters, each with the prefix of its names.
pub(super) fn serialize(
    sets: &[(String, &Parameters)],
    metadata: (&str, String),
) -> Result<Vec<u8>> {
    let write = || {
        let mut tensors = Vec::new();
        for (prefix, parameters) in sets {
            let mut values = parameters.values();
            for (name, shape) in
                layout(prefix, parameters.shapes().iter().copied(), parameters.lookup_shape)
            {
                let own;
                (own, values) = values.split_at(shape.iter().product());
                tensors
                    .push((name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(own))?));
            }
        }
        safetensors::serialize(tensors, Some(HashMap::from([(metadata.0.into(), metadata.1)])))
    };
    write().map_err(|cause| {
        Error::TooLarge(format!("the model does not fit a safetensors file: {cause}"))
    })
}

pub(super) struct TensorFile<'a> {
    pub path: &'a Path,
    pub tensors: SafeTensors<'a>,
    pub metadata: HashMap<String, String>,
}

impl<'a> TensorFile<'a> {
    pub fn parse(path: &'a Path, bytes: &'a [u8]) -> Result<Self> {
        let fault = |cause: SafeTensorError| match bytes {
            [_, _, _, _, _, _, _, _, b'{', ..] => {
                Error::file(path, format!("the safetensors file is truncated or damaged ({cause})"))
            }
            [b'P', b'K', ..] => Error::file(
                path,
                "it is a zip archive, as torch.save writes, and not a safetensors file\n  save the state dict with safetensors.torch.save_file",
            ),
            _ => Error::file(path, "it is not a safetensors file, or is truncated"),
        };
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(fault)?;
        let tensors = SafeTensors::deserialize(bytes).map_err(fault)?;
        Ok(Self { path, tensors, metadata: header.metadata().clone().unwrap_or_default() })
    }

    /// A tensor of floats of this shape.
    pub fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let tensor = self
            .tensors
            .tensor(name)
            .map_err(|_| Error::file(self.path, format!("the tensor {name:?} is missing")))?;
        if tensor.shape() != shape {
            return Err(Error::file(
                self.path,
                format!(
                    "the tensor {name:?} has shape {:?}, but the network needs {shape:?}",
                    tensor.shape()
                ),
            ));
        }
        floats(tensor.dtype(), tensor.data()).ok_or_else(|| {
            Error::file(
                self.path,
                format!("the tensor {name:?} holds {}, not floats", tensor.dtype()),
            )
        })
    }

    /// Memory is taken only for tensors that the file really holds.
    pub fn parameters(&self, prefix: &str, architecture: &Architecture) -> Result<Parameters> {
        let lookup = architecture.lookup();
        let tensors = layout(prefix, architecture.shapes(), (lookup.entries(), lookup.features))
            .into_iter()
            .map(|(name, shape)| self.floats(&name, &shape));
        Ok(Parameters::from_values(architecture, tensors.collect::<Result<Vec<_>>>()?.concat()))
    }
}

/// Little-endian floats of any width, as f32.
pub(super) fn floats(kind: Dtype, bytes: &[u8]) -> Option<Vec<f32>> {
    fn each<const N: usize>(bytes: &[u8], read: impl Fn([u8; N]) -> f32) -> Option<Vec<f32>> {
        Some(bytes.as_chunks().0.iter().copied().map(read).collect())
    }
    match kind {
        Dtype::F32 => each(bytes, f32::from_le_bytes),
        Dtype::F64 => each(bytes, |bytes| f64::from_le_bytes(bytes) as f32),
        Dtype::F16 => each(bytes, |bytes| f16::from_le_bytes(bytes).to_f32()),
        Dtype::BF16 => each(bytes, |bytes| bf16::from_le_bytes(bytes).to_f32()),
        _ => None,
    }
}

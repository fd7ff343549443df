//! Bytes to and from a model: safetensors, checkpoints, PyTorch state dicts, ONNX and WGSL.

mod file;
mod header;
mod layer_order;
#[cfg(feature = "onnx")]
mod onnx;
mod state_dict;
mod tensors;
mod wgsl;

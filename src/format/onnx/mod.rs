//! ONNX, in and out.

mod builder;
mod columns;
mod curve;
mod export;
mod head;
mod import;
mod proto;

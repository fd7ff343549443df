//! Converts JavaScript's arguments for the library. `../src/` puts types on these, and passes
//! settings and facts as JSON.

mod data;
mod device;
mod fit;
mod model;

use wasm_bindgen::prelude::*;
use wgpu_mlp::Error;

type Result<T> = std::result::Result<T, Failure>;

/// An error on its way to JavaScript, with the name by which a page tells what to offer.
pub struct Failure(&'static str, String);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let name = match error {
            Error::Device(_) | Error::OutOfMemory | Error::WrongResult { .. } => "DeviceError",
            Error::DeviceLost(_) => "DeviceLostError",
            Error::Diverged { .. } => "DivergedError",
            _ => "InputError",
        };
        Self(name, error.to_string())
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        let message = error.to_string();
        Self("InputError", message.split(" at line ").next().unwrap_or_default().into())
    }
}

impl From<Failure> for JsValue {
    fn from(Failure(name, message): Failure) -> Self {
        let error = js_sys::Error::new(&message);
        error.set_name(name);
        error.into()
    }
}

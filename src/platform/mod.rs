//! All that differs between a native program and a browser: threads, waiting, and some advice.

#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
#[cfg_attr(target_family = "wasm", path = "browser.rs")]
mod current;

pub(crate) use current::*;

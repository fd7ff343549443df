//! `wgpu_mlp._native`: converts Python's arguments for the library. `_native.pyi` has its types.

mod error;
mod model;
mod run;
mod table;

use pyo3::prelude::*;

/// Runs the `mlp` command, and returns its exit status.
#[pyfunction]
fn command(arguments: Vec<std::ffi::OsString>) -> u8 {
    // SAFETY: only `__main__.py` calls this, in a process that has started no thread.
    unsafe { wgpu_mlp::command::run(arguments) }
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("DeviceError", module.py().get_type::<error::DeviceError>())?;
    module.add_class::<model::Model>()?;
    module.add_class::<run::Run>()?;
    module.add_class::<table::Table>()?;
    module.add_function(wrap_pyfunction!(command, module)?)
}

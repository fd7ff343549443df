//! The library's errors as Python's, with remedies in Python's words.

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use wgpu_mlp::Error;

pyo3::create_exception!(wgpu_mlp, DeviceError, PyValueError, "No device can do what was asked.");

/// A remedy that names one of these settings, which Python lacks, gives way to the text beside it.
const REMEDIES: [(&str, &str); 8] = [
    ("`loss`", "correct it or, if it is real, pass loss='squared_error' or loss='huber'"),
    ("`date_order`", "convert the column to dates"),
    ("`decimal`", "convert the column to numbers, or to the category type"),
    ("`numeric`", "give a column the category type, or another name, to have it used"),
    ("`categorical`", "correct the value, give the column the category type, or drop it"),
    ("`gaps`", "correct the value, or make it a missing value"),
    ("`drop`", "convert it, or drop it"),
    ("`folds`", "train a new model, or this one without early stopping and on more rows"),
];

pub fn raise(error: Error) -> PyErr {
    let mut message = error.to_string();
    if let Some((cause, remedy)) = message.split_once("\n  ")
        && let Some((_, own)) = REMEDIES.iter().find(|(setting, _)| remedy.contains(setting))
    {
        message = format!("{cause}\n  {own}");
    }
    match error {
        Error::Io { cause, .. } => std::io::Error::new(cause.kind(), message).into(),
        Error::Device(_) => DeviceError::new_err(message),
        Error::OutOfMemory => PyMemoryError::new_err(message),
        Error::DeviceLost(_) | Error::WrongResult { .. } => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

pub fn invalid(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

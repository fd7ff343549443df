//! `mlp`: trains and runs multilayer perceptrons. One module a command; see `docs/command.md`.

mod bench;
mod demo;
mod devices;
mod eval;
mod export;
mod flags;
mod import;
mod inspect;
mod predict;
mod print;
mod remedy;
mod report;
mod scores;
mod sheet;
mod train;
mod tune;

use std::ffi::OsString;
use std::io::Write;

use clap::Parser;

/// Trains and runs multilayer perceptrons on any Vulkan, Metal or DX12 GPU, or on the CPU
#[derive(Parser)]
#[command(name = "mlp", bin_name = "mlp", version)]
enum Command {
    /// Train a linear model and an MLP on built-in spirals, and draw what each has learned
    Demo(demo::Args),
    /// List the adapters, their features, and which device `auto` takes
    Devices(devices::Args),
    /// Train a model on a table, on IDX or NPY arrays, on an MNIST-style folder, or on a picture
    Train(Box<train::Args>),
    /// Score a model on data with known answers
    Eval(eval::Args),
    /// Write a model's answer for each row as CSV, or render its picture
    Predict(predict::Args),
    /// Describe a model: layers, columns, classes, and how it was trained
    Inspect(inspect::Args),
    /// Time training steps or forward passes on the CPU and the GPU
    Bench(bench::Args),
    /// Find and keep the fastest kernel shapes for this machine's GPU
    Tune(tune::Args),
    /// Make a model from a PyTorch state dict (safetensors) or an ONNX file
    Import(import::Args),
    /// Write a model as ONNX, as a WGSL function, or as plain safetensors
    Export(export::Args),
}

/// Runs the command as a whole process, and returns its exit status.
///
/// # Safety
///
/// It may set an environment variable, so no other thread may be running.
pub unsafe fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    // Mesa looks for a Wayland display. On a headless machine that prints an "error", unless the
    // display has a full path.
    if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: the caller has started no other thread.
        unsafe { std::env::set_var("WAYLAND_DISPLAY", "/nonexistent") };
    }
    let outcome = match Command::parse_from(arguments) {
        Command::Demo(args) => demo::run(&args),
        Command::Devices(args) => devices::run(&args),
        Command::Train(args) => train::run(&args),
        Command::Eval(args) => eval::run(&args),
        Command::Predict(args) => predict::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Tune(args) => tune::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Export(args) => export::run(&args),
    };
    match outcome {
        Err(error) if !print::is_closed_pipe(&error) => {
            writeln!(std::io::stderr(), "error: {}", remedy::with_flags(&format!("{error:#}")))
                .ok();
            1
        }
        _ => 0,
    }
}

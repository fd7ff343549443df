//! `mlp export`

use std::path::PathBuf;

use crate::gpu::WgslOptions;
use crate::{Model, check_outputs, write_atomically};
use anyhow::{Result, bail, ensure};

use crate::command::print::{note, say};

#[derive(clap::Args)]
pub struct Args {
    /// A model file
    model: PathBuf,
    /// The file to write: .onnx, .wgsl or .safetensors
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// For WGSL: the function's name, which every other name starts with too [default: mlp]
    #[arg(long, value_name = "NAME")]
    prefix: Option<String>,
    /// For WGSL: add a function for the derivative by the inputs
    #[arg(long)]
    gradient: bool,
    /// For WGSL with a grid: the group of the buffer that holds it
    #[arg(long, value_name = "N", default_value_t = 0)]
    group: u32,
    /// The same buffer's binding
    #[arg(long, value_name = "N", default_value_t = 0)]
    binding: u32,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    check_outputs([&args.out], std::slice::from_ref(&args.model))?;
    let (model, out) = (Model::load(&args.model)?, args.out.display().to_string());
    let format = args.out.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    ensure!(
        format == "wgsl" || !(args.gradient || args.prefix.is_some()),
        "--prefix and --gradient go with .wgsl"
    );
    let mut parameters = None;
    match format.as_str() {
        "onnx" => write_atomically(&args.out, &model.to_onnx()?)?,
        "wgsl" => parameters = write_wgsl(args, &model)?,
        "safetensors" => model.export_safetensors(&args.out)?,
        _ => bail!("the extension of {out} names no format\n  use .onnx, .wgsl or .safetensors"),
    }
    if model.encoding.is_some() && format != "onnx" {
        note!(
            "this is the network alone, which takes encoded columns; only ONNX carries a table's encoding"
        );
    }
    if model.mlp.architecture().grid().is_some() && format == "safetensors" {
        note!(
            "these are the weights alone, with the grid's entries as lookup.weight; WGSL carries the grid itself"
        );
    } else if model.mlp.architecture().frequencies() > 0 && format == "safetensors" {
        note!(
            "these are the weights alone, whose first layer takes frequency features; ONNX and WGSL carry that encoding"
        );
    }
    match (args.json, &parameters) {
        (true, _) => say!(
            "{}",
            serde_json::json!({ "file": out, "format": format, "parameters": parameters })
        )?,
        (false, None) => say!("saved {out}")?,
        (false, Some(name)) => say!(
            "saved {out}, and {name} for its storage buffer at @group({}) @binding({})",
            args.group,
            args.binding
        )?,
    }
    Ok(())
}

/// Returns the name of a second file, for the buffer that the text binds, if it binds one.
fn write_wgsl(args: &Args, model: &Model) -> Result<Option<String>> {
    let prefix = args.prefix.clone().unwrap_or(WgslOptions::default().prefix);
    let options =
        WgslOptions { prefix, gradient: args.gradient, binding: (args.group, args.binding) };
    let (text, parameters) = (model.to_wgsl_with(&options)?, model.wgsl_parameters()?);
    let beside = args.out.with_added_extension("bin");
    if let Some(parameters) = &parameters {
        check_outputs([&beside], std::slice::from_ref(&args.model))?;
        write_atomically(&beside, bytemuck::cast_slice(parameters))?;
    }
    write_atomically(&args.out, text.as_bytes())?;
    Ok(parameters.map(|_| beside.display().to_string()))
}

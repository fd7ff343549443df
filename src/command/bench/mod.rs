//! `mlp bench`: which workloads run on which devices, and how the figures are shown.

mod case;
mod measure;

use std::time::Instant;

use crate::{Device, Loss, Precision};
use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::bench::{Timing, WORKLOADS};
use case::{Case, LARGE_WORKLOADS};
use measure::Profile;

use crate::command::flags::{DeviceFlags, one_of};
use crate::command::print::{self, Facts, count, figure, note, say};

#[derive(clap::Args)]
pub struct Args {
    /// The widths from input to output, such as 784,256,10 [default: six standard workloads]
    #[arg(long, value_name = "WIDTHS", value_delimiter = ',')]
    layers: Vec<usize>,
    /// Rows in a step [default: 256, or each standard workload's own]
    #[arg(long)]
    batch: Option<usize>,
    /// [default: cross-entropy, or each standard workload's own]
    #[arg(long, value_parser = one_of(Loss::ALL, Loss::name))]
    loss: Option<Loss>,
    /// Put a hash grid on the inputs, or the first four: 16 levels of 2 features and up to 2^15 entries
    #[arg(long, requires = "layers")]
    grid: bool,
    /// Time the forward pass alone
    #[arg(long)]
    infer: bool,
    /// Also give the time of each GPU dispatch and of the host, and the storage bytes per row
    #[arg(long)]
    profile: bool,
    /// Print the WGSL of each GPU dispatch, and time nothing
    #[arg(long, conflicts_with_all = ["profile", "json"])]
    wgsl: bool,
    /// About how long to time each workload on each device
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
    /// Print a JSON line for each device and workload
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: DeviceFlags,
}

/// The devices, each with the seconds that it took to open.
fn devices(flags: &DeviceFlags) -> Result<Vec<(Device, f64)>> {
    let open = |flags: &DeviceFlags| {
        let started = Instant::now();
        flags.open(None).map(|device| (device, started.elapsed().as_secs_f64()))
    };
    if flags.device.is_some() {
        return Ok(vec![open(flags)?]);
    }
    let cpu = open(&flags.on("cpu", Precision::F32))?;
    let gpu = open(&flags.on("gpu", flags.precision))
        .inspect_err(|cause| note!("timing the CPU alone: {cause}"));
    Ok([cpu].into_iter().chain(gpu).collect())
}

fn print_wgsl(flags: &DeviceFlags, workloads: &[Case]) -> Result<()> {
    let device = flags.on(flags.device.as_deref().unwrap_or("gpu"), flags.precision).open(None)?;
    let gpu = device.as_gpu().context("--wgsl needs a GPU")?;
    for workload in workloads {
        let recording = measure::recording(gpu, workload)?;
        for (plan, (_, source)) in recording.to_string().lines().zip(recording.kernels()) {
            say!("// ===== {}, {plan} =====\n\n{source}", workload.name)?;
        }
    }
    Ok(())
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(
        args.seconds > 0.0 && args.seconds <= 3600.0,
        "--seconds must be above 0 and at most 3600"
    );
    let selected = match args.layers.is_empty() {
        true => {
            WORKLOADS.map(|workload| (workload, false)).into_iter().chain(LARGE_WORKLOADS).collect()
        }
        false => vec![(("custom", &args.layers[..], 256, Loss::CrossEntropy), args.grid)],
    };
    let workloads = selected.into_iter().map(|((name, layers, batch, loss), has_grid)| {
        let workload = (name, layers, args.batch.unwrap_or(batch), args.loss.unwrap_or(loss));
        Case::new(workload, args.infer, has_grid)
    });
    let workloads = workloads.collect::<Result<Vec<_>>>()?;
    if args.wgsl {
        return print_wgsl(&args.device, &workloads);
    }
    let devices = devices(&args.device)?;
    ensure!(
        !args.profile || devices.iter().any(|(device, _)| device.as_gpu().is_some()),
        "--profile needs a GPU"
    );

    let mut table: Facts = vec![["workload", "layers", "batch"].map(String::from).to_vec()];
    for (device, _) in &devices {
        let short = if device.as_gpu().is_some() { "GPU" } else { "CPU" };
        table[0].extend([format!("{short} ms"), "rows/s".into(), "GFLOP/s".into()]);
        if !args.json {
            say!("{short}: {device}")?;
        }
    }
    let mut profiles = Vec::new();
    for workload in &workloads {
        let widths: Vec<String> = workload.layers.iter().map(usize::to_string).collect();
        let mut line = vec![workload.name.into(), widths.join(","), workload.batch.to_string()];
        for (device, opening) in &devices {
            let timing = measure::time(device, workload, args.seconds)?;
            let (step_ms, rows_per_s, gflops) = (
                1e3 * timing.step,
                workload.batch as f64 / timing.step,
                workload.flops() / timing.step / 1e9,
            );
            line.extend([figure(step_ms), count(rows_per_s as usize), format!("{gflops:.1}")]);
            let profile = device
                .as_gpu()
                .filter(|_| args.profile)
                .map(|gpu| measure::profile(gpu, workload))
                .transpose()?;
            if args.json {
                let mut record = json!({
                    "workload": workload.name, "device": device.to_string(),
                    "software": device.as_gpu().is_some_and(|gpu| gpu.is_software()),
                    "layers": workload.layers, "batch": workload.batch, "loss": workload.loss,
                    "infer": workload.infer, "step_ms": step_ms, "rows_per_s": rows_per_s,
                    "gflops": gflops, "first_step_s": opening + timing.first, "dispatches": null,
                });
                if let Some(profile) = &profile {
                    let dispatches = profile.dispatches.iter();
                    record["dispatches"] =
                        dispatches.map(|(name, ms)| json!({ "name": name, "ms": ms })).collect();
                    record["device_ms"] = profile.device_ms().into();
                    record["host_ms"] = (1e3 * timing.host).into();
                    record["storage_bytes_per_row"] = profile.storage_bytes_per_row.into();
                }
                say!("{record}")?;
            }
            profiles.extend(profile.map(|profile| (workload, timing, profile)));
        }
        table.push(line);
    }
    if !args.json {
        say!(
            "\n{}:\n{}",
            if args.infer {
                "One forward pass"
            } else {
                "One training step (forward, loss, backward, Adam)"
            },
            print::grid(&table, 2)
        )?;
        for (workload, timing, profile) in profiles {
            print_profile(workload, timing, &profile)?;
        }
    }
    Ok(())
}

fn print_profile(workload: &Case, timing: Timing, profile: &Profile) -> std::io::Result<()> {
    let dispatches = profile.dispatches.iter().map(|(name, ms)| (name.as_str(), *ms));
    let times = dispatches.chain([("device", profile.device_ms()), ("host", 1e3 * timing.host)]);
    let lines: Facts = times
        .map(|(name, ms)| {
            let nanoseconds = figure(1e6 * ms / workload.batch as f64);
            vec![name.into(), format!("{ms:.4} ms"), format!("{nanoseconds} ns/row")]
        })
        .collect();
    let bytes = count(profile.storage_bytes_per_row.round() as usize);
    say!("\nGPU dispatches of {}, with {bytes} storage bytes per row:", workload.name)?;
    say!("{}", print::grid(&lines, 1))
}

//! `mlp tune`

use std::time::Duration;

use crate::DeviceOptions;
use crate::gpu::Crossover;
use crate::tune::{self, Report, Timing};
use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::command::print::{self, Facts, fact, figure, note, say};

#[derive(clap::Args)]
pub struct Args {
    /// gpu (the best one), or part of an adapter's name
    #[arg(long, default_value = "gpu")]
    device: String,
    /// About how long to search, at most
    #[arg(long, default_value_t = 100.0)]
    seconds: f64,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(
        args.seconds > 0.0 && args.seconds <= 3600.0,
        "--seconds must be above 0 and at most 3600"
    );
    let options = DeviceOptions { name: args.device.clone(), ..Default::default() };
    let device = options.open(None)?.device;
    let gpu = device.as_gpu().with_context(|| format!("only a GPU is tuned, not the {device}"))?;
    note!("tuning {gpu}");
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%  {elapsed}")?;
    let bar = ProgressBar::new(1000).with_style(style);
    bar.enable_steady_tick(Duration::from_secs(1));
    let limit = Duration::from_secs_f64(args.seconds);
    let report = tune::sweep(gpu, limit, |share| bar.set_position((1000.0 * share) as u64));
    bar.finish_and_clear();
    let report = report?;

    // The report is worth having even if the result cannot be saved.
    let saved = report.result.save();
    match args.json {
        true => say!(
            "{}",
            json!({ "result": report.result, "timings": report.timings, "tried": report.tried,
                "untried": report.untried, "rejected": report.rejected, "path": saved.as_ref().ok() })
        )?,
        false => show(&gpu.describe(), &report)?,
    }
    note!("saved {}", saved?.display());
    Ok(())
}

fn format_all(tiles: &[impl ToString]) -> Vec<String> {
    tiles.iter().map(ToString::to_string).collect()
}

fn show(adapter: &str, report: &Report) -> std::io::Result<()> {
    let (tuning, Crossover { startup_seconds, cpu_flops }) =
        (&report.result.tuning, report.result.crossover);
    let system = format!("{} {}", std::env::consts::OS, std::env::consts::ARCH);
    say!("mlp {} on {system}\n{adapter}\n", env!("CARGO_PKG_VERSION"))?;

    let milliseconds = |seconds: f64| figure(1e3 * seconds);
    let line = |Timing { name, network, batch, precision, built_in, tuned, cpu }: &Timing| {
        let before = built_in.map_or("rejected".into(), milliseconds);
        let shape = [format!("{name}, {precision}"), network.clone(), batch.to_string()];
        [shape, [before, milliseconds(*tuned), milliseconds(*cpu)]].concat()
    };
    let header = ["ms a step", "network", "batch", "built-in", "tuned", "CPU"].map(String::from);
    let lines: Facts =
        [header.to_vec()].into_iter().chain(report.timings.iter().map(line)).collect();
    say!("{}\n", print::grid(&lines, 2))?;

    let mut facts = Facts::new();
    let lists = [
        ("layered", format_all(&tuning.layered)),
        ("gradient", format_all(&tuning.gradient)),
        ("fused", format_all(&tuning.fused)),
        ("cooperative", format_all(&tuning.cooperative_tiles)),
        ("fused cooperative", format_all(&tuning.cooperative_fused)),
    ];
    for (name, tiles) in lists {
        let names = [name].into_iter().chain(std::iter::repeat(""));
        facts.extend(names.zip(tiles).map(|(name, tile)| fact(name, tile)));
    }
    let Report { tried, untried, rejected, .. } = report;
    let late = (*untried > 0).then(|| format!("; no time for {untried} more changes"));
    facts.extend([
        fact("fused layers", format!("up to {} weights", print::count(tuning.fused_weights))),
        fact("full device", format!("{} invocations", print::count(tuning.invocations))),
        fact("micro-batch", format!("up to {} GFLOP", print::count(tuning.micro_batch_gflop))),
        fact(
            "f16",
            if tuning.cooperative { "cooperative matrices, if any" } else { "plain kernels" },
        ),
        fact(
            "crossover",
            format!(
                "the GPU starts in {startup_seconds:.2} s, in which the CPU does {} GFLOP",
                figure(startup_seconds * cpu_flops / 1e9)
            ),
        ),
        fact(
            "candidates",
            format!("{tried} run, {} rejected{}", rejected.len(), late.unwrap_or_default()),
        ),
    ]);
    say!("{}", print::grid(&facts, 2))?;
    rejected.iter().take(3).try_for_each(|fault| say!("\nrejected: {fault}"))
}

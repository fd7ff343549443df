//! `mlp devices`

use crate::gpu::{Gpu, SavedTuning};
use crate::wgpu::{DeviceType, Features};
use crate::{Choice, DeviceOptions};
use anyhow::Result;
use serde_json::json;

use crate::command::print::{self, fact, say};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON lines: one for each adapter, and the choice of `auto` last
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let adapters = pollster::block_on(Gpu::adapters());
    for adapter in &adapters {
        let (info, limits) = (adapter.get_info(), adapter.limits());
        let known = [
            (Features::SHADER_F16, "f16"),
            (Features::EXPERIMENTAL_COOPERATIVE_MATRIX, "cooperative matrices"),
            (Features::TIMESTAMP_QUERY, "timestamps"),
        ];
        let features: Vec<&str> = known
            .iter()
            .filter(|(feature, _)| adapter.features().contains(*feature))
            .map(|(_, name)| *name)
            .collect();
        let (software, driver) =
            (info.device_type == DeviceType::Cpu, format!("{} {}", info.driver, info.driver_info));
        let (backend, binding, shared) = (
            format!("{:?}", info.backend),
            limits.max_storage_buffer_binding_size,
            limits.max_compute_workgroup_storage_size,
        );
        let tuning = match SavedTuning::load(&info) {
            Ok(Some(_)) => "from mlp tune",
            Ok(None) => "built in",
            Err(_) => "built in; the saved one is stale or damaged",
        };
        if args.json {
            say!(
                "{}",
                json!({ "name": info.name, "backend": backend, "software": software, "driver": driver.trim(), "features": features,
                "binding_bytes": binding, "workgroup_bytes": shared, "tuning": tuning })
            )?;
            continue;
        }
        let facts = [
            fact(
                "kind",
                if software {
                    "software adapter".into()
                } else {
                    format!("{:?}", info.device_type)
                },
            ),
            fact("driver", format!("{}, on {backend}", driver.trim())),
            fact("features", if features.is_empty() { "none".into() } else { features.join(", ") }),
            fact(
                "limits",
                format!(
                    "{} MiB a binding, {} KiB of workgroup memory",
                    binding >> 20,
                    shared >> 10
                ),
            ),
            fact("tuning", tuning),
        ];
        say!("{}\n{}", info.name, print::grid(&facts, 2))?;
    }
    let Choice { device: auto, notes } = DeviceOptions::default().open(None)?;
    print::notes(&notes);
    match args.json {
        true => say!("{}", json!({ "auto": auto.to_string() }))?,
        false => say!(
            "{}auto takes: {auto}",
            if adapters.is_empty() { "no GPU adapter was found\n" } else { "" }
        )?,
    }
    Ok(())
}

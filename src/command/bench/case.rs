//! What is timed.

use crate::{Activation, Architecture, Axis, HashGrid, Loss};
use anyhow::{Result, ensure};

use crate::command::print::count;

/// A name, the widths from input to output, a batch size and a loss.
type Workload<'a> = (&'static str, &'a [usize], usize, Loss);

/// The workloads on which tiny-cuda-nn is usually measured, each with whether it has a hash grid.
pub const LARGE_WORKLOADS: [(Workload<'static>, bool); 2] = [
    (("narrow-large", &[32, 64, 64, 64, 4], 262_144, Loss::Mse), false),
    (("grid-large", &[2, 64, 64, 3], 262_144, Loss::Mse), true),
];

pub struct Case {
    pub name: &'static str,
    pub layers: Vec<usize>,
    pub architecture: Architecture,
    pub batch: usize,
    pub loss: Loss,
    pub infer: bool,
}

impl Case {
    pub fn new((name, layers, batch, loss): Workload<'_>, infer: bool, grid: bool) -> Result<Self> {
        let [inputs, hidden @ .., outputs] = layers else {
            anyhow::bail!("--layers needs an input width and an output width")
        };
        let mut hidden = Architecture::new(*inputs).hidden(hidden, Activation::Relu);
        if grid {
            // The range of the random rows.
            let axes =
                vec![Axis { low: -3f32.sqrt(), high: 3f32.sqrt(), finest: 512 }; (*inputs).min(4)];
            hidden = hidden.hash_grid(HashGrid { axes, ..HashGrid::new(1) });
        }
        ensure!(batch > 0, "batch must be at least 1");
        let values = batch.saturating_mul(*inputs.max(outputs));
        ensure!(
            values <= 1 << 28,
            "a batch of {} values is more than the benchmark's limit of {}",
            count(values),
            count(1 << 28)
        );
        let architecture = hidden.layer(*outputs, Activation::Identity);
        Ok(Self { name, layers: layers.to_vec(), architecture, batch, loss, infer })
    }

    pub fn flops(&self) -> f64 {
        self.batch as f64
            * if self.infer {
                self.architecture.forward_flops()
            } else {
                self.architecture.training_flops()
            }
    }
}

//! The CPU backend: `gemm` for products, `pulp` for the passes between them, `rayon` for threads.
//!
//! A step has two phases. First each [`Worker`] carries its share of the batch through the whole
//! network, a cache-sized block at a time, into a gradient of its own. Then the threads share out
//! the parameters, add those gradients in a fixed order, and apply the optimizer. A lookup's
//! entries have one gradient for all workers: see `lookup.rs`.

mod buffer;
mod elementwise;
mod lookup;
mod members;
mod product;
#[cfg(target_arch = "wasm32")]
mod simd128;
#[cfg(target_arch = "x86_64")]
mod sparse;
mod update;
mod view;
mod worker;

use std::sync::Arc;

use crate::platform::parallel::*;
use aligned_vec::AVec;

use super::Backend;
use super::layout::Layout;
use crate::network::{BatchRows, Step, StepSettings, Totals, Work};
use crate::network::{Counters, Mlp, Parameters, State, Storage, clip_factor, dropout};
use crate::platform::ThreadPool;
use buffer::{Buffer, room, zeros};
pub(super) use members::run_members;
use worker::{Batch, Weights, Worker};

fn pack(layout: &Layout, parameters: &Parameters) -> Buffer {
    AVec::from_slice(0, &layout.pack(parameters))
}

/// Replaces `indices` with those of `rows`, in parallel if there are many.
fn list_rows(rows: BatchRows<'_>, indices: &mut Vec<u32>) {
    const CHUNK_SIZE: usize = 4096;
    let start = rows.get_positions().start;
    indices.resize(rows.row_count(), 0);
    let chunks = indices.par_chunks_mut(CHUNK_SIZE).enumerate();
    chunks.for_each(|(index, chunk)| rows.write_indices(start + index * CHUNK_SIZE, chunk));
}

/// Another thread pays for waking it once it has this many operations to do.
const FLOPS_PER_THREAD: f64 = 1e6;
/// With fewer rows than this, a worker spends more on moving weights than on multiplying by them.
const ROWS_PER_WORKER: usize = 16;

pub(crate) struct Cpu {
    pool: Arc<ThreadPool>,
    layout: Layout,
    weights: Buffer,
    best_weights: Option<Buffer>,
    moments: Vec<Buffer>,
    counters: Counters,
    workers: Vec<Worker>,
    /// How many of the pool's threads its steps may use.
    threads: usize,
    /// The gradient of the lookup's entries. Between steps it is all zeros.
    entry_gradient: Buffer,
    totals: Totals,
    /// Scratch for the gradient's norm.
    squares: Vec<f64>,
    /// Scratch for the rows of a batch.
    row_indices: Vec<u32>,
}

impl Cpu {
    pub fn new(pool: Arc<ThreadPool>, mlp: &Mlp) -> Self {
        let layout = Layout::new(mlp.architecture(), 1);
        Self {
            weights: pack(&layout, mlp.parameters()),
            workers: (0..pool.current_num_threads()).map(|_| Worker::default()).collect(),
            threads: pool.current_num_threads(),
            pool,
            layout,
            entry_gradient: zeros(0),
            moments: Vec::new(),
            counters: Counters::default(),
            totals: Totals::default(),
            squares: Vec::new(),
            row_indices: Vec::new(),
            best_weights: None,
        }
    }

    /// How many rows each worker takes, and how many threads each has for its own products.
    fn share_out(&self, rows: usize, flops_per_row: f64, most: usize) -> (usize, usize) {
        let worthwhile = (rows as f64 * flops_per_row / FLOPS_PER_THREAD) as usize;
        let threads = worthwhile.clamp(1, most);
        let workers = threads.min(rows / ROWS_PER_WORKER).max(1);
        (rows.div_ceil(workers).max(1), threads / workers)
    }

    /// The first phase of a step. Returns how many workers hold a gradient.
    fn differentiate(&mut self, batch: &Batch<'_>, order: &[u32]) -> usize {
        let (share, threads) =
            self.share_out(order.len(), self.layout.architecture.training_flops(), self.threads);
        let network = Weights { layout: &self.layout, weights: &self.weights, threads };
        let shares = self.workers.par_iter_mut().zip(order.par_chunks(share)).enumerate();
        shares.for_each(|(index, (worker, order))| {
            worker.learn(&network, batch, order, index * share)
        });
        let busy = order.len().div_ceil(share);
        for worker in &mut self.workers[..busy] {
            let mut own = std::mem::take(&mut worker.totals);
            if batch.work == Work::Train {
                // An f64 adds these up exactly, so a checkpoint does not change an epoch's loss.
                own.loss = (own.loss as f32).into();
            }
            self.totals += own;
        }
        busy
    }

    /// The second phase.
    fn finish(&mut self, settings: &StepSettings, work: Work, busy: usize, rate: f64) {
        let (first, others) = self.workers[..busy].split_at_mut(1);
        let (gradient, layers) = (&mut first[0].gradient, self.layout.layer_count());
        let mut sum = update::Sum {
            others,
            l2: settings.l2 as f32,
            weight_count: self.layout.weight_count(),
            factor: 1.0,
            is_serial: self.threads == 1,
        };
        if work == Work::Differentiate || settings.clip.is_some() {
            let squared_norm = sum.finish(gradient, &self.weights[..layers], &mut self.squares);
            let factor = settings.clip.map_or(1.0, |limit| clip_factor(limit, squared_norm));
            sum = update::Sum { others: &[], l2: 0.0, factor: factor as f32, ..sum };
        }
        let mut descent = None;
        if work == Work::Train {
            self.counters.steps += 1;
            self.counters.updates += 1;
            self.moments.resize_with(settings.optimizer.moments(), || zeros(self.layout.count()));
            let [update, for_entries] = settings.updates(rate, self.counters.updates);
            sum.apply(&update, gradient, &mut self.weights[..layers], &mut self.moments);
            descent = Some((for_entries, sum.factor));
        }
        if self.layout.lookup.is_on() {
            let mut moments = self.moments.iter_mut().map(|moment| &mut moment[layers..]);
            let entries = lookup::Entries {
                gradient: room(&mut self.entry_gradient, self.layout.entries.len()),
                values: &mut self.weights[layers..],
                moments: [(); 2].map(|()| moments.next().unwrap_or_default()),
            };
            lookup::scatter(
                &self.layout.lookup,
                &self.workers[..busy],
                entries,
                descent,
                self.threads == 1,
            );
        }
    }
}

impl Backend for Cpu {
    fn run(&mut self, settings: &StepSettings, work: Work, rows: &Storage, steps: &[Step<'_>]) {
        let objective = settings.objective(work);
        let dropouts = settings.dropouts(&self.layout.architecture);
        // Inside the pool, the threads stay awake from one step to the next.
        self.pool.clone().install(|| {
            let mut row_indices = std::mem::take(&mut self.row_indices);
            for step in steps {
                list_rows(step.rows, &mut row_indices);
                let normalizer =
                    step.normalizer.unwrap_or_else(|| objective.normalizer(rows, &row_indices));
                let batch = Batch {
                    work,
                    rows,
                    objective: &objective,
                    normalizer: normalizer as f32,
                    dropouts: (work != Work::Evaluate).then_some(&dropouts),
                    dropout_key: dropout::key(step.seed),
                    step: self.counters.steps,
                };
                let busy = self.differentiate(&batch, &row_indices);
                if matches!(work, Work::Train | Work::Differentiate) {
                    self.finish(settings, work, busy, step.learning_rate);
                }
            }
            self.row_indices = row_indices;
        });
    }

    fn totals(&mut self) -> Totals {
        std::mem::take(&mut self.totals)
    }

    fn gradient(&mut self) -> Parameters {
        let mut gradient = self.layout.unpack(&self.workers[0].gradient);
        gradient.lookup_mut().swap_with_slice(&mut self.entry_gradient);
        gradient
    }

    fn input_gradients(&mut self) -> Vec<f32> {
        self.workers.iter_mut().flat_map(|worker| worker.input_gradients.drain(..)).collect()
    }

    fn predict(&mut self, inputs: &[f32], outputs: &mut [f32]) {
        let architecture = &self.layout.architecture;
        let rows = inputs.len() / architecture.inputs();
        let (share, threads) =
            self.share_out(rows, architecture.forward_flops(), self.workers.len());
        let network = Weights { layout: &self.layout, weights: &self.weights, threads };
        if share >= rows && threads == 1 {
            self.workers[0].predict(&network, inputs, outputs);
            return;
        }
        let shares = inputs
            .par_chunks(share * architecture.inputs())
            .zip(outputs.par_chunks_mut(share * architecture.outputs()))
            .zip(&mut self.workers);
        self.pool.install(|| {
            shares
                .for_each(|((inputs, outputs), worker)| worker.predict(&network, inputs, outputs));
        });
    }

    fn parameters(&mut self) -> Parameters {
        self.layout.unpack(&self.weights)
    }

    fn save_best_weights(&mut self) {
        self.best_weights = Some(self.weights.clone());
    }

    fn get_best_weights(&self) -> Parameters {
        self.layout.unpack(self.best_weights.as_ref().unwrap_or(&self.weights))
    }

    fn state(&mut self) -> State {
        let moments = self.moments.iter().map(|moment| self.layout.unpack(moment)).collect();
        State { parameters: self.layout.unpack(&self.weights), moments, counters: self.counters }
    }

    fn set_state(&mut self, state: &State) {
        self.weights = pack(&self.layout, &state.parameters);
        self.moments = state.moments.iter().map(|moment| pack(&self.layout, moment)).collect();
        self.counters = state.counters;
    }
}

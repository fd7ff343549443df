//! The search: one change at a time, each raced against the best tuning so far.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::changes::Change;
use super::trial::{Problem, Trial};
use crate::gpu::{Crossover, Gpu, SavedTuning, Tuning};
use crate::{Device, Error, Precision, Result};

/// Steps that between them use every kernel, with widths that leave tiles partly empty.
const PROBLEMS: [(&str, &[usize], usize); 5] = [
    ("small", &[30, 120, 120, 2], 128),
    ("medium", &[700, 250, 250, 10], 256),
    ("narrow", &[30, 64, 60, 64, 4], 16_384),
    ("wide", &[1000, 1000, 1000, 16], 1024),
    ("large", &[30, 64, 60, 64, 4], 262_144),
];
const WIDE_INDEX: usize = 3;
/// Any later problem is for the fused cooperative kernel, whose best shape depends on the batch.
const F32_PROBLEM_COUNT: usize = 4;
/// The same for a device that would take too long over those.
const LIGHT_PROBLEMS: [(&str, &[usize], usize); 4] = [
    ("small", &[30, 120, 120, 2], 128),
    ("medium", &[500, 250, 10], 128),
    ("narrow", &[30, 64, 60, 64, 4], 2048),
    ("wide", &[300, 380, 300, 16], 128),
];
/// The operations in a second below which a device gets those.
const SLOW: f64 = 3e10;

/// The relative error that each gradient tensor may have, in f32 and in f16.
const TOLERANCE: f64 = 1e-4;
const HALF_TOLERANCE: f64 = 0.1;
/// The time that a micro-batch of the wide problem may take.
const MICRO_BATCH_SECONDS: f64 = 0.25;
/// A change must make steps this much faster, in the geometric mean. Less may be noise.
const GAIN: f64 = 1.04;
/// Rivals take turns this many times, and each keeps its best, so that a busy spell of the machine
/// does not decide. One that is far behind is dropped after the second.
const ROUNDS: usize = 7;
const FAR_BEHIND: f64 = 1.5;

/// What [`sweep`] has found.
#[derive(Clone, Debug)]
pub struct Report {
    /// The winner, ready to be saved.
    pub result: SavedTuning,
    /// A step of each problem, before and after.
    pub timings: Vec<Timing>,
    /// How many candidates were run, and how many changes there was no time for.
    pub tried: usize,
    /// See `tried`.
    pub untried: usize,
    /// The candidates that failed or disagreed with the reference, each with its error.
    pub rejected: Vec<String>,
}

/// The seconds that one training step takes.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Timing {
    /// The problem's name.
    pub name: &'static str,
    /// Its network, in words.
    pub network: String,
    /// Its rows.
    pub batch: usize,
    /// The GPU's precision.
    pub precision: Precision,
    /// With the built-in tuning, unless that was rejected.
    pub built_in: Option<f64>,
    /// With the winner.
    pub tuned: f64,
    /// On the CPU.
    pub cpu: f64,
}

/// Searches for about `limit`, or less if it runs out of candidates. `progress` is told the share
/// that is done. `gpu` should be newly opened, or its start-up will seem quicker than it is.
pub fn sweep(gpu: &Gpu, limit: Duration, mut progress: impl FnMut(f64)) -> Result<Report> {
    let started = Instant::now();
    let built_in = Tuning::for_adapter(&gpu.device().adapter_info());
    let gpu = pollster::block_on(gpu.clone().with_tuning(built_in).with_precision(Precision::F32))?;
    let (startup_seconds, flops) = probe(&gpu)?;
    let shapes = if flops < SLOW { &LIGHT_PROBLEMS[..] } else { &PROBLEMS[..] };
    let problems = shapes.iter().map(|&(name, widths, batch)| Problem::new(name, widths, batch));
    let problems = problems.collect::<Result<Vec<_>>>()?;
    let half = pollster::block_on(gpu.clone().with_precision(Precision::F16)).ok();
    let half = half.filter(|gpu| gpu.cooperative_matrix_side().is_some());

    // The remaining time is for the last candidate, and for the CPU.
    let mut get_elapsed_fraction = || {
        let fraction = started.elapsed().as_secs_f64() / (0.85 * limit.as_secs_f64());
        progress(0.9 * fraction.min(1.0));
        fraction
    };
    let f32_fraction = if half.is_some() { 0.6 } else { 1.0 };
    let mut searches = vec![Search::new(&problems[..F32_PROBLEM_COUNT], Precision::F32)];
    searches[0].run(&gpu, &Change::list_general(), || get_elapsed_fraction() < f32_fraction);
    let Some(best) = &searches[0].best else {
        let symptom = searches[0].list_rejections().max().unwrap_or_default();
        return Err(Error::WrongResult { adapter: gpu.describe(), symptom });
    };
    let flops = problems[WIDE_INDEX].flops() / best.get_times()[WIDE_INDEX];
    let micro_batch_gflop = (MICRO_BATCH_SECONDS * flops / 1e9).ceil() as usize;
    let mut tuning = best.gpu.tuning().clone();
    if let Some(half) = half {
        let mut search = Search::new(&problems, Precision::F16);
        search.run(&half.with_tuning(tuning.clone()), &Change::list_cooperative(), || {
            get_elapsed_fraction() < 1.0
        });
        tuning = search
            .best
            .as_ref()
            .map_or(Tuning { cooperative: false, ..tuning }, |best| best.gpu.tuning().clone());
        searches.push(search);
    }

    let cpu = Device::cpu()?;
    let cpu_times = problems.iter().map(|problem| time_repeatedly(Trial::new(problem, &cpu)?));
    let cpu_times = cpu_times.collect::<Result<Vec<_>>>()?;
    let mut rejected = Vec::from_iter(searches.iter().flat_map(Search::list_rejections));
    rejected.sort();
    let crossover = Crossover { startup_seconds, cpu_flops: problems[1].flops() / cpu_times[1] };
    progress(1.0);
    Ok(Report {
        result: SavedTuning::new(&gpu, Tuning { micro_batch_gflop, ..tuning }, crossover),
        timings: searches.iter().flat_map(|search| search.list_timings(&cpu_times)).collect(),
        tried: searches.iter().map(|search| search.tried).sum(),
        untried: searches.iter().map(|search| search.untried).sum(),
        rejected,
    })
}

/// The seconds to a first step, and the operations in a second after that.
fn probe(gpu: &Gpu) -> Result<(f64, f64)> {
    let (name, widths, batch) = PROBLEMS[1];
    let (problem, started) = (Problem::new(name, widths, batch)?, Instant::now());
    let trial = Trial::new(&problem, &gpu.clone().into());
    let startup = gpu.opening_seconds + started.elapsed().as_secs_f64();
    // If the built-in tuning fails, the search says so, and looks for one that works.
    Ok((startup, trial.and_then(time_repeatedly).map_or(0.0, |seconds| problem.flops() / seconds)))
}

fn time_repeatedly(mut trial: Trial<'_>) -> Result<f64> {
    (0..3).try_for_each(|_| trial.time()).map(|()| trial.best)
}

fn find_error(problem: &Problem, gpu: &Gpu, tolerance: f64) -> Option<String> {
    match problem.error(&gpu.clone().into()) {
        Ok(error) if error <= tolerance => None,
        Ok(error) => Some(format!("its gradient is off by {error:.1e} of the reference's")),
        Err(error) => Some(error.headline()),
    }
}

/// What the search would hold against a GPU, on a network of these widths.
#[cfg(test)]
pub(crate) fn find_error_for(gpu: &Gpu, widths: &[usize], batch: usize) -> Option<String> {
    find_error(&Problem::new("", widths, batch).unwrap(), gpu, TOLERANCE)
}

/// A tuning that agrees with the reference, with its plan and a trial for each problem.
struct Leader<'a> {
    gpu: Gpu,
    plans: Vec<String>,
    trials: Vec<Trial<'a>>,
}

impl Leader<'_> {
    fn get_times(&self) -> Vec<f64> {
        self.trials.iter().map(|trial| trial.best).collect()
    }
}

/// The search at one precision.
struct Search<'a> {
    problems: &'a [Problem],
    precision: Precision,
    best: Option<Leader<'a>>,
    /// The times of the tuning that it started from, unless that was rejected.
    initial_times: Option<Vec<f64>>,
    /// The plans of the candidates that have lost. Many changes come to the same plans.
    lost: Vec<Vec<String>>,
    tried: usize,
    untried: usize,
    /// For each plan that has been checked, what is wrong with it.
    errors: HashMap<String, Option<String>>,
}

impl<'a> Search<'a> {
    fn new(problems: &'a [Problem], precision: Precision) -> Self {
        let (initial_times, lost, errors) = Default::default();
        Self { problems, precision, best: None, initial_times, lost, tried: 0, untried: 0, errors }
    }

    /// Starts from the tuning of `gpu`, and tries changes while `has_time`, or until one is correct.
    fn run(&mut self, gpu: &Gpu, changes: &[Change], mut has_time: impl FnMut() -> bool) {
        self.challenge(gpu);
        self.initial_times = self.best.as_ref().map(Leader::get_times);
        self.untried = changes.len();
        for change in changes {
            // Whether to use a cooperative kernel at all is always measured.
            let is_required = matches!(change, Change::NoCooperativeFused | Change::NoCooperative);
            if !has_time() && self.best.is_some() && !is_required {
                break;
            }
            let current = self.best.as_ref().map_or(gpu, |best| &best.gpu);
            self.challenge(&gpu.clone().with_tuning(change.apply(current.tuning())));
            self.untried -= 1;
        }
    }

    fn list_rejections(&self) -> impl Iterator<Item = String> {
        self.errors.values().flatten().cloned()
    }

    fn list_timings(&self, cpu_times: &[f64]) -> impl Iterator<Item = Timing> {
        let times = self.best.iter().flat_map(Leader::get_times);
        self.problems.iter().zip(times).enumerate().map(|(index, (problem, tuned))| Timing {
            name: problem.name,
            network: problem.mlp.architecture().to_string(),
            batch: problem.batch,
            precision: self.precision,
            built_in: self.initial_times.as_ref().map(|times| times[index]),
            tuned,
            cpu: cpu_times[index],
        })
    }

    /// Makes a candidate the best, if it is right and faster.
    fn challenge(&mut self, gpu: &Gpu) {
        let plans = self.problems.iter().map(|problem| problem.plan(gpu));
        // A tile that this adapter has no room for is no candidate.
        let Ok(plans) = plans.collect::<Result<Vec<_>>>() else { return };
        if self.lost.contains(&plans) || self.best.as_ref().is_some_and(|best| best.plans == plans)
        {
            return;
        }
        self.tried += 1;
        match self.race(gpu, &plans) {
            Ok(Some(trials)) => match &mut self.best {
                Some(best) => {
                    self.lost.push(std::mem::replace(&mut best.plans, plans));
                    trials.into_iter().for_each(|(index, trial)| best.trials[index] = trial);
                    best.gpu = gpu.clone();
                }
                None => {
                    let trials = trials.into_iter().map(|(_, trial)| trial).collect();
                    self.best = Some(Leader { gpu: gpu.clone(), plans, trials });
                }
            },
            Ok(None) => self.lost.push(plans),
            Err(error) => {
                self.errors.insert(plans.concat(), Some(error.headline()));
                self.lost.push(plans);
            }
        }
    }

    /// If the candidate wins, its trials of the problems whose plans are new.
    fn race(&mut self, gpu: &Gpu, plans: &[String]) -> Result<Option<Vec<(usize, Trial<'a>)>>> {
        let tolerance = if self.precision == Precision::F16 { HALF_TOLERANCE } else { TOLERANCE };
        let mut trials = Vec::new();
        for (index, (problem, plan)) in self.problems.iter().zip(plans).enumerate() {
            let rival = self.best.as_ref().map(|best| (&best.plans[index], &best.trials[index]));
            if rival.is_some_and(|(theirs, _)| theirs == plan) {
                continue;
            }
            let described = |error| format!("{error}, in\n{}", plan.trim_end());
            let checked = self.errors.entry(plan.clone());
            if checked
                .or_insert_with(|| find_error(problem, gpu, tolerance).map(described))
                .is_some()
            {
                return Ok(None);
            }
            let mut trial = Trial::new(problem, &gpu.clone().into())?;
            (0..2).try_for_each(|_| trial.time())?;
            if rival.is_some_and(|(_, theirs)| trial.best > FAR_BEHIND * theirs.best) {
                return Ok(None);
            }
            trials.push((index, trial));
        }
        let mut speed_up = 1.0;
        for (index, trial) in &mut trials {
            let mut rival = self.best.as_mut().map(|best| &mut best.trials[*index]);
            for _ in 2..ROUNDS {
                trial.time()?;
                rival.as_mut().map_or(Ok(()), |rival| rival.time())?;
            }
            speed_up *= rival.map_or(f64::INFINITY, |rival| rival.best / trial.best);
        }
        Ok((speed_up.powf(1.0 / trials.len() as f64) > GAIN).then_some(trials))
    }
}

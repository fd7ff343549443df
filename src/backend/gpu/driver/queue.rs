//! The submissions in flight, and how much work the next one may have.
//!
//! A submission must be long enough to amortise its cost on the host, and far shorter than a
//! driver's watchdog timeout. Only measurement gives both on fast and slow devices alike.

use std::collections::VecDeque;
use std::time::Duration;

use web_time::Instant;

use crate::Result;
use crate::backend::gpu::Gpu;
use crate::platform::Submission;

/// An epoch's end queues the last steps, two evaluations and the next steps before it waits.
const MAX_IN_FLIGHT: usize = 4;
const TARGET_SECONDS: f64 = 0.05;
/// About [`TARGET_SECONDS`] on the slowest GPUs.
const INITIAL_FLOPS: f64 = 4e9;
/// A submission is at most this many times the size of one that has been timed.
const MAX_GROWTH: f64 = 4.0;
/// A shorter wait may have found the work already complete, at an unknown time.
const MIN_BLOCKING_WAIT: Duration = Duration::from_millis(1);

struct InFlight {
    submission: Submission,
    flops: f64,
    submit_time: Instant,
}

pub(super) struct SubmissionQueue {
    in_flight: VecDeque<InFlight>,
    /// The work that the next submission may have.
    pub flop_budget: f64,
    /// The number of submissions so far.
    pub total_count: usize,
    /// The most recent completion whose time is known.
    completion_time: Option<Instant>,
}

impl Default for SubmissionQueue {
    fn default() -> Self {
        Self {
            in_flight: VecDeque::new(),
            flop_budget: INITIAL_FLOPS,
            total_count: 0,
            completion_time: None,
        }
    }
}

impl SubmissionQueue {
    /// Adds a submission, and waits for the oldest ones if too many are in flight.
    pub async fn push(&mut self, gpu: &Gpu, submission: Submission, flops: f64) -> Result<()> {
        self.in_flight.push_back(InFlight { submission, flops, submit_time: Instant::now() });
        self.total_count += 1;
        self.wait_until_length(gpu, MAX_IN_FLIGHT).await
    }

    pub async fn wait_until_empty(&mut self, gpu: &Gpu) -> Result<()> {
        self.wait_until_length(gpu, 0).await
    }

    async fn wait_until_length(&mut self, gpu: &Gpu, length: usize) -> Result<()> {
        while self.in_flight.len() > length
            && let Some(InFlight { submission, flops, submit_time }) = self.in_flight.pop_front()
        {
            self.wait_and_measure(gpu, submission, &[flops], submit_time).await?;
        }
        Ok(())
    }

    /// Waits for `submission`, which precedes the newest `later_count` submissions in flight, and
    /// follows all the others.
    pub async fn wait_for(
        &mut self,
        gpu: &Gpu,
        submission: Submission,
        later_count: usize,
    ) -> Result<()> {
        let earlier = Vec::from_iter(
            self.in_flight.drain(..self.in_flight.len().saturating_sub(later_count)),
        );
        let flops = Vec::from_iter(earlier.iter().map(|entry| entry.flops));
        let submit_time = earlier.first().map_or_else(Instant::now, |entry| entry.submit_time);
        self.wait_and_measure(gpu, submission, &flops, submit_time).await
    }

    /// `flops` has an item for each submission that is complete when `submission` is.
    async fn wait_and_measure(
        &mut self,
        gpu: &Gpu,
        submission: Submission,
        flops: &[f64],
        submit_time: Instant,
    ) -> Result<()> {
        let wait_start = Instant::now();
        gpu.wait_for(submission).await?;
        let now = Instant::now();
        let start = self.completion_time.map_or(submit_time, |time| time.max(submit_time));
        let is_exact = now - wait_start >= MIN_BLOCKING_WAIT;
        self.completion_time = is_exact.then_some(now).or(self.completion_time);
        self.flop_budget =
            adapt_budget(self.flop_budget, flops, (now - start).as_secs_f64(), is_exact);
        Ok(())
    }
}

/// The budget after consecutive submissions of `flops` have taken `seconds`, which is only an upper
/// bound unless `is_exact`.
fn adapt_budget(budget: f64, flops: &[f64], seconds: f64, is_exact: bool) -> f64 {
    let estimate = flops.iter().sum::<f64>() * TARGET_SECONDS / seconds.max(1e-6);
    let max_flops = flops.iter().copied().fold(0.0, f64::max);
    match is_exact && estimate < max_flops {
        true => estimate.min(budget),
        false => estimate.min(MAX_GROWTH * max_flops).max(budget),
    }
}

#[test]
fn the_budget_converges_to_the_target_time_on_any_device() {
    for flops_per_second in [1e9, 1e11, 3e14] {
        let mut budget = INITIAL_FLOPS;
        for _ in 0..10 {
            let next = adapt_budget(budget, &[budget], budget / flops_per_second, true);
            assert!(next <= MAX_GROWTH * budget);
            budget = next;
        }
        assert!((budget / flops_per_second / TARGET_SECONDS - 1.0).abs() < 1e-9);
    }
}

#[test]
fn a_host_pause_or_a_small_submission_leaves_the_budget_unchanged() {
    assert_eq!(adapt_budget(1e12, &[1e12], 60.0, false), 1e12);
    assert_eq!(adapt_budget(1e12, &[1e6], 0.002, true), 1e12);
    assert_eq!(adapt_budget(1e12, &[], 1.0, true), 1e12);
}

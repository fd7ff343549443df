//! The end of an epoch, without draining the device's queue.
//!
//! The host must see an epoch's scores before it knows how the run continues. So the driver saves
//! the parameters on the device, and queues the steps that will most likely follow, before it waits
//! for those scores. If the next call is anything else, it restores the saved parameters first.
//! Callers therefore never observe the prefetched steps.

use super::dataset::allow_out_of_memory;
use super::{Driver, MemberSteps};
use crate::Result;
use crate::backend::gpu::parameters::ExpectedCounts;
use crate::backend::gpu::shader::Resource;
use crate::network::{Parameters, Step, StepIdentity, StepSettings, Storage, Totals, Work};

/// With larger weights, saving them would cost more memory than one wait is worth.
const MAX_WEIGHT_BYTES: u64 = 64 << 20;

#[derive(Default)]
enum PrefetchState {
    #[default]
    Idle,
    /// An epoch has ended without a prefetch. The next call shows whether one would have been used.
    Skipped,
    Queued {
        /// `None` until all of them have been submitted.
        steps: Option<Vec<Vec<StepIdentity>>>,
        submission_count: usize,
        expected: ExpectedCounts,
    },
}

#[derive(Default)]
pub(super) struct Prefetch {
    state: PrefetchState,
    /// A copy of each of the parameters' buffers, from before the queued steps.
    snapshot: Vec<wgpu::Buffer>,
    /// Whether the last epoch's end was followed by something other than the predicted steps, as
    /// when every epoch is checkpointed.
    was_mispredicted: bool,
}

impl Prefetch {
    pub fn submission_count(&self) -> usize {
        match self.state {
            PrefetchState::Queued { submission_count, .. } => submission_count,
            _ => 0,
        }
    }
}

impl Driver {
    /// See `Engine::end_epoch`. It waits once.
    pub async fn end_epoch(
        &mut self,
        settings: &StepSettings,
        evaluations: &[(&Storage, &MemberSteps<'_>)],
        next_steps: (&Storage, &MemberSteps<'_>),
        totals: &mut Vec<Vec<Totals>>,
    ) -> Result<()> {
        self.discard_prefetch().await?;
        let mut requests = vec![self.request_pending_totals().await?];
        let queued = async {
            for (storage, steps) in evaluations {
                self.run(settings, Work::Evaluate, storage, steps).await?;
                requests.push(self.request_pending_totals().await?);
            }
            self.start_prefetch(next_steps.0, next_steps.1).await
        };
        let queued = queued.await;
        self.receive_all_totals(requests, totals).await.and(queued)
    }

    async fn start_prefetch(&mut self, storage: &Storage, steps: &MemberSteps<'_>) -> Result<()> {
        let Self { parameters, prefetch, runners, .. } = self;
        let is_verified =
            runners[Work::Train as usize].as_ref().is_some_and(|runner| runner.is_verified);
        if !is_verified
            || parameters.master_weights.size() > MAX_WEIGHT_BYTES
            || steps.iter().all(|steps| steps.is_empty())
        {
            return Ok(());
        }
        prefetch.state = PrefetchState::Skipped;
        if prefetch.was_mispredicted {
            return Ok(());
        }
        let gpu = &parameters.gpu;
        for buffer in parameters.iter_buffers().skip(prefetch.snapshot.len()) {
            let copy = gpu.catch_errors(|| gpu.create_storage("snapshot", buffer.size() as usize));
            let Some(copy) = allow_out_of_memory(copy.await)? else { return Ok(()) };
            prefetch.snapshot.push(copy);
        }
        gpu.submit(|encoder| {
            for (buffer, copy) in parameters.iter_buffers().zip(&prefetch.snapshot) {
                encoder.copy_buffer_to_buffer(buffer, 0, copy, 0, None);
            }
        })
        .await?;
        let (expected, earlier_count) = (parameters.expected, self.queue.total_count);
        prefetch.state = PrefetchState::Queued { steps: None, submission_count: 0, expected };
        self.submit_steps(Work::Train, storage, steps).await?;
        let identities = steps.iter().map(|steps| steps.iter().map(Step::identify).collect());
        let submission_count = self.queue.total_count - earlier_count;
        self.prefetch.state =
            PrefetchState::Queued { steps: Some(identities.collect()), submission_count, expected };
        Ok(())
    }

    /// Returns those of `steps` that remain to be submitted. If they do not start with the
    /// prefetched steps, it discards those.
    pub(super) async fn skip_prefetched<'a>(
        &mut self,
        settings: &StepSettings,
        work: Work,
        steps: &MemberSteps<'a>,
    ) -> Result<Vec<&'a [Step<'a>]>> {
        let scoring =
            self.runners[work as usize].as_ref().and_then(|runner| runner.pass.scoring.as_ref());
        let continues =
            work == Work::Train && scoring.is_some_and(|scoring| scoring.settings == *settings);
        let remaining = match &self.prefetch.state {
            PrefetchState::Skipped if continues => Some(steps.to_vec()),
            PrefetchState::Queued { steps: Some(queued), .. } if continues => {
                let skip = |(steps, queued): (&&'a [Step<'a>], &Vec<StepIdentity>)| {
                    let (first, rest) = steps.split_at_checked(queued.len())?;
                    first.iter().map(Step::identify).eq(queued.iter().copied()).then_some(rest)
                };
                steps.iter().zip(queued).map(skip).collect()
            }
            _ => None,
        };
        if let Some(remaining) = remaining {
            (self.prefetch.state, self.prefetch.was_mispredicted) = (PrefetchState::Idle, false);
            return Ok(remaining);
        }
        self.discard_prefetch().await.map(|()| steps.to_vec())
    }

    /// Undoes any prefetched steps.
    pub(super) async fn discard_prefetch(&mut self) -> Result<()> {
        let state = std::mem::take(&mut self.prefetch.state);
        self.prefetch.was_mispredicted |= !matches!(state, PrefetchState::Idle);
        if let PrefetchState::Queued { expected, .. } = state {
            (self.parameters.expected, self.pending_work) = (expected, None);
            let totals = self.get_runner(Work::Train).program.get_buffer(Resource::Totals);
            let record = |encoder: &mut wgpu::CommandEncoder| {
                for (buffer, copy) in self.parameters.iter_buffers().zip(&self.prefetch.snapshot) {
                    encoder.copy_buffer_to_buffer(copy, 0, buffer, 0, None);
                }
                encoder.clear_buffer(totals, 0, None);
            };
            self.gpu().submit(record).await?;
        }
        Ok(())
    }

    /// Copies these members' current weights, on the device.
    pub async fn save_best_weights(&mut self, members: &[usize]) -> Result<()> {
        let (gpu, weights) = (&self.parameters.gpu, &self.parameters.master_weights);
        let create = || gpu.create_storage("best weights", weights.size() as usize);
        let best_weights = match &self.best_weights {
            Some(buffer) => buffer,
            None => self.best_weights.insert(gpu.catch_errors(create).await?),
        };
        let is_prefetched = matches!(self.prefetch.state, PrefetchState::Queued { .. });
        let source = if is_prefetched { &self.prefetch.snapshot[0] } else { weights };
        let size = weights.size() / self.parameters.member_count() as u64;
        let record = |encoder: &mut wgpu::CommandEncoder| {
            for offset in members.iter().map(|&member| member as u64 * size) {
                encoder.copy_buffer_to_buffer(source, offset, best_weights, offset, size);
            }
        };
        gpu.submit(record).await.map(drop)
    }

    /// Each member's saved weights, which are unspecified for one that has saved none.
    pub async fn read_best_weights(&mut self) -> Result<Vec<Parameters>> {
        let buffer = self.best_weights.as_ref().unwrap_or(&self.parameters.master_weights);
        self.parameters.read_parameters(buffer).await
    }
}

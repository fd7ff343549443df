//! Reading the summed losses, in two phases, so that several reads can share one wait.

use super::Driver;
use crate::Result;
use crate::backend::gpu::parameters::ExpectedCounts;
use crate::backend::gpu::shader::Resource;
use crate::backend::gpu::uniforms::Status;
use crate::network::{Totals, Work};
use crate::platform::Submission;

/// A slot of the `totals` buffer.
type Slot = [f32; 2];

/// A queued copy of the statuses, followed by each member's slots.
pub(super) struct TotalsRequest {
    submission: Submission,
    staging: wgpu::Buffer,
    slot_count: usize,
    expected: ExpectedCounts,
}

impl Driver {
    /// Queues a copy of a runner's totals, and then clears them if `clears`.
    pub(super) async fn request_totals(
        &mut self,
        work: Work,
        clears: bool,
    ) -> Result<TotalsRequest> {
        let Self { parameters, runners, staging_pool, .. } = self;
        let runner = runners[work as usize].as_mut().expect("`prepare_runner` has created it");
        let (gpu, status_size) = (&parameters.gpu, parameters.status.size());
        let totals = runner.program.get_buffer(Resource::Totals);
        let member_size = totals.size() / parameters.member_count() as u64;
        let slot_count = runner.max_scored_row_count.min(member_size as usize / size_of::<Slot>());

        let size = status_size + totals.size();
        let staging = match staging_pool.iter().position(|buffer| buffer.size() == size) {
            Some(index) => staging_pool.swap_remove(index),
            None => gpu.catch_errors(|| gpu.create_staging(size as usize)).await?,
        };
        let submission = gpu.submit(|encoder| {
            encoder.copy_buffer_to_buffer(&parameters.status, 0, &staging, 0, None);
            let copy_size = (slot_count * size_of::<Slot>()) as u64;
            for member in 0..parameters.member_count() as u64 {
                let (source, destination) =
                    (member * member_size, status_size + member * copy_size);
                encoder.copy_buffer_to_buffer(totals, source, &staging, destination, copy_size);
            }
            if clears {
                encoder.clear_buffer(totals, 0, None);
            }
        });
        let submission = submission.await?;
        if clears {
            runner.max_scored_row_count = 0;
        }
        Ok(TotalsRequest { submission, staging, slot_count, expected: parameters.expected })
    }

    /// Requests and clears the totals of the work since the last such request, if there is any.
    pub(super) async fn request_pending_totals(&mut self) -> Result<Option<TotalsRequest>> {
        match self.pending_work.take().filter(|&work| self.runners[work as usize].is_some()) {
            Some(work) => self.request_totals(work, true).await.map(Some),
            None => Ok(None),
        }
    }

    /// Waits for a request, and returns each member's totals: zeros for `None`.
    pub(super) async fn receive_totals(
        &mut self,
        request: Option<TotalsRequest>,
    ) -> Result<Vec<Totals>> {
        let mut results = Vec::new();
        self.receive_all_totals(vec![request], &mut results).await?;
        Ok(results.swap_remove(0))
    }

    /// The same for several requests, with one wait. After an error, `results` still has those of
    /// the earlier requests. Among several members, one that has left the range of f16 gets an
    /// infinite loss.
    pub(super) async fn receive_all_totals(
        &mut self,
        requests: Vec<Option<TotalsRequest>>,
        results: &mut Vec<Vec<Totals>>,
    ) -> Result<()> {
        let (gpu, member_count) = (self.gpu().clone(), self.parameters.member_count());
        *results = vec![vec![Totals::default(); member_count]; requests.len()];
        let (mut copies, mut last_submission) = (Vec::new(), None);
        for (result, request) in results.iter_mut().zip(requests) {
            if let Some(TotalsRequest { submission, staging, slot_count, expected }) = request {
                copies.push((
                    result,
                    staging,
                    vec![Slot::default(); member_count * slot_count],
                    expected,
                ));
                last_submission = Some(submission);
            }
        }
        let Some(submission) = last_submission else { return Ok(()) };
        let mut mappings = Vec::new();
        for (_, staging, slots, _) in &copies {
            let size = member_count * size_of::<Status>() + size_of_val(&slots[..]);
            mappings.push(gpu.map_staging(staging.clone(), size).await?);
        }
        self.queue.wait_for(&gpu, submission, self.prefetch.submission_count()).await?;

        for ((result, staging, mut slots, expected), mapping) in copies.into_iter().zip(mappings) {
            let mut statuses = vec![Status::default(); member_count];
            let outputs = &mut [
                bytemuck::cast_slice_mut(&mut statuses),
                bytemuck::cast_slice_mut(&mut slots),
            ];
            mapping.copy_to(outputs).await?;
            self.recycle_staging(staging);
            if statuses.iter().any(Status::has_range_error) {
                self.discard_prefetch().await?;
            }
            self.parameters.check_statuses(&statuses, expected, member_count > 1).await?;
            let slot_count = slots.len() / member_count;
            for (member, (totals, status)) in result.iter_mut().zip(statuses).enumerate() {
                for &[loss, correct] in &slots[member * slot_count..][..slot_count] {
                    *totals += Totals { loss: loss.into(), correct: correct.into() };
                }
                if status.has_range_error() {
                    totals.loss = f64::INFINITY;
                }
            }
        }
        Ok(())
    }

    fn recycle_staging(&mut self, staging: wgpu::Buffer) {
        // An epoch's end uses three. Buffers for earlier plans are evicted.
        const MAX_POOL_SIZE: usize = 4;
        self.staging_pool.insert(0, staging);
        self.staging_pool.truncate(MAX_POOL_SIZE);
    }
}

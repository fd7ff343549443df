//! Dividing steps into submissions, and giving each its rows.

use std::ops::Range;

use super::runner::{MAX_MICRO_BATCH_COUNT, PassRunner};
use super::streaming::StreamingBuffer;
use super::{Driver, MemberSteps};
use crate::Result;
use crate::backend::gpu::uniforms::{MemberStep, MicroBatch};
use crate::network::{Step, Storage, Work};

/// A micro-batch, with its position among the steps.
#[derive(Clone, Copy)]
pub(super) struct ScheduledMicroBatch {
    pub micro_batch: MicroBatch,
    step_index: usize,
    pub ends_batch: bool,
    /// The members that have a batch in its step.
    pub active_member_count: u32,
}

impl ScheduledMicroBatch {
    /// The positions in its order of one member's rows, if the member has this step.
    fn get_positions(&self, steps: &[Step<'_>]) -> Option<Range<usize>> {
        let batch = steps.get(self.step_index)?.rows.get_positions();
        let start = batch.end.min(batch.start + self.micro_batch.position as usize);
        Some(start..batch.end.min(start + self.micro_batch.row_count as usize))
    }
}

fn schedule_steps(runner: &PassRunner, steps: &MemberSteps<'_>) -> Vec<ScheduledMicroBatch> {
    let step_count = steps.iter().map(|steps| steps.len()).max().unwrap_or(0);
    let schedule_step = |step_index| {
        let active = steps.iter().filter_map(|steps| steps.get(step_index));
        let active_member_count = active.clone().count() as u32;
        let row_count = active.map(|step: &Step<'_>| step.rows.row_count()).max().unwrap_or(0);
        runner.program.plan.split_batch(row_count).map(move |micro_batch| {
            let ends_batch = (micro_batch.position + micro_batch.row_count) as usize == row_count;
            ScheduledMicroBatch { micro_batch, step_index, ends_batch, active_member_count }
        })
    };
    (0..step_count).flat_map(schedule_step).collect()
}

/// The micro-batches of one submission.
struct SubmissionBatch<'a> {
    micro_batches: &'a [ScheduledMicroBatch],
    /// The rows of the member that has the most, or slightly more.
    row_count: usize,
    /// Each member's positions in its order.
    positions: Vec<Range<usize>>,
}

impl<'a> SubmissionBatch<'a> {
    /// Takes one micro-batch from `schedule`, and as many more as fit in `max_row_count` rows.
    fn take(
        schedule: &mut &'a [ScheduledMicroBatch],
        steps: &MemberSteps<'_>,
        max_row_count: usize,
    ) -> Self {
        let (mut count, mut row_count) = (0, 0);
        for scheduled in schedule.iter().take(MAX_MICRO_BATCH_COUNT) {
            let new_row_count = row_count + scheduled.micro_batch.row_count as usize;
            if count > 0 && new_row_count > max_row_count {
                break;
            }
            (count, row_count) = (count + 1, new_row_count);
        }
        let micro_batches = schedule.split_off(..count).unwrap_or_default();
        let positions = steps.iter().map(|steps| {
            let ranges =
                micro_batches.iter().filter_map(|scheduled| scheduled.get_positions(steps));
            ranges.reduce(|all, next| all.start..next.end).unwrap_or_default()
        });
        Self { micro_batches, row_count, positions: positions.collect() }
    }

    /// The contents of the `micro_batch` uniform. `locate` maps a member and a position to an index
    /// in the bound order.
    fn to_uniform_bytes(
        &self,
        steps: &MemberSteps<'_>,
        normalizers: &[Vec<Option<f64>>],
        locate: impl Fn(usize, usize) -> usize,
    ) -> Vec<u8> {
        let mut bytes = Vec::new();
        for scheduled in self.micro_batches {
            let members = steps.iter().enumerate().map(|(member, steps)| {
                let Some(positions) = scheduled.get_positions(steps) else {
                    return MemberStep { is_idle: 1, ..MemberStep::default() };
                };
                let (index, row_count) = (scheduled.step_index, positions.len() as u32);
                let Step { learning_rate, seed, .. } = steps[index];
                // Kernels read the first entry even if there are no rows, so it must exist.
                let first_row =
                    if row_count == 0 { 0 } else { locate(member, positions.start) as u32 };
                let step = MemberStep::new(normalizers[member][index], learning_rate, seed);
                MemberStep { first_row, row_count, ..step }
            });
            scheduled.micro_batch.append_to(&mut bytes, members);
        }
        bytes
    }
}

impl Driver {
    /// Submits steps on the runner that has been prepared for them.
    pub(super) async fn submit_steps(
        &mut self,
        work: Work,
        storage: &Storage,
        steps: &MemberSteps<'_>,
    ) -> Result<()> {
        self.pending_work = Some(work);
        let Self { parameters, runners, datasets, queue, .. } = self;
        let runner = runners[work as usize].as_mut().expect("`prepare_runner` has created it");
        let schedule = schedule_steps(runner, steps);
        if schedule.is_empty() {
            return Ok(());
        }
        let (gpu, objective) = (&parameters.gpu, runner.objective.clone());
        let is_weighted = runner.pass.is_weighted();
        let mut on_device = None;
        if let Some(dataset) = datasets.iter_mut().find(|dataset| dataset.holds(storage)) {
            let order = dataset.prepare_order(gpu, steps, &objective.class_weights).await?;
            on_device = order.map(|order| (&*dataset, order));
        }
        // The kernels read a data set of one chunk in place.
        let in_place = on_device.as_ref().filter(|(dataset, _)| dataset.chunks.len() == 1);
        if let Some((dataset, order)) = in_place {
            runner.bind(dataset.chunks[0].clone(), order.buffer.clone()).await?;
        } else {
            let capacity = runner.program.plan.capacity;
            let create = || StreamingBuffer::new(gpu, storage, is_weighted, capacity);
            let mut streaming = match runner.streaming.take() {
                Some(streaming) => streaming,
                None => gpu.catch_errors(create).await?,
            };
            let chunk_count = on_device.as_ref().map_or(0, |(dataset, _)| dataset.chunks.len());
            streaming.prepare_chunks(gpu, storage, chunk_count).await?;
            runner.bind(streaming.rows.clone(), streaming.order.clone()).await?;
            runner.streaming = Some(streaming);
        }
        let get_normalizer = |step: &Step<'_>| match (is_weighted, &on_device) {
            (true, Some(_)) => step.normalizer,
            _ => Some(step.get_normalizer(&objective, storage)),
        };
        let normalizers =
            Vec::from_iter(steps.iter().map(|steps| steps.iter().map(get_normalizer).collect()));

        let row_flops =
            runner.pass.get_row_flops(&parameters.layout.architecture) * steps.len() as f64;
        let mut schedule = &schedule[..];
        while !schedule.is_empty() {
            let streaming = runner.streaming.as_ref().filter(|_| in_place.is_none());
            let capacity = streaming.map_or(usize::MAX, |streaming| streaming.capacity);
            let max_row_count = capacity.min((queue.flop_budget / row_flops) as usize);
            let batch = SubmissionBatch::take(&mut schedule, steps, max_row_count);
            let uniforms =
                batch.to_uniform_bytes(steps, &normalizers, |member, position| match in_place {
                    Some((_, order)) => order.starts[member] + position,
                    None => member * capacity + position - batch.positions[member].start,
                });
            let submission = gpu.submit(|encoder| {
                match (streaming, &on_device) {
                    (None, _) => {}
                    (Some(streaming), Some((dataset, order))) => {
                        streaming.gather_on_device(gpu, encoder, dataset, order, &batch.positions);
                    }
                    (Some(streaming), None) => {
                        streaming.gather_on_host(gpu, storage, &objective, steps, &batch.positions);
                    }
                }
                runner.record(encoder, batch.micro_batches, &uniforms, &mut parameters.expected);
            });
            let submission = submission.await?;
            runner.update_max_scored_row_count(batch.micro_batches);
            queue.push(gpu, submission, row_flops * batch.row_count as f64).await?;
        }
        Ok(())
    }
}

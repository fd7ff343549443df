//! Many networks at once. A thread takes whole members, and so needs no barrier between steps.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::Cpu;
use crate::backend::Backend;
use crate::network::{Step, StepSettings, Storage, Work};
use crate::platform::parallel::*;

/// Runs each member's steps. Members take turns in short stints, so that five keep two threads
/// busy to the end. Which thread runs a stint has no effect on its result.
pub(in crate::backend) fn run_members(
    members: &mut [Cpu],
    settings: &StepSettings,
    work: Work,
    rows: &Storage,
    steps: &[&[Step<'_>]],
) {
    let (pool, count) = (members[0].pool.clone(), members.len());
    if let [only] = members {
        return only.run(settings, work, rows, steps[0]);
    }
    let threads = pool.current_num_threads();
    members.iter_mut().for_each(|member| member.threads = (threads / count).max(1));
    let stint = steps.iter().map(|steps| steps.len()).max().unwrap_or(0).div_ceil(threads).max(1);
    let waiting =
        Mutex::new(members.iter_mut().zip(steps.iter().copied()).collect::<VecDeque<_>>());
    let take_turns = |_| {
        while let Some((member, steps)) = waiting.lock().ok().and_then(|mut it| it.pop_front()) {
            let (now, later) = steps.split_at(stint.min(steps.len()));
            member.run(settings, work, rows, now);
            if !later.is_empty()
                && let Ok(mut waiting) = waiting.lock()
            {
                waiting.push_back((member, later));
            }
        }
    };
    pool.install(|| (0..threads.min(count)).into_par_iter().for_each(take_turns));
}

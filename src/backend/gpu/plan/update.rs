//! The dispatches that run once a step, after the partial gradients:
//!
//! ```text
//! [gradient norm, clip], optimizer
//! ```

use super::capabilities::WORKGROUP_SIZE;
use super::dispatches::Planner;
use super::{Grid, Scoring};
use crate::backend::gpu::shader::Access::{Read, ReadWrite};
use crate::backend::gpu::shader::Resource::*;
use crate::backend::gpu::shader::{Shader, Template};

/// Each invocation sums at least this many partial gradients, to amortise the barrier.
const MIN_SPLITS_PER_LANE: usize = 8;
/// With more, a workgroup would read less than 64 consecutive bytes of each partial gradient.
const MAX_SPLIT_LANES: usize = WORKGROUP_SIZE / 4;

impl Planner<'_> {
    pub(super) fn add_update(&mut self, scoring: &Scoring) {
        let (options, updates_weights) = (&scoring.settings, self.pass.updates_weights());
        let clips = updates_weights && options.clip.is_some();
        let split_count = self.plan.network.header.split_count as usize;
        let mut split_lane_count =
            (split_count / MIN_SPLITS_PER_LANE).next_power_of_two().min(MAX_SPLIT_LANES);
        let vec4_count = self.layout.layer_count() / 4;
        let count_workgroups =
            |lane_count: usize| (vec4_count * lane_count).div_ceil(WORKGROUP_SIZE);

        if clips || !updates_weights {
            let workgroup_count = count_workgroups(split_lane_count);
            let shader = self.create_shader(Template::Reduce);
            let shader = Shader { lane_count: WORKGROUP_SIZE, split_lane_count, ..shader };
            let shader =
                shader.bind(Read, [MasterWeights, Status]).bind(ReadWrite, [Partials, Norms]);
            self.allocate(Norms, 4 * workgroup_count);
            self.push("gradient norm", shader, 0, Grid::fixed(workgroup_count));
            split_lane_count = 1;
        }
        if clips {
            let shader =
                Shader { lane_count: WORKGROUP_SIZE, ..self.create_shader(Template::Clip) };
            self.push(
                "clip",
                shader.bind(Read, [Norms]).bind(ReadWrite, [Status]),
                0,
                Grid::fixed(1),
            );
        }
        if !updates_weights {
            return;
        }

        let has_lookup = self.layout.lookup.is_on();
        let optimizer = Shader {
            optimizer: Some(options.optimizer.kind),
            nesterov: options.optimizer.nesterov,
            clips,
            split_lane_count,
            ..self.create_shader(Template::Optimizer)
        }
        .bind(
            ReadWrite,
            [MasterWeights, Status].into_iter().chain(has_lookup.then_some(EntryGradients)),
        )
        .bind(ReadWrite, [FirstMoment, SecondMoment].into_iter().take(options.optimizer.moments()));
        let mut workgroup_count = count_workgroups(split_lane_count);
        if self.has_sparse_update() {
            let shader =
                Shader { template: Template::Scatter, scalar_updates: true, ..optimizer.clone() };
            self.add_corner_pass("update entries", shader);
        } else {
            workgroup_count += (self.layout.entries.len() / 4).div_ceil(WORKGROUP_SIZE);
        }
        let packed_fragment_size = self.fragments.map(|fragments| fragments.size);
        let optimizer = Shader { packed_fragment_size, ..optimizer }
            .bind(Read, [Partials])
            .bind(ReadWrite, self.has_half_weights.then_some(HalfWeights));
        self.push("optimizer", optimizer, 0, Grid::fixed(workgroup_count));
    }
}

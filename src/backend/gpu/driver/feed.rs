//! The kernels that prepare rows for a step: see `shaders/feed_common.wgsl`. They know nothing of
//! the network, and so are not part of its plans.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use serde::Serialize;

use crate::Result;
use crate::backend::gpu::Gpu;
use crate::backend::gpu::kernel::{Kernel, KernelInterface, describe_storage, describe_uniform};
use crate::backend::gpu::shader::Access::{self, Read, ReadWrite};
use crate::backend::gpu::shader::render_template;
use crate::network::Permutation;

const WORKGROUP_SIZE: usize = 256;
/// Enough to saturate any GPU. The kernels loop over further work.
const MAX_WORKGROUP_COUNT: usize = 4096;
/// The invocations that copy a row, if it is long enough.
const MAX_LANE_COUNT: usize = 32;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub(super) struct EntryRange {
    pub source_start: u32,
    pub destination_start: u32,
    count: u32,
    is_shuffled: u32,
    keys: [u32; 4],
    low_bit_count: u32,
    high_count: u32,
    padding: [u32; 2],
}

impl EntryRange {
    pub fn new(
        source_start: usize,
        destination_start: usize,
        count: usize,
        permutation: Option<Permutation>,
    ) -> Self {
        let Permutation { keys, low_bit_count, high_count, .. } = permutation.unwrap_or_default();
        Self {
            source_start: source_start as u32,
            destination_start: destination_start as u32,
            count: count as u32,
            is_shuffled: permutation.is_some().into(),
            keys,
            low_bit_count,
            high_count,
            padding: [0; 2],
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum FeedKind {
    Shuffle,
    Normalize,
    /// With the words in a row of inputs, and in one of targets.
    GatherChunk([usize; 2]),
}

#[derive(Serialize)]
struct Settings {
    workgroup_size: usize,
    member_count: usize,
    entry_word_count: usize,
    lane_count: usize,
    row_word_counts: [usize; 2],
}

impl FeedKind {
    /// The template, and the access to each of its storage buffers.
    fn describe(self) -> (&'static str, &'static [Access]) {
        match self {
            Self::Shuffle => ("shuffle.wgsl", &[Read, ReadWrite]),
            Self::Normalize => ("normalize.wgsl", &[Read, ReadWrite]),
            Self::GatherChunk(_) => {
                ("gather_chunk.wgsl", &[Read, ReadWrite, Read, Read, ReadWrite, ReadWrite])
            }
        }
    }

    /// The invocations that share an item: an entry, a batch or a row.
    fn lane_count(self) -> usize {
        match self {
            Self::Shuffle => 1,
            Self::Normalize => WORKGROUP_SIZE,
            Self::GatherChunk([input_count, _]) => {
                input_count.next_power_of_two().min(MAX_LANE_COUNT)
            }
        }
    }

    fn render(self, member_count: usize, entry_word_count: usize) -> String {
        let settings = Settings {
            workgroup_size: WORKGROUP_SIZE,
            member_count,
            entry_word_count,
            lane_count: self.lane_count(),
            row_word_counts: if let Self::GatherChunk(counts) = self { counts } else { [0; 2] },
        };
        render_template(self.describe().0, &settings)
    }
}

#[cfg(test)]
pub(in crate::backend::gpu) fn render_feed_shaders() -> impl Iterator<Item = String> {
    let kinds = [FeedKind::Shuffle, FeedKind::Normalize, FeedKind::GatherChunk([20, 1])];
    kinds.into_iter().flat_map(|kind| [kind.render(1, 1), kind.render(5, 3)])
}

/// It owns its uniform buffer, so it may be recorded once in each submission.
pub(super) struct FeedKernel {
    kind: FeedKind,
    kernel: Kernel,
    job: wgpu::Buffer,
}

impl FeedKernel {
    pub async fn new(gpu: &Gpu, kind: FeedKind, entry_word_count: usize) -> Result<Self> {
        let ((label, accesses), member_count) = (kind.describe(), gpu.capabilities.member_count);
        let storage = (1..).zip(accesses).map(|(slot, &access)| describe_storage(slot, access));
        let interface = KernelInterface {
            label,
            bind_groups: vec![storage.chain([describe_uniform(0)]).collect()],
            bounds_checks: gpu.tuning().bounds_checks,
        };
        let kernel =
            Kernel::get(gpu, interface, kind.render(member_count, entry_word_count)).await?;
        let contents = vec![0; size_of::<[u32; 4]>() + member_count * size_of::<EntryRange>()];
        let job = gpu.catch_errors(|| gpu.create_uniform("feed job", &contents)).await?;
        Ok(Self { kind, kernel, job })
    }

    /// `buffers` are in the order of the shader's bindings.
    pub fn record(
        &self,
        gpu: &Gpu,
        encoder: &mut wgpu::CommandEncoder,
        ranges: &[EntryRange],
        batch_size: usize,
        chunk_rows: Range<usize>,
        buffers: &[&wgpu::Buffer],
    ) {
        let entry_count = ranges.iter().map(|range| range.count as usize).max().unwrap_or(0);
        let item_count = match self.kind {
            FeedKind::Normalize => entry_count.div_ceil(batch_size),
            _ => entry_count,
        };
        let max_count = MAX_WORKGROUP_COUNT.min(gpu.capabilities.grid_width() as usize);
        let workgroup_count =
            (item_count * self.kind.lane_count()).div_ceil(WORKGROUP_SIZE).min(max_count);
        let header = [workgroup_count, batch_size, chunk_rows.start, chunk_rows.len()]
            .map(|word| word as u32);
        let job = [bytemuck::bytes_of(&header), bytemuck::cast_slice(ranges)].concat();
        gpu.queue().write_buffer(&self.job, 0, &job);

        let buffers = [&self.job].into_iter().chain(buffers.iter().copied());
        let bindings = (0..).zip(buffers.map(wgpu::Buffer::as_entire_buffer_binding));
        let mut commands = encoder.begin_compute_pass(&Default::default());
        commands.set_pipeline(&self.kernel.pipeline);
        commands.set_bind_group(0, &self.kernel.create_bind_group(gpu, 0, bindings), &[]);
        commands.dispatch_workgroups(workgroup_count as u32, ranges.len() as u32, 1);
    }
}

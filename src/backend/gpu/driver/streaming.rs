//! The buffer through which rows reach the kernels when they are not all in one binding.
//!
//! Before each submission it receives that submission's rows, in order: from the chunks of a
//! [`DeviceDataset`], or from the host if the rows are not on the device.

use std::ops::Range;

use super::MemberSteps;
use super::dataset::{DeviceDataset, DeviceOrder, RowBuffers};
use super::dataset::{append_entries, count_entry_words, get_max_row_size, get_row_tables};
use super::feed::{EntryRange, FeedKernel, FeedKind};
use crate::Result;
use crate::backend::gpu::Gpu;
use crate::backend::gpu::wait::STAGING_BYTES;
use crate::network::{Objective, Storage};

pub(super) struct StreamingBuffer {
    pub rows: RowBuffers,
    pub order: wgpu::Buffer,
    /// The rows of each member. Its part starts at its index times this.
    pub capacity: usize,
    entry_word_count: usize,
    /// One for each chunk.
    gather_kernels: Vec<FeedKernel>,
}

impl StreamingBuffer {
    pub fn new(gpu: &Gpu, storage: &Storage, is_weighted: bool, min_capacity: usize) -> Self {
        let (member_count, entry_word_count) =
            (gpu.capabilities.member_count, count_entry_words(is_weighted));
        let row_size = get_max_row_size(storage).max(4 * entry_word_count);
        let size = STAGING_BYTES.min(gpu.capabilities.max_binding_size());
        let capacity = (size / row_size / member_count).min(1 << 18).max(min_capacity);
        Self {
            rows: RowBuffers::new(gpu, storage, member_count * capacity),
            order: gpu.create_storage("order", 4 * entry_word_count * member_count * capacity),
            capacity,
            entry_word_count,
            gather_kernels: Vec::new(),
        }
    }

    pub async fn prepare_chunks(
        &mut self,
        gpu: &Gpu,
        storage: &Storage,
        count: usize,
    ) -> Result<()> {
        let kind = FeedKind::GatherChunk(get_row_tables(storage).map(|(_, size)| size / 4));
        while self.gather_kernels.len() < count {
            self.gather_kernels.push(FeedKernel::new(gpu, kind, self.entry_word_count).await?);
        }
        Ok(())
    }

    /// Records a copy of the rows at each member's `positions` of `order`.
    pub fn gather_on_device(
        &self,
        gpu: &Gpu,
        encoder: &mut wgpu::CommandEncoder,
        dataset: &DeviceDataset,
        order: &DeviceOrder,
        positions: &[Range<usize>],
    ) {
        let ranges = Vec::from_iter(positions.iter().enumerate().map(|(member, positions)| {
            let source_start = order.starts[member] + positions.start;
            EntryRange::new(source_start, member * self.capacity, positions.len(), None)
        }));
        let RowBuffers([inputs, targets]) = &self.rows;
        for (index, (chunk, kernel)) in dataset.chunks.iter().zip(&self.gather_kernels).enumerate()
        {
            let buffers = [&order.buffer, &self.order, &chunk.0[0], &chunk.0[1], inputs, targets];
            let start = index * dataset.chunk_row_count;
            kernel.record(
                gpu,
                encoder,
                &ranges,
                1,
                start..start + dataset.chunk_row_count,
                &buffers,
            );
        }
    }

    /// Queues an upload of the rows at each member's `positions` of the order that its steps use.
    pub fn gather_on_host(
        &self,
        gpu: &Gpu,
        storage: &Storage,
        objective: &Objective,
        steps: &MemberSteps<'_>,
        positions: &[Range<usize>],
    ) {
        for (member, (steps, positions)) in steps.iter().zip(positions).enumerate() {
            let Some(step) = steps.first() else { continue };
            let (start, mut rows) = (member * self.capacity, vec![0; positions.len()]);
            step.rows.write_indices(positions.start, &mut rows);
            for (buffer, (bytes, row_size)) in self.rows.0.iter().zip(get_row_tables(storage)) {
                let size = wgpu::BufferSize::new((row_size * rows.len()) as u64);
                let offset = (start * row_size) as u64;
                // The submission's error scope reports a failure.
                let view =
                    size.and_then(|size| gpu.queue().write_buffer_with(buffer, offset, size));
                let Some(mut view) = view else { continue };
                for (index, &row) in rows.iter().enumerate() {
                    view.slice(index * row_size..(index + 1) * row_size)
                        .copy_from_slice(&bytes[row as usize * row_size..][..row_size]);
                }
            }
            let mut words = Vec::new();
            append_entries(&mut words, storage, objective, (start as u32..).zip(rows));
            let offset = (4 * self.entry_word_count * start) as u64;
            gpu.queue().write_buffer(&self.order, offset, bytemuck::cast_slice(&words));
        }
    }
}

//! A data set in device memory: its rows, its selections of them, and each member's epoch order.
//!
//! All of these are uploaded or drawn once, so a step costs the host nothing for each row.

use std::sync::{Arc, Weak};

use super::MemberSteps;
use super::feed::{EntryRange, FeedKernel, FeedKind};
use crate::backend::gpu::Gpu;
use crate::network::{Dataset, Objective, Storage};
use crate::{Error, Result};

/// A data set in several chunks must leave this much device memory for the programs.
const RESERVED_BYTES: usize = 512 << 20;
/// Its size limit where the device shares the host's memory, which may not report exhaustion.
const MAX_SHARED_MEMORY_BYTES: usize = 1 << 30;

/// The inputs and the targets, each as bytes with the size of a row.
pub(super) fn get_row_tables(storage: &Storage) -> [(&[u8], usize); 2] {
    let inputs = (bytemuck::cast_slice(storage.inputs.values()), 4 * storage.inputs.columns());
    [inputs, storage.target_bytes()]
}

/// The size of a row in the wider of those tables.
pub(super) fn get_max_row_size(storage: &Storage) -> usize {
    let [(_, input_size), (_, target_size)] = get_row_tables(storage);
    input_size.max(target_size)
}

/// The words in an entry of an order: see `shaders/rows.wgsl`.
pub(super) fn count_entry_words(is_weighted: bool) -> usize {
    if is_weighted { 3 } else { 1 }
}

/// Appends the entries of an order, from (index on the device, index in `storage`) pairs.
pub(super) fn append_entries(
    words: &mut Vec<u32>,
    storage: &Storage,
    objective: &Objective,
    rows: impl Iterator<Item = (u32, u32)>,
) {
    match objective.is_weighted(storage) {
        true => words.extend(rows.flat_map(|(device_row, row)| {
            let weights = [storage.weight(row as usize), objective.get_row_weight(storage, row)];
            [device_row, weights[0].to_bits(), weights[1].to_bits()]
        })),
        false => words.extend(rows.map(|(device_row, _)| device_row)),
    }
}

/// Inputs and targets in device memory.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct RowBuffers(pub [wgpu::Buffer; 2]);

impl RowBuffers {
    pub fn new(gpu: &Gpu, storage: &Storage, row_count: usize) -> Self {
        Self(get_row_tables(storage).map(|(_, size)| gpu.create_storage("data", size * row_count)))
    }
}

/// An order on the device, with the index at which each member's part starts.
pub(super) struct DeviceOrder {
    pub buffer: wgpu::Buffer,
    pub starts: Vec<usize>,
}

struct Selections {
    buffer: wgpu::Buffer,
    /// Each selection, recognised by its address, with the index of its first entry.
    starts: Vec<(Weak<[u32]>, usize)>,
    class_weights: Vec<f32>,
    entry_word_count: usize,
}

/// The result of `shuffle.wgsl` and `normalize.wgsl`.
struct EpochOrder {
    buffer: wgpu::Buffer,
    kernels: Vec<FeedKernel>,
    ranges: Vec<EntryRange>,
    batch_size: usize,
}

pub(super) struct DeviceDataset {
    /// Keeps the address, by which the storage is recognised, but not the rows.
    storage: Weak<Storage>,
    /// Each fits one binding.
    pub chunks: Vec<RowBuffers>,
    pub chunk_row_count: usize,
    selections: Option<Selections>,
    epoch_order: Option<EpochOrder>,
}

/// Maps running out of memory to `None`.
pub(super) fn allow_out_of_memory<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::OutOfMemory) => Ok(None),
        result => result.map(Some),
    }
}

impl DeviceDataset {
    /// Uploads the rows, or returns `None` if they exceed the device's memory.
    pub async fn new(gpu: &Gpu, storage: &Arc<Storage>) -> Result<Option<Self>> {
        let (row_count, binding_size) =
            (storage.inputs.rows(), gpu.capabilities.max_binding_size());
        let (tables, chunk_row_count) =
            (get_row_tables(storage), (binding_size / get_max_row_size(storage)).max(1));
        let is_chunked = row_count > chunk_row_count;
        let is_discrete = gpu.info.device_type == wgpu::DeviceType::DiscreteGpu;
        if is_chunked
            && !is_discrete
            && tables[0].0.len() + tables[1].0.len() > MAX_SHARED_MEMORY_BYTES
        {
            return Ok(None);
        }
        let chunks =
            gpu.catch_errors(|| {
                let _reserve = (is_chunked && is_discrete)
                    .then(|| gpu.create_storage("reserve", RESERVED_BYTES.min(binding_size)));
                let starts = (0..row_count).step_by(chunk_row_count);
                Vec::from_iter(starts.map(|start| {
                    RowBuffers::new(gpu, storage, chunk_row_count.min(row_count - start))
                }))
            });
        let Some(chunks) = allow_out_of_memory(chunks.await)? else { return Ok(None) };
        for (table, (bytes, row_size)) in tables.into_iter().enumerate() {
            for (chunk, bytes) in chunks.iter().zip(bytes.chunks(chunk_row_count * row_size)) {
                gpu.upload(&chunk.0[table], bytes).await?;
            }
        }
        let storage = Arc::downgrade(storage);
        Ok(Some(Self { storage, chunks, chunk_row_count, selections: None, epoch_order: None }))
    }

    pub fn holds(&self, storage: &Storage) -> bool {
        std::ptr::eq(self.storage.as_ptr(), storage)
    }

    /// Replaces the selections with those among `data` that belong to this storage, if together
    /// they fit one binding.
    pub async fn upload_selections(
        &mut self,
        gpu: &Gpu,
        data: &[&Dataset],
        objective: Objective,
    ) -> Result<()> {
        // The epoch order's buffer stays, unless its entries change size.
        let previous =
            self.selections.take().filter(|old| old.class_weights == objective.class_weights);
        self.epoch_order = self.epoch_order.take().filter(|_| previous.is_some());
        self.epoch_order.iter_mut().for_each(|order| order.ranges.clear());
        drop(previous);
        let (mut starts, mut words, mut entry_word_count) = (Vec::new(), Vec::new(), 1);
        for data in data.iter().filter(|data| self.holds(&data.storage)) {
            entry_word_count = count_entry_words(objective.is_weighted(&data.storage));
            if find_start(&starts, &data.order).is_none() {
                if 4 * (words.len() + entry_word_count * data.rows())
                    > gpu.capabilities.max_binding_size()
                {
                    return Ok(());
                }
                starts.push((Arc::downgrade(&data.order), words.len() / entry_word_count));
                let rows = data.order.iter().map(|&row| (row, row));
                append_entries(&mut words, &data.storage, &objective, rows);
            }
        }
        let buffer = gpu.catch_errors(|| gpu.create_storage("selections", 4 * words.len()));
        if let Some(buffer) = allow_out_of_memory(buffer.await)? {
            gpu.upload(&buffer, bytemuck::cast_slice(&words)).await?;
            let class_weights = objective.class_weights;
            self.selections = Some(Selections { buffer, starts, class_weights, entry_word_count });
        }
        Ok(())
    }

    /// The order that `steps` take their batches from, which it draws unless that has been done.
    /// `None` if a selection is not on the device, or the order does not fit.
    pub async fn prepare_order(
        &mut self,
        gpu: &Gpu,
        steps: &MemberSteps<'_>,
        class_weights: &[f32],
    ) -> Result<Option<DeviceOrder>> {
        let selections = self.selections.as_ref();
        let Some(selections) =
            selections.filter(|selections| selections.class_weights == class_weights)
        else {
            return Ok(None);
        };
        let (mut ranges, mut entry_count) = (vec![EntryRange::default(); steps.len()], 0);
        let (is_weighted, mut is_computed, mut batch_size) =
            (selections.entry_word_count > 1, false, 1);
        for (range, steps) in ranges.iter_mut().zip(steps) {
            let Some(step) = steps.first() else { continue };
            let Some(start) = find_start(&selections.starts, step.rows.selection) else {
                return Ok(None);
            };
            *range = EntryRange::new(
                start,
                entry_count,
                step.rows.selection.len(),
                step.rows.permutation,
            );
            entry_count += step.rows.selection.len();
            is_computed |=
                step.rows.permutation.is_some() || (is_weighted && step.normalizer.is_none());
            batch_size = batch_size.max(step.rows.batch_size.min(step.rows.selection.len()));
        }
        if !is_computed {
            let starts = ranges.iter().map(|range| range.source_start as usize).collect();
            return Ok(Some(DeviceOrder { buffer: selections.buffer.clone(), starts }));
        }

        let size = 4 * selections.entry_word_count * entry_count;
        if size > gpu.capabilities.max_binding_size() {
            return Ok(None);
        }
        let previous = self.epoch_order.take().filter(|order| order.buffer.size() >= size as u64);
        let order = match previous {
            Some(order) => Some(order),
            None => {
                allow_out_of_memory(EpochOrder::new(gpu, size, selections.entry_word_count).await)?
            }
        };
        let Some(mut order) = order else { return Ok(None) };
        order.update(gpu, &selections.buffer, ranges, batch_size).await?;
        let starts = order.ranges.iter().map(|range| range.destination_start as usize).collect();
        Ok(Some(DeviceOrder { buffer: self.epoch_order.insert(order).buffer.clone(), starts }))
    }
}

fn find_start(starts: &[(Weak<[u32]>, usize)], selection: &Arc<[u32]>) -> Option<usize> {
    let is_same = |known: &Weak<[u32]>| std::ptr::addr_eq(known.as_ptr(), Arc::as_ptr(selection));
    starts.iter().find(|(known, _)| is_same(known)).map(|&(_, start)| start)
}

impl EpochOrder {
    async fn new(gpu: &Gpu, size: usize, entry_word_count: usize) -> Result<Self> {
        let mut kernels = vec![FeedKernel::new(gpu, FeedKind::Shuffle, entry_word_count).await?];
        if entry_word_count > 1 {
            kernels.push(FeedKernel::new(gpu, FeedKind::Normalize, entry_word_count).await?);
        }
        let buffer = gpu.catch_errors(|| gpu.create_storage("order", size)).await?;
        Ok(Self { buffer, kernels, ranges: Vec::new(), batch_size: 0 })
    }

    async fn update(
        &mut self,
        gpu: &Gpu,
        selections: &wgpu::Buffer,
        ranges: Vec<EntryRange>,
        batch_size: usize,
    ) -> Result<()> {
        if (&self.ranges, self.batch_size) != (&ranges, batch_size) {
            let buffers = [selections, &self.buffer];
            let record = |encoder: &mut wgpu::CommandEncoder| {
                for kernel in &self.kernels {
                    kernel.record(gpu, encoder, &ranges, batch_size, 0..0, &buffers);
                }
            };
            gpu.submit(record).await?;
            (self.ranges, self.batch_size) = (ranges, batch_size);
        }
        Ok(())
    }
}

//! Submitting, waiting and reading back. A lost device causes an error here, never zeros.

use futures_intrusive::channel::shared::{OneshotReceiver, oneshot_channel};

use super::Gpu;
use crate::error::ensure;
use crate::platform::{self, Submission};
use crate::{Error, Result};

/// Exhausting staging memory loses the device, so transfers go in chunks of this size.
pub(super) const STAGING_BYTES: usize = 16 << 20;

/// A staging buffer that becomes readable when the submission that fills it is complete.
pub(super) struct Mapping<'a> {
    gpu: &'a Gpu,
    staging: wgpu::Buffer,
    size: u64,
    succeeded: OneshotReceiver<bool>,
}

fn create_mapping_error() -> Error {
    Error::lost("its memory cannot be read")
}

impl Mapping<'_> {
    /// Fills `outputs` consecutively. The caller must have waited for the submission.
    pub async fn copy_to(self, outputs: &mut [&mut [u8]]) -> Result<()> {
        if self.succeeded.receive().await != Some(true) {
            return Err(create_mapping_error());
        }
        {
            let view = self.staging.get_mapped_range(..self.size);
            let (view, mut start) = (view.map_err(|_| create_mapping_error())?, 0);
            for output in outputs {
                output.copy_from_slice(&view[start..start + output.len()]);
                start += output.len();
            }
        }
        self.gpu.catch_errors(|| self.staging.unmap()).await
    }
}

impl Gpu {
    /// Records commands and submits them, after any writes that `record` queues.
    pub(super) async fn submit(
        &self,
        record: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<Submission> {
        let submission = self.catch_errors(|| {
            let mut encoder = self.device().create_command_encoder(&Default::default());
            record(&mut encoder);
            platform::submit(self.queue(), Some(encoder.finish()))
        });
        submission.await?.ok_or_else(|| Error::lost("it accepts no more work"))
    }

    pub(super) async fn wait_for(&self, submission: Submission) -> Result<()> {
        #[cfg(test)]
        self.wait_count.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        match self.waiter.wait(self.device(), submission).await {
            true => Ok(()),
            false => Err(Error::lost("it did not finish its work")),
        }
    }

    /// Fills the start of a buffer.
    pub(super) async fn upload(&self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        for (index, chunk) in bytes.chunks(STAGING_BYTES).enumerate() {
            let offset = (index * STAGING_BYTES) as u64;
            let submission =
                self.submit(|_| self.queue().write_buffer(buffer, offset, chunk)).await?;
            if bytes.len() > STAGING_BYTES {
                self.wait_for(submission).await?;
            }
        }
        Ok(())
    }

    pub(super) fn create_staging(&self, size: usize) -> wgpu::Buffer {
        use wgpu::BufferUsages as Usage;
        self.create_buffer("readback", size, Usage::MAP_READ | Usage::COPY_DST)
    }

    /// Requests the first `size` bytes of `staging`.
    pub(super) async fn map_staging(
        &self,
        staging: wgpu::Buffer,
        size: usize,
    ) -> Result<Mapping<'_>> {
        let ((sender, succeeded), size) = (oneshot_channel(), size as u64);
        let notify = move |result: std::result::Result<(), _>| drop(sender.send(result.is_ok()));
        let request = self.catch_errors(|| staging.map_async(wgpu::MapMode::Read, ..size, notify));
        request.await.map_err(|_| create_mapping_error())?;
        Ok(Mapping { gpu: self, staging, size, succeeded })
    }

    /// Waits for the submission that fills `staging`, and copies its start to `outputs`.
    pub(super) async fn read_staging(
        &self,
        submission: Submission,
        staging: &wgpu::Buffer,
        outputs: &mut [&mut [u8]],
    ) -> Result<()> {
        let size = outputs.iter().map(|output| output.len()).sum();
        let mapping = self.map_staging(staging.clone(), size).await?;
        self.wait_for(submission).await?;
        mapping.copy_to(outputs).await
    }

    /// Reads the first `count` values of a buffer that has `COPY_SRC` usage, after all submitted
    /// work. It waits for the device, so it is for results, not for every frame.
    pub async fn read<T: bytemuck::Pod + Send>(
        &self,
        buffer: &wgpu::Buffer,
        count: usize,
    ) -> Result<Vec<T>> {
        let (size, buffer_size) = (count.saturating_mul(size_of::<T>()), buffer.size());
        ensure!(
            size as u64 <= buffer_size,
            Shape,
            "cannot read {size} bytes from a buffer of {buffer_size}"
        );
        let mut values = vec![T::zeroed(); count];
        let staging = self.catch_errors(|| self.create_staging(size.min(STAGING_BYTES))).await?;
        let chunks = bytemuck::cast_slice_mut(&mut values).chunks_mut(STAGING_BYTES);
        for (index, chunk) in chunks.enumerate() {
            let (offset, length) = ((index * STAGING_BYTES) as u64, chunk.len() as u64);
            let submission = self.submit(|encoder| {
                encoder.copy_buffer_to_buffer(buffer, offset, &staging, 0, length)
            });
            self.read_staging(submission.await?, &staging, &mut [chunk]).await?;
        }
        Ok(values)
    }
}

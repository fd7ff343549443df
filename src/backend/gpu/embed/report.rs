//! Reading the progress of training, with or without a wait.

use std::sync::{Arc, OnceLock};

use crate::Result;
use crate::backend::gpu::Gpu;
use crate::backend::gpu::parameters::DeviceParameters;
use crate::backend::gpu::uniforms::Status;

/// The progress of a recorded training step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepReport {
    /// The mean loss of the rows that it last ran on, or 0 if it has no loss or had no rows.
    pub loss: f64,
    /// The steps that its optimizer has been given.
    pub steps: u32,
    /// Those of them that changed nothing: a sample held a NaN or an infinity or, in f16, a value
    /// or the gradient overflowed.
    pub skipped: u32,
}

impl StepReport {
    /// From the status, followed by the totals.
    fn new(words: &[u32]) -> Self {
        let (status, totals) = words.split_at(size_of::<Status>() / 4);
        let counters = bytemuck::cast_slice::<_, Status>(status)[0].counters;
        let pairs = totals.as_chunks::<2>().0;
        let [loss, weight] = [0, 1].map(|index| {
            pairs.iter().map(|pair| f64::from(f32::from_bits(pair[index]))).sum::<f64>()
        });
        Self {
            loss: if weight == 0.0 { 0.0 } else { loss / weight },
            steps: counters.steps,
            skipped: counters.steps.wrapping_sub(counters.updates),
        }
    }
}

#[derive(Debug)]
pub(super) struct Reporter {
    gpu: Gpu,
    sources: [wgpu::Buffer; 2],
    staging: wgpu::Buffer,
    /// Once a report has been requested: whether the staging buffer could be mapped.
    mapped: Option<Arc<OnceLock<bool>>>,
    newest: Option<StepReport>,
}

impl Reporter {
    pub fn new(parameters: &DeviceParameters, totals: &wgpu::Buffer) -> Self {
        let (gpu, sources) = (parameters.gpu.clone(), [parameters.status.clone(), totals.clone()]);
        let staging = gpu.create_staging(size_of::<Status>() + totals.size() as usize);
        Self { gpu, sources, staging, mapped: None, newest: None }
    }

    pub async fn read_report(&self) -> Result<StepReport> {
        let mut words = Vec::new();
        for source in &self.sources {
            words.extend(self.gpu.read::<u32>(source, source.size() as usize / 4).await?);
        }
        Ok(StepReport::new(&words))
    }

    pub fn poll_report(&mut self) -> Option<StepReport> {
        self.gpu.device().poll(wgpu::PollType::Poll).ok();
        match self.mapped.as_ref().map(|mapped| mapped.get()) {
            // The mapping is pending, or the device has been lost.
            Some(None | Some(false)) => return self.newest,
            Some(Some(true)) => {
                if let Ok(bytes) = self.staging.get_mapped_range(..) {
                    self.newest = Some(StepReport::new(&bytemuck::pod_collect_to_vec(&bytes[..])));
                }
                self.staging.unmap();
            }
            None => {}
        }
        let mut encoder = self.gpu.device().create_command_encoder(&Default::default());
        for (source, offset) in self.sources.iter().zip([0, size_of::<Status>() as u64]) {
            encoder.copy_buffer_to_buffer(source, 0, &self.staging, offset, None);
        }
        self.gpu.queue().submit([encoder.finish()]);
        let mapped = self.mapped.insert(Arc::default()).clone();
        self.staging
            .map_async(wgpu::MapMode::Read, .., move |result| _ = mapped.set(result.is_ok()));
        self.newest
    }
}

//! The GPU's side of the engine: it feeds programs their rows, submits them, and reads the results.

mod dataset;
mod epoch;
mod feed;
mod prediction;
mod queue;
mod runner;
mod streaming;
mod submit;
mod totals;
mod verify;

use dataset::DeviceDataset;
use epoch::Prefetch;
#[cfg(test)]
pub(super) use feed::render_feed_shaders;
use prediction::Prediction;
use queue::SubmissionQueue;
use runner::PassRunner;

use super::parameters::DeviceParameters;
use super::plan::{Pass, TargetKind};
use super::shader::Resource;
use super::uniforms::Status;
use super::{Gpu, Tuning};
use crate::Result;
use crate::error::ensure;
use crate::network::{BatchRows, Dataset, Mlp, Parameters, State, Storage, largest_magnitude};
use crate::network::{Step, StepSettings, Totals, Work};

/// Evaluation and prediction are planned for this many rows, or values if rows are long.
const BULK_ROW_COUNT: usize = 1 << 14;
const BULK_VALUE_COUNT: usize = 1 << 22;

/// A list of steps for each member.
type MemberSteps<'a> = [&'a [Step<'a>]];

/// Every public method that observes or changes the parameters first discards any [`Prefetch`].
pub(crate) struct Driver {
    parameters: DeviceParameters,
    /// The most recent runner for each kind of [`Work`].
    runners: [Option<PassRunner>; 4],
    /// The runner that has run since the totals were last read.
    pending_work: Option<Work>,
    prediction: Option<Prediction>,
    datasets: Vec<DeviceDataset>,
    queue: SubmissionQueue,
    prefetch: Prefetch,
    best_weights: Option<wgpu::Buffer>,
    /// Unmapped buffers for reading totals. One whose read was abandoned may be mapped, and is dropped.
    staging_pool: Vec<wgpu::Buffer>,
    input_gradients: Vec<f32>,
}

impl Driver {
    pub async fn new(gpu: &Gpu, mlps: &[&Mlp]) -> Result<Self> {
        Ok(Self {
            parameters: DeviceParameters::new(gpu, mlps).await?,
            runners: Default::default(),
            pending_work: None,
            prediction: None,
            datasets: Vec::new(),
            queue: SubmissionQueue::default(),
            prefetch: Prefetch::default(),
            best_weights: None,
            staging_pool: Vec::new(),
            input_gradients: Vec::new(),
        })
    }

    pub fn gpu(&self) -> &Gpu {
        &self.parameters.gpu
    }

    /// Plans all later work with another tuning. Totals that have not been read are dropped.
    pub async fn set_tuning(&mut self, tuning: &Tuning) -> Result<()> {
        self.discard_prefetch().await?;
        if self.gpu().tuning() != tuning {
            self.parameters.gpu.capabilities.tuning = tuning.clone();
            (self.runners, self.pending_work, self.prediction) = Default::default();
        }
        Ok(())
    }

    fn get_bulk_row_count(&self) -> usize {
        let row_length = self.parameters.layout.strides.iter().sum::<usize>();
        (BULK_VALUE_COUNT / (self.parameters.member_count() * row_length)).clamp(64, BULK_ROW_COUNT)
    }

    /// Checks the rows, and creates the runner for this work unless the previous one matches.
    async fn prepare_runner(
        &mut self,
        settings: &StepSettings,
        work: Work,
        storage: &Storage,
        steps: &MemberSteps<'_>,
    ) -> Result<()> {
        let batches = || steps.iter().copied().flatten().map(|step| step.rows);
        // The selected rows matter only if some row of the storage is out of range.
        if storage.largest_input > half::f16::MAX.to_f32() {
            let rows = batches().flat_map(BatchRows::to_indices);
            let magnitudes = rows.map(|row| largest_magnitude(storage.inputs.row(row as usize)));
            self.check_input_range(|| magnitudes.fold(0.0, f32::max))?;
        }
        let is_weighted = settings.objective(work).is_weighted(storage);
        let mut pass = Pass::for_dataset(
            settings.clone(),
            work,
            TargetKind::from_storage(storage),
            is_weighted,
        );
        if !pass.computes_weight_gradient() {
            pass.row_count = self.get_bulk_row_count();
        } else if self.parameters.layout.lookup.is_on() {
            // A lookup's plan depends on whether a batch is ever split.
            let max_row_count = batches().map(BatchRows::row_count).max().unwrap_or(0);
            if max_row_count > pass.row_count {
                pass.row_count = max_row_count.next_power_of_two();
            }
        }
        let runner = &mut self.runners[work as usize];
        if runner.as_ref().is_none_or(|runner| runner.pass != pass) {
            // Frees the old buffers first.
            *runner = None;
            *runner = Some(PassRunner::new(&mut self.parameters, pass).await?);
        }
        Ok(())
    }

    fn get_runner(&self, work: Work) -> &PassRunner {
        self.runners[work as usize].as_ref().expect("`prepare_runner` has created it")
    }

    fn check_input_range(&self, get_max_input: impl FnOnce() -> f32) -> Result<()> {
        if self.parameters.is_half() {
            let max_input = get_max_input();
            ensure!(
                max_input <= half::f16::MAX.to_f32(),
                Data,
                "the inputs reach {max_input}, and f16 ends at 65504\n  scale them down, or use f32"
            );
        }
        Ok(())
    }

    /// A training step whose gradient overflows f16 is skipped, but a requested gradient is computed
    /// again at half the loss scale. The scale has a minimum, so the loop ends.
    async fn differentiate(&mut self, storage: &Storage, steps: &MemberSteps<'_>) -> Result<()> {
        self.submit_steps(Work::Differentiate, storage, steps).await?;
        while self.parameters.is_half() {
            let mut statuses = self.parameters.read_statuses().await?;
            if !statuses.iter().any(Status::has_gradient_overflow) {
                break;
            }
            let mut can_retry = false;
            for status in &mut statuses {
                let is_lowered = status.has_gradient_overflow() && !status.has_min_loss_scale();
                status.counters.scale_exponent -= i32::from(is_lowered);
                (status.overflow_flags, can_retry) = (0, can_retry || is_lowered);
            }
            self.gpu().upload(&self.parameters.status, bytemuck::cast_slice(&statuses)).await?;
            if !can_retry {
                break;
            }
            self.take_totals().await?;
            self.submit_steps(Work::Differentiate, storage, steps).await?;
        }
        Ok(())
    }

    /// The device holds the input gradients of one micro-batch, so each is run and read in turn.
    /// `step` covers a whole selection.
    async fn compute_input_gradients(&mut self, storage: &Storage, step: Step<'_>) -> Result<()> {
        let program = &self.get_runner(Work::InputGradients).program;
        let (capacity, buffer) =
            (program.plan.capacity, program.get_buffer(Resource::InputGradients).clone());
        self.input_gradients.clear();
        for rows in step.rows.rebatch(capacity) {
            self.submit_steps(Work::InputGradients, storage, &[&[Step { rows, ..step }]]).await?;
            let count = rows.row_count() * storage.inputs.columns();
            let gradients = self.gpu().read::<f32>(&buffer, count).await?;
            self.input_gradients.extend(gradients);
        }
        Ok(())
    }

    /// Keeps these data sets, and no others, in device memory where they fit.
    pub async fn upload_datasets(
        &mut self,
        settings: &StepSettings,
        data: &[&Dataset],
    ) -> Result<()> {
        self.discard_prefetch().await?;
        let gpu = &self.parameters.gpu;
        self.datasets.retain(|dataset| data.iter().any(|data| dataset.holds(&data.storage)));
        for data in data {
            if !self.datasets.iter().any(|dataset| dataset.holds(&data.storage)) {
                self.datasets.extend(DeviceDataset::new(gpu, &data.storage).await?);
            }
        }
        for dataset in &mut self.datasets {
            dataset.upload_selections(gpu, data, settings.objective(Work::Train)).await?;
        }
        // Otherwise the first steps would be timed together with the uploads.
        gpu.wait_for(gpu.submit(|_| ()).await?).await
    }

    pub async fn run(
        &mut self,
        settings: &StepSettings,
        work: Work,
        storage: &Storage,
        steps: &MemberSteps<'_>,
    ) -> Result<()> {
        let mut steps = self.skip_prefetched(settings, work, steps).await?;
        self.prepare_runner(settings, work, storage, &steps).await?;
        while work == Work::Train
            && !self.get_runner(work).is_verified
            && steps.iter().any(|steps| !steps.is_empty())
        {
            let first = steps.iter_mut().map(|steps| steps.split_off(..1).unwrap_or_default());
            self.run_verified_step(settings, storage, &Vec::from_iter(first)).await?;
        }
        match work {
            Work::Differentiate => self.differentiate(storage, &steps).await,
            Work::InputGradients => self.compute_input_gradients(storage, steps[0][0]).await,
            Work::Train | Work::Evaluate => self.submit_steps(work, storage, &steps).await,
        }
    }

    pub async fn wait_until_idle(&mut self) -> Result<()> {
        self.queue.wait_until_empty(&self.parameters.gpu).await
    }

    /// Waits for the device, and returns and clears each member's totals.
    pub async fn take_totals(&mut self) -> Result<Vec<Totals>> {
        self.discard_prefetch().await?;
        let request = self.request_pending_totals().await?;
        self.receive_totals(request).await
    }

    pub async fn read_gradients(&mut self) -> Result<Vec<Parameters>> {
        self.get_runner(Work::Differentiate).read_gradients(&self.parameters, &[]).await
    }

    pub fn take_input_gradients(&mut self) -> Vec<f32> {
        std::mem::take(&mut self.input_gradients)
    }

    pub async fn predict(&mut self, inputs: &[f32], outputs: &mut [f32]) -> Result<()> {
        self.discard_prefetch().await?;
        self.check_input_range(|| largest_magnitude(inputs))?;
        // A failed or abandoned run may leave a staging buffer mapped, so only a finished one is kept.
        let (row_count, cached) = (self.get_bulk_row_count(), self.prediction.take());
        let prediction = match cached {
            Some(prediction) => prediction,
            None => Prediction::new(&mut self.parameters, row_count).await?,
        };
        prediction.run(&mut self.parameters, inputs, outputs).await?;
        self.prediction = Some(prediction);
        Ok(())
    }

    pub async fn read_parameters(&mut self) -> Result<Vec<Parameters>> {
        self.discard_prefetch().await?;
        let weights = self.parameters.read_parameters(&self.parameters.master_weights).await?;
        self.parameters.read_statuses().await.map(|_| weights)
    }

    pub async fn read_states(&mut self) -> Result<Vec<State>> {
        self.discard_prefetch().await?;
        let states = self.parameters.read_states().await?;
        self.parameters.read_statuses().await.map(|_| states)
    }

    pub async fn set_states(&mut self, states: &[State]) -> Result<()> {
        self.discard_prefetch().await?;
        self.parameters.set_states(states).await
    }
}

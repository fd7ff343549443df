//! The blocking twin of each call that may wait for a device. A browser has none of them, since it
//! would freeze.

use std::ops::ControlFlow;
use std::task::{Context, Poll, Waker};

use crate::data::table::Column;
use crate::data::{Picture, Size};
use crate::*;

/// Blocks on a future. The CPU backends finish on the first poll, and skip the allocation that
/// `pollster` makes for its waker.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => pollster::block_on(future),
    }
}

impl Trainer {
    /// Blocks on [`Self::fit_async`].
    pub fn fit(&mut self, train: &Dataset, options: &FitOptions) -> Result<History> {
        block_on(self.fit_async(train, options))
    }

    /// Blocks on [`Self::fit_with_async`].
    pub fn fit_with(
        &mut self,
        train: &Dataset,
        validation: Option<&Dataset>,
        options: &FitOptions,
        on_epoch: impl FnMut(&Epoch) -> ControlFlow<()>,
    ) -> Result<History> {
        block_on(self.fit_with_async(train, validation, options, on_epoch))
    }

    /// Blocks on [`Self::start_async`].
    pub fn start(
        &mut self,
        train: &Dataset,
        validation: Option<&Dataset>,
        options: &FitOptions,
    ) -> Result<Run<'_>> {
        block_on(self.start_async(train, validation, options))
    }

    /// Blocks on [`Self::resume_async`].
    pub fn resume(
        &mut self,
        checkpoint: &Checkpoint,
        train: &Dataset,
        validation: Option<&Dataset>,
        options: &FitOptions,
    ) -> Result<Run<'_>> {
        block_on(self.resume_async(checkpoint, train, validation, options))
    }

    /// Blocks on [`Self::into_run_async`].
    pub fn into_run(
        self,
        train: &Dataset,
        validation: Option<&Dataset>,
        options: &FitOptions,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Run<'static>> {
        block_on(self.into_run_async(train, validation, options, checkpoint))
    }

    /// Blocks on [`Self::new_async`].
    pub fn new(device: &Device, mlp: Mlp, loss: Loss) -> Result<Self> {
        block_on(Self::new_async(device, mlp, loss))
    }

    /// Blocks on [`Self::step_async`].
    pub fn step(&mut self, batch: &Dataset, options: &FitOptions) -> Result<Score> {
        block_on(self.step_async(batch, options))
    }

    /// Blocks on [`Self::gradients_async`].
    pub fn gradients(&mut self, batch: &Dataset, options: &FitOptions) -> Result<Gradients> {
        block_on(self.gradients_async(batch, options))
    }

    /// Blocks on [`Self::input_gradients_async`].
    pub fn input_gradients(&mut self, batch: &Dataset) -> Result<Matrix> {
        block_on(self.input_gradients_async(batch))
    }

    /// Blocks on [`Self::evaluate_async`].
    pub fn evaluate(&mut self, data: &Dataset) -> Result<Score> {
        block_on(self.evaluate_async(data))
    }

    /// Blocks on [`Self::predict_async`].
    pub fn predict(&mut self, inputs: &Matrix) -> Result<Matrix> {
        block_on(self.predict_async(inputs))
    }

    /// Blocks on [`Self::trace_async`].
    pub fn trace(&mut self, inputs: &Matrix) -> Result<Vec<LayerTrace>> {
        block_on(self.trace_async(inputs))
    }

    /// Blocks on [`Self::mlp_async`].
    pub fn mlp(&mut self) -> Result<Mlp> {
        block_on(self.mlp_async())
    }

    /// Blocks on [`Self::set_mlp_async`].
    pub fn set_mlp(&mut self, mlp: &Mlp) -> Result<()> {
        block_on(self.set_mlp_async(mlp))
    }
}

impl Predictor {
    /// Blocks on [`Self::new_async`].
    pub fn new(device: &Device, mlp: &Mlp) -> Result<Self> {
        block_on(Self::new_async(device, mlp))
    }

    /// Blocks on [`Self::ensemble_async`].
    pub fn ensemble(device: &Device, members: &[&Mlp]) -> Result<Self> {
        block_on(Self::ensemble_async(device, members))
    }

    /// Blocks on [`Self::set_mlp_async`].
    pub fn set_mlp(&mut self, mlp: &Mlp) -> Result<()> {
        block_on(self.set_mlp_async(mlp))
    }

    /// Blocks on [`Self::predict_async`].
    pub fn predict(&mut self, inputs: &Matrix) -> Result<Matrix> {
        block_on(self.predict_async(inputs))
    }

    /// Blocks on [`Self::predict_rows_async`].
    pub fn predict_rows(&mut self, data: &Dataset) -> Result<Matrix> {
        block_on(self.predict_rows_async(data))
    }

    /// Blocks on [`Self::trace_async`].
    pub fn trace(&mut self, inputs: &Matrix) -> Result<Vec<LayerTrace>> {
        block_on(self.trace_async(inputs))
    }

    /// Blocks on [`Self::predict_into_async`].
    pub fn predict_into(&mut self, inputs: &[f32], outputs: &mut [f32]) -> Result<()> {
        block_on(self.predict_into_async(inputs, outputs))
    }
}

impl Run<'static> {
    /// Blocks on [`Self::together_async`].
    pub fn together(
        device: &Device,
        loss: Loss,
        members: &[Member],
        options: &FitOptions,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Self> {
        block_on(Self::together_async(device, loss, members, options, checkpoint))
    }
}

impl Run<'_> {
    /// Blocks on [`Self::members_async`].
    pub fn members(&mut self) -> Result<Vec<Mlp>> {
        block_on(self.members_async())
    }

    /// Blocks on [`Self::into_members_async`].
    pub fn into_members(self) -> Result<Vec<Result<(Mlp, History)>>> {
        block_on(self.into_members_async())
    }

    /// Blocks on [`Self::advance_async`].
    pub fn advance(&mut self) -> Result<Option<Event>> {
        block_on(self.advance_async())
    }

    /// Blocks on [`Self::advance_by_async`].
    pub fn advance_by(&mut self, budget: Budget) -> Result<&[Epoch]> {
        block_on(self.advance_by_async(budget))
    }

    /// Blocks on [`Self::predict_async`].
    pub fn predict(&mut self, inputs: &Matrix) -> Result<Matrix> {
        block_on(self.predict_async(inputs))
    }

    /// Blocks on [`Self::mlp_async`].
    pub fn mlp(&mut self) -> Result<Mlp> {
        block_on(self.mlp_async())
    }

    /// Blocks on [`Self::checkpoint_async`].
    pub fn checkpoint(&mut self) -> Result<Checkpoint> {
        block_on(self.checkpoint_async())
    }

    /// Blocks on [`Self::finish_async`].
    pub fn finish(self) -> Result<History> {
        block_on(self.finish_async())
    }

    /// Blocks on [`Self::into_mlp_async`].
    pub fn into_mlp(self) -> Result<(Mlp, History)> {
        block_on(self.into_mlp_async())
    }
}

impl DeviceOptions {
    /// Blocks on [`Self::open_async`].
    pub fn open(&self, workload: Option<&Workload<'_>>) -> Result<Choice> {
        block_on(self.open_async(workload))
    }
}

impl Device {
    /// Blocks on [`Self::auto_async`].
    pub fn auto() -> Result<Self> {
        block_on(Self::auto_async())
    }

    /// Blocks on [`Self::gpu_async`].
    pub fn gpu() -> Result<Self> {
        block_on(Self::gpu_async())
    }

    /// Blocks on [`Self::with_precision_async`].
    pub fn with_precision(self, precision: Precision) -> Result<Self> {
        block_on(self.with_precision_async(precision))
    }
}

impl Job {
    /// Blocks on [`Self::start_async`].
    pub fn start(self) -> Result<Fit> {
        block_on(self.start_async())
    }

    /// Blocks on [`Self::train_async`].
    pub fn train(self) -> Result<Trained> {
        block_on(self.train_async())
    }
}

impl Fit {
    /// Blocks on [`Self::advance_async`].
    pub fn advance(&mut self) -> Result<Option<Event>> {
        block_on(self.advance_async())
    }

    /// Blocks on [`Self::advance_by_async`].
    pub fn advance_by(&mut self, budget: Budget) -> Result<&[Epoch]> {
        block_on(self.advance_by_async(budget))
    }

    /// Blocks on [`Self::model_async`].
    pub fn model(&mut self) -> Result<Model> {
        block_on(self.model_async())
    }

    /// Blocks on [`Self::predict_async`].
    pub fn predict(&mut self, data: impl Into<Data>) -> Result<Predictions> {
        block_on(self.predict_async(data))
    }

    /// Blocks on [`Self::checkpoint_async`].
    pub fn checkpoint(&mut self) -> Result<(Model, Checkpoint)> {
        block_on(self.checkpoint_async())
    }

    /// Blocks on [`Self::finish_async`].
    pub fn finish(self) -> Result<Trained> {
        block_on(self.finish_async())
    }
}

impl Trained {
    /// Blocks on [`Self::on_training_rows_async`].
    pub fn on_training_rows(&self) -> Result<Evaluation> {
        block_on(self.on_training_rows_async())
    }

    /// Blocks on [`Self::importance_async`].
    pub fn importance(&self) -> Result<Vec<Importance>> {
        block_on(self.importance_async())
    }

    /// Blocks on [`Self::psnr_async`].
    pub fn psnr(&self) -> Result<Option<f64>> {
        block_on(self.psnr_async())
    }
}

impl Model {
    /// Blocks on [`Self::predict_async`].
    pub fn predict(
        &self,
        data: impl Into<Data>,
        device: impl Into<Placement>,
    ) -> Result<Predictions> {
        block_on(self.predict_async(data, device))
    }

    /// Blocks on [`Self::answers_async`].
    pub fn answers(
        &self,
        data: impl Into<Data>,
        keep: &[String],
        device: impl Into<Placement>,
    ) -> Result<Answers<'_>> {
        block_on(self.answers_async(data, keep, device))
    }

    /// Blocks on [`Self::evaluate_async`].
    pub fn evaluate(
        &self,
        data: impl Into<Data>,
        device: impl Into<Placement>,
    ) -> Result<Evaluation> {
        block_on(self.evaluate_async(data, device))
    }

    /// Blocks on [`Self::evaluate_with_importance_async`].
    pub fn evaluate_with_importance(
        &self,
        data: impl Into<Data>,
        device: impl Into<Placement>,
    ) -> Result<Evaluation> {
        block_on(self.evaluate_with_importance_async(data, device))
    }

    /// Blocks on [`Self::render_async`].
    pub fn render(&self, size: Option<Size>, device: impl Into<Placement>) -> Result<Picture> {
        block_on(self.render_async(size, device))
    }
}

impl Answers<'_> {
    /// Blocks on [`Self::next_block_async`].
    pub fn next_block(&mut self) -> Result<Option<(Matrix, Vec<Column>)>> {
        block_on(self.next_block_async())
    }
}

impl LoadedModel {
    /// Blocks on [`Self::outputs_async`].
    pub fn outputs(&mut self, data: impl Into<Data>) -> Result<(Matrix, Vec<String>)> {
        block_on(self.outputs_async(data))
    }
}

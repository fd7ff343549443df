//! A trainer's ways to start a run.

use std::ops::ControlFlow;

use super::run::Held;
use super::{Checkpoint, Epoch, Event, History, Run, Trainer};
use crate::Result;
use crate::network::{Dataset, FitOptions};

impl Trainer {
    /// Trains on every row, and keeps the last weights.
    ///
    /// A second call goes on from the same weights and, with the same kind of optimizer, from its
    /// running averages. The schedule starts again.
    pub async fn fit_async(&mut self, train: &Dataset, options: &FitOptions) -> Result<History> {
        self.fit_with_async(train, None, options, |_| ControlFlow::Continue(())).await
    }

    /// Trains, and calls `on_epoch` after each epoch, which may stop the run. With validation rows,
    /// the trainer ends with the weights of the epoch that had the lowest loss on them.
    ///
    /// ```
    /// use std::ops::ControlFlow;
    /// use wgpu_mlp::{Activation::*, Architecture, Device, FitOptions, Loss, Mlp, Trainer, data};
    ///
    /// let (train, validation) = data::spirals(600, 3, 0)?.split(0.2, 0)?;
    /// let mlp = Mlp::random(Architecture::new(2).layer(64, Relu).layer(3, Identity), 0)?;
    /// let mut trainer = Trainer::new(&Device::cpu()?, mlp, Loss::CrossEntropy)?;
    /// let options = FitOptions { epochs: 500, learning_rate: 0.03, ..Default::default() };
    /// let history = trainer.fit_with(&train, Some(&validation), &options, |epoch| {
    ///     if epoch.training.loss < 0.2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    /// })?;
    /// assert!(history.epochs.len() < 500);
    /// # Ok::<(), wgpu_mlp::Error>(())
    /// ```
    pub async fn fit_with_async(
        &mut self,
        train: &Dataset,
        validation: Option<&Dataset>,
        options: &FitOptions,
        mut on_epoch: impl FnMut(&Epoch) -> ControlFlow<()>,
    ) -> Result<History> {
        let mut run = Run::single(Held::Borrowed(self), train, validation, options, None).await?;
        while let Some(event) = run.advance_async().await? {
            if matches!(event, Event::Epoch(epoch) if on_epoch(&epoch).is_break()) {
                break;
            }
        }
        run.finish_async().await
    }

    /// Begins a run that the caller advances, for progress bars and checkpoints.
    pub async fn start_async(
        &mut self,
        train: &Dataset,
        validation: Option<&Dataset>,
        options: &FitOptions,
    ) -> Result<Run<'_>> {
        Run::single(Held::Borrowed(self), train, validation, options, None).await
    }

    /// Takes up a run where a checkpoint left it: to the bit on the same device, and closely on
    /// another. Other data or settings are refused, except for more epochs under a constant or
    /// exponential schedule.
    pub async fn resume_async(
        &mut self,
        checkpoint: &Checkpoint,
        train: &Dataset,
        validation: Option<&Dataset>,
        options: &FitOptions,
    ) -> Result<Run<'_>> {
        Run::single(Held::Borrowed(self), train, validation, options, Some(checkpoint)).await
    }

    /// Begins a run that owns the trainer, and so can be kept in a struct beside other things. With
    /// a checkpoint, it goes on from there, as [`Self::resume`] does.
    ///
    /// ```
    /// use std::time::Duration;
    /// use wgpu_mlp::{Activation::*, *};
    ///
    /// struct App {
    ///     run: Run<'static>,
    ///     picture: Matrix,
    /// }
    ///
    /// let mlp = Mlp::random(Architecture::new(2).layer(16, Relu).layer(3, Identity), 0)?;
    /// let trainer = Trainer::new(&Device::cpu()?, mlp, Loss::CrossEntropy)?;
    /// let options = FitOptions { steps: Some(500), ..Default::default() };
    /// let run = trainer.into_run(&data::spirals(300, 3, 0)?, None, &options, None)?;
    /// let mut app = App { run, picture: Matrix::zeros(0, 3) };
    /// while !app.run.is_over() {
    ///     app.run.advance_by(Budget::Time(Duration::from_millis(5)))?;
    ///     app.picture = app.run.predict(&Matrix::from([[0.1, 0.2]]))?;
    /// }
    /// assert_eq!(app.run.steps_done(), 500);
    /// # Ok::<(), Error>(())
    /// ```
    pub async fn into_run_async(
        self,
        train: &Dataset,
        validation: Option<&Dataset>,
        options: &FitOptions,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Run<'static>> {
        Run::single(Held::Owned(Box::new(self)), train, validation, options, checkpoint).await
    }
}

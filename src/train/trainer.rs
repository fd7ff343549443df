//! A network being trained.

use super::{LayerTrace, Predictor, Score};
use crate::backend::Device;
use crate::error::ensure;
use crate::network::{Dataset, FitOptions, Loss, Matrix, Mlp, Parameters, StepSettings, TargetUse};
use crate::network::{Step, Work};
use crate::{Error, Result};

/// A network on a device, with a loss and an optimizer's state.
///
/// Each `_async` method has a blocking twin, without that ending.
///
/// ```
/// use wgpu_mlp::{Activation::*, Architecture, Dataset, Device, FitOptions, Loss, Matrix, Mlp, Trainer};
///
/// let inputs = Matrix::from([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]);
/// let xor = Dataset::new(inputs, vec![0, 1, 1, 0])?;
///
/// let mlp = Mlp::random(Architecture::new(2).layer(8, Tanh).layer(2, Identity), 42)?;
/// let mut trainer = Trainer::new(&Device::auto()?, mlp, Loss::CrossEntropy)?;
/// trainer.fit(&xor, &FitOptions { epochs: 200, learning_rate: 0.05, ..Default::default() })?;
/// assert_eq!(trainer.evaluate(&xor)?.accuracy, Some(1.0));
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
pub struct Trainer {
    pub(super) network: Predictor,
    pub(super) settings: StepSettings,
    seed: u64,
}

/// A loss and its derivative by each parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Gradients {
    /// The loss, with the L2 penalty if there is one.
    pub loss: f64,
    /// Its derivatives, before any clipping.
    pub parameters: Parameters,
}

impl Trainer {
    /// Puts a network on a device.
    pub async fn new_async(device: &Device, mlp: Mlp, loss: Loss) -> Result<Self> {
        Self::of_members(device, &[&mlp], loss).await
    }

    /// Only a [`Run`](super::Run) holds a trainer of several members.
    pub(super) async fn of_members(device: &Device, mlps: &[&Mlp], loss: Loss) -> Result<Self> {
        let network = Predictor::ensemble_async(device, mlps).await?;
        Ok(Self { network, settings: FitOptions::default().step_settings(loss), seed: 0 })
    }

    /// Takes one step on all of `batch`, at `options.learning_rate`, and returns the score from
    /// before it. It waits for the device, which [`Self::fit`] does only once an epoch.
    pub async fn step_async(&mut self, batch: &Dataset, options: &FitOptions) -> Result<Score> {
        self.configure(options).await?;
        let score = self.pass(Work::Train, batch, options.learning_rate).await?;
        match score.loss.is_finite() {
            true => Ok(score),
            false => Err(Error::Diverged {
                when: "before this step".into(),
                symptom: format!("the loss is {}", score.loss),
            }),
        }
    }

    /// The loss on all of `batch` and its gradient, without a step. The options give the dropout,
    /// smoothing, class weights and L2 penalty.
    pub async fn gradients_async(
        &mut self,
        batch: &Dataset,
        options: &FitOptions,
    ) -> Result<Gradients> {
        // No optimizer takes part, so the present one keeps its running averages.
        self.configure(&FitOptions { optimizer: self.settings.optimizer, ..options.clone() })
            .await?;
        let mut loss = self.pass(Work::Differentiate, batch, 0.0).await?.loss;
        if options.l2 > 0.0 {
            loss += options.l2 / 2.0 * self.network.engine.parameters().await?[0].squared_weights();
        }
        Ok(Gradients { loss, parameters: self.network.engine.gradients().await?.swap_remove(0) })
    }

    /// The derivative of the loss on all of `batch` by each input of each row, without dropout or
    /// smoothing. With [`Dataset::from_gradients`], the loss is your own.
    pub async fn input_gradients_async(&mut self, batch: &Dataset) -> Result<Matrix> {
        self.pass(Work::InputGradients, batch, 0.0).await?;
        Matrix::new(self.network.engine.input_gradients().await?, batch.columns())
    }

    /// The loss and accuracy on some rows, without dropout or smoothing. Class weights are those of
    /// the options last used.
    pub async fn evaluate_async(&mut self, data: &Dataset) -> Result<Score> {
        self.pass(Work::Evaluate, data, 0.0).await
    }

    /// The last layer's outputs for each row.
    pub async fn predict_async(&mut self, inputs: &Matrix) -> Result<Matrix> {
        self.network.predict_async(inputs).await
    }

    /// Every layer's z and a for these rows.
    pub async fn trace_async(&mut self, inputs: &Matrix) -> Result<Vec<LayerTrace>> {
        self.network.trace_async(inputs).await
    }

    /// A copy of the network as it is now. It never holds a NaN: that is an error.
    pub async fn mlp_async(&mut self) -> Result<Mlp> {
        let mlp = Mlp::from_parts(
            self.network.architecture.clone(),
            self.network.engine.parameters().await?.swap_remove(0),
        );
        mlp.validate().map_err(|cause| Error::Diverged {
            when: "in its last steps".into(),
            symptom: cause.to_string(),
        })?;
        Ok(mlp)
    }

    /// Replaces the weights with those of a network of the same architecture, and starts the
    /// optimizer afresh.
    pub async fn set_mlp_async(&mut self, mlp: &Mlp) -> Result<()> {
        self.network.set_mlp_async(mlp).await
    }

    pub(super) async fn configure(&mut self, options: &FitOptions) -> Result<()> {
        options.validate(&self.network.architecture, self.settings.loss)?;
        let (engine, before) = (&mut self.network.engine, self.settings.optimizer);
        // One optimizer's running averages mean nothing to another.
        if before.moments() != options.optimizer.moments() {
            let mut states = engine.states().await?;
            states.iter_mut().for_each(|it| (it.moments, it.counters.updates) = (Vec::new(), 0));
            engine.set_states(&states).await?;
        }
        (self.settings, self.seed) = (options.step_settings(self.settings.loss), options.seed);
        Ok(())
    }

    pub(super) fn check(&self, data: &Dataset) -> Result<()> {
        self.network.architecture.check_columns(data.columns())?;
        let objective = self.settings.objective(Work::Evaluate);
        objective.check(data, self.network.architecture.outputs())?;
        ensure!(
            objective.weight(&data.storage, &data.order) > 0.0,
            Data,
            "every row has a weight of 0"
        );
        Ok(())
    }

    /// Runs all of `data` as one batch.
    async fn pass(&mut self, work: Work, data: &Dataset, learning_rate: f64) -> Result<Score> {
        self.check(data)?;
        let is_supplied = data.storage.target_use == TargetUse::Gradients;
        let mut settings = std::borrow::Cow::Borrowed(&self.settings);
        if work == Work::InputGradients {
            (settings.to_mut().dropout, settings.to_mut().label_smoothing) = Default::default();
        } else if is_supplied {
            ensure!(
                work != Work::Evaluate,
                Settings,
                "supplied gradients have no loss to evaluate"
            );
            settings.check_supplied_gradients()?;
        }
        let (engine, objective) = (&mut self.network.engine, settings.objective(work));
        let normalizer = objective.normalizer(&data.storage, &data.order);
        let step = Step { learning_rate, seed: self.seed, ..Step::on_all_rows(data, normalizer) };
        // A run that was dropped in the middle of an epoch leaves its sums behind.
        engine.totals().await?;
        engine.run(&settings, work, &data.storage, &[&[step]]).await?;
        Ok(Score::new(engine.totals().await?[0], data, data.rows(), normalizer))
    }
}

//! A job under way, and a job done.

use web_time::Instant;

use super::answers::Predictions;
use super::job::Job;
use super::model::Model;
use super::prepare::Prepared;
use super::trained::{Context, Trained};
use crate::Result;
use crate::backend::{Device, Workload};
use crate::network::{Dataset, FitOptions, Mlp};
use crate::read::Data;
use crate::table::Units;
use crate::train::{Budget, Checkpoint, Epoch, Event, Run};

/// A [`Job`] under way. It owns all that it needs, so it can be kept in a struct, advanced a little
/// at a time, and asked for predictions on the way.
///
/// ```
/// use wgpu_mlp::{Budget, Job, Matrix, data};
///
/// let mut job = Job::new(data::spirals(300, 3, 0)?);
/// job.overrides.steps = Some(200);
/// let mut fit = job.start()?;
/// while !fit.run().is_over() {
///     fit.advance_by(Budget::Steps(50))?;
///     println!("{:?}", fit.predict(Matrix::from([[0.3, -0.2]]))?.answers);
/// }
/// let model = fit.finish()?.model;
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
pub struct Fit {
    run: Run<'static>,
    context: Context,
    columns: Vec<(String, String)>,
    notes: Vec<String>,
    started: Instant,
}

impl Job {
    /// Reads the data, settles the network and its settings, and puts it on a device.
    pub async fn start_async(self) -> Result<Fit> {
        let placement = self.device.clone();
        let Prepared {
            model,
            scaling,
            train,
            members,
            scored,
            group_count,
            calibrates,
            options,
            checkpoint,
            optimizer,
            columns,
            mut notes,
        } = placement.host()?.install(|| Prepared::new(self))?;
        let workload =
            Workload::training(model.mlp.architecture(), members[0].train.rows(), &options);
        // A run that began on a GPU stays there, whatever the crossover has become since.
        let on_gpu = checkpoint.as_ref().is_some_and(|it| it.adapter().is_some());
        let device =
            placement.open((!on_gpu).then_some(&workload.times(members.len())), &mut notes).await?;
        let started = Instant::now();
        let mut run =
            Run::together_async(&device, model.loss, &members, &options, checkpoint.as_ref())
                .await?;
        if let Some(earlier) = optimizer {
            run.take_optimizer(&earlier).await?;
        }
        run.cross_validate();
        let validation = members.into_iter().filter_map(|member| member.validation).collect();
        let context = Context {
            model,
            scaling,
            train,
            validation,
            scored,
            group_count,
            calibrates,
            options,
            device,
        };
        Ok(Fit { run, context, columns, notes, started })
    }

    /// Does the whole job.
    pub async fn train_async(self) -> Result<Trained> {
        let mut fit = self.start_async().await?;
        while fit.advance_async().await?.is_some() {}
        fit.finish_async().await
    }
}

impl Fit {
    /// As [`Run::advance`].
    pub async fn advance_async(&mut self) -> Result<Option<Event>> {
        self.run.advance_async().await
    }

    /// As [`Run::advance_by`].
    pub async fn advance_by_async(&mut self, budget: Budget) -> Result<&[Epoch]> {
        self.run.advance_by_async(budget).await
    }

    /// How far it has come. Losses are of standardised targets if [`Self::standardises_targets`].
    pub fn run(&self) -> &Run<'static> {
        &self.run
    }

    /// The model with the weights that it started from, for its network, loss and classes.
    pub fn outline(&self) -> &Model {
        &self.context.model
    }

    /// The settings in force.
    pub fn options(&self) -> &FitOptions {
        &self.context.options
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.context.device
    }

    /// How many rows it trains on, and how many more it is validated on. Folds are among the first.
    pub fn rows(&self) -> (usize, usize) {
        (self.context.train.rows(), self.context.set_aside().map_or(0, Dataset::rows))
    }

    /// Whether the network is trained on targets with a mean of 0 and a deviation of 1.
    pub fn standardises_targets(&self) -> bool {
        let model = &self.context.model;
        let in_table = model.units().iter().any(|units| *units != Units::SAME);
        in_table || !self.context.scaling.targets.is_empty()
    }

    /// For a new table: each column, with what became of it.
    pub fn columns(&self) -> &[(String, String)] {
        &self.columns
    }

    /// What a user should know of how the data was read and the device chosen.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The model with the latest weights, which have not been calibrated.
    pub async fn model_async(&mut self) -> Result<Model> {
        Ok(self.context.raw_model(&self.run.members_async().await?, self.run.history().clone()))
    }

    /// That model's answers. The run is not affected.
    pub async fn predict_async(&mut self, data: impl Into<Data>) -> Result<Predictions> {
        self.model_async().await?.predict_async(data, &self.context.device).await
    }

    /// The state of the run, for [`Model::save_checkpoint`] and [`Job::resume`].
    pub async fn checkpoint_async(&mut self) -> Result<(Model, Checkpoint)> {
        let (mut checkpoint, context) = (self.run.checkpoint_async().await?, &self.context);
        let latest = checkpoint.members.iter().map(|it| {
            Mlp::from_parts(checkpoint.architecture.clone(), it.state.parameters.clone())
        });
        let model = context.raw_model(&latest.collect::<Vec<_>>(), self.run.history().clone());
        for (saved, mlp) in checkpoint.members.iter_mut().zip(model.members()) {
            saved.raw = context.scaling.is_on().then(|| mlp.parameters().clone());
        }
        Ok((model, checkpoint))
    }

    /// Ends the run, early if it is not over. If any epoch was validated, the model has the weights
    /// of the best one.
    pub async fn finish_async(self) -> Result<Trained> {
        let Self { run, context, notes, started, .. } = self;
        let (interrupted, history) = (!run.is_over(), run.history().clone());
        let members = run.into_members_async().await?.into_iter().map(|outcome| Ok(outcome?.0));
        let mut trained = context.conclude(members.collect::<Result<_>>()?, history).await?;
        (trained.interrupted, trained.seconds, trained.notes) =
            (interrupted, started.elapsed().as_secs_f64(), notes);
        Ok(trained)
    }
}

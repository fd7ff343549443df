//! The training loop. Members take their steps side by side, and end each epoch together.

mod divergence;
mod epoch;
mod member_state;
mod members;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use web_time::Instant;

use member_state::{BestWeights, MemberState};
pub use members::Member;

use super::checkpoint::fingerprints;
use super::{Checkpoint, Epoch, History, Origin, Snapshot, Trainer};
use crate::backend::Engine;
use crate::error::ensure;
use crate::network::{Dataset, FitOptions, Matrix, Mlp, TargetUse, Work};
use crate::platform::STRIDE;
use crate::{Error, Result};
use divergence::DIVERGENCE_RATIO;

/// A GPU sums losses in f32, so very long epochs empty its sums this often.
const STEPS_PER_SUM: usize = 1 << 14;

/// What [`Run::advance`] has done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// Some steps of an epoch.
    Steps,
    /// The last steps of an epoch, and its validation.
    Epoch(Epoch),
}

/// How far [`Run::advance_by`] goes. It has no effect on the result of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    /// This many steps.
    Steps(usize),
    /// About this long, but at least one step.
    Time(Duration),
}

/// A trainer that a run has borrowed, or owns.
pub(super) enum Held<'a> {
    Borrowed(&'a mut Trainer),
    Owned(Box<Trainer>),
}

impl Deref for Held<'_> {
    type Target = Trainer;

    fn deref(&self) -> &Trainer {
        match self {
            Self::Borrowed(trainer) => trainer,
            Self::Owned(trainer) => trainer,
        }
    }
}

impl DerefMut for Held<'_> {
    fn deref_mut(&mut self) -> &mut Trainer {
        match self {
            Self::Borrowed(trainer) => trainer,
            Self::Owned(trainer) => trainer,
        }
    }
}

/// A training run that its caller advances, from [`Trainer::start`], [`Trainer::resume`] or
/// [`Trainer::into_run`]; or, for several networks, from [`Run::together`].
///
/// ```
/// use wgpu_mlp::{Activation::*, Architecture, Device, Event, FitOptions, Loss, Mlp, Trainer, data};
///
/// let (train, options) = (data::spirals(300, 3, 0)?, FitOptions::default());
/// let mlp = Mlp::random(Architecture::new(2).layer(16, Relu).layer(3, Identity), 0)?;
/// let mut trainer = Trainer::new(&Device::cpu()?, mlp, Loss::CrossEntropy)?;
///
/// let mut run = trainer.start(&train, None, &options)?;
/// while !matches!(run.advance()?, Some(Event::Epoch(epoch)) if epoch.number == 4) {}
/// let checkpoint = run.checkpoint()?;
///
/// let mut run = trainer.resume(&checkpoint, &train, None, &options)?;
/// while run.advance()?.is_some() {}
/// assert_eq!(run.finish()?.epochs.len(), 10);
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
pub struct Run<'a> {
    trainer: Held<'a>,
    /// One for each member.
    members: Vec<MemberState>,
    is_cross_validation: bool,
    /// The mean of the members' histories, if there are several.
    mean_history: Option<History>,
    /// The steps and the seconds of the last call to the backend, from which the next is sized.
    pace: Option<(usize, f64)>,
    /// The steps of the current epoch that a GPU may have started ahead of the next call.
    prefetch_count: usize,
}

impl<'a> Run<'a> {
    pub(super) async fn single(
        trainer: Held<'a>,
        train: &Dataset,
        validation: Option<&Dataset>,
        options: &FitOptions,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Self> {
        let member_state = MemberState::new(train.clone(), validation.cloned(), options.clone());
        Self::new(trainer, vec![member_state], checkpoint).await
    }

    async fn new(
        mut trainer: Held<'a>,
        mut members: Vec<MemberState>,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Self> {
        if let Some(checkpoint) = checkpoint {
            let data: Vec<_> =
                members.iter().map(|it| fingerprints(&it.train, it.validation.as_ref())).collect();
            let settings: Vec<_> =
                members.iter().map(|it| &it.options).zip(data.iter().copied()).collect();
            checkpoint.check(&trainer.network.architecture, trainer.settings.loss, &settings)?;
            for ((member_state, saved), data) in
                members.iter_mut().zip(&checkpoint.members).zip(data)
            {
                (member_state.position, member_state.best) =
                    (saved.position.clone(), saved.best.clone().map(BestWeights::Host));
                member_state.position.data = Some(data);
            }
        }
        for member_state in &mut members {
            trainer.configure(&member_state.options).await?;
            check(&trainer, member_state)?;
            member_state.compute_normalizers(&trainer.settings.objective(Work::Train));
        }
        let (train, validation): (Vec<_>, Vec<_>) = (
            members.iter().map(|it| &it.train).collect(),
            members.iter().flat_map(|it| &it.validation).collect(),
        );
        let is_shared =
            |sets: &[&Dataset]| sets.iter().all(|it| Arc::ptr_eq(&it.storage, &sets[0].storage));
        ensure!(
            is_shared(&train) && is_shared(&validation),
            Data,
            "the members' rows must be selections of one data set\n  make them with Dataset::select or split"
        );

        let Trainer { network, settings, .. } = &mut *trainer;
        let (engine, datasets) =
            (&mut network.engine, members.iter().flat_map(MemberState::get_datasets));
        engine.totals().await?;
        engine.upload_datasets(settings, &Vec::from_iter(datasets.flatten())).await?;
        if let Some(checkpoint) = checkpoint {
            engine
                .set_states(
                    &checkpoint.members.iter().map(|it| it.state.clone()).collect::<Vec<_>>(),
                )
                .await?;
            if let (Engine::Gpu(driver), Some(origin)) = (engine, &checkpoint.origin)
                && origin.adapter == driver.gpu().device().adapter_info().name
                && origin.tuning.is_usable(&driver.gpu().device().limits())
            {
                driver.set_tuning(&origin.tuning).await?;
            }
        }
        let mean_history = (members.len() > 1)
            .then(|| History::mean(members.iter().map(|it| &it.position.history)));
        Ok(Self {
            trainer,
            members,
            is_cross_validation: false,
            mean_history,
            pace: None,
            prefetch_count: 0,
        })
    }

    /// Trains for about a tenth of a second, or to the end of the epoch if that is sooner. Returns
    /// `None` once the epochs or the patience have run out.
    pub async fn advance_async(&mut self) -> Result<Option<Event>> {
        if self.is_over() {
            return Ok(None);
        }
        let count = self.steps_in(STRIDE);
        let is_on_gpu = self.trainer.network.is_on_gpu();
        let prefetch_count = if is_on_gpu { count.min(STEPS_PER_SUM) } else { 0 };
        self.take_steps(count.max(self.prefetch_count), prefetch_count).await.map(Some)
    }

    /// Trains until a budget is spent or the run is over, and returns the epochs that have ended.
    pub async fn advance_by_async(&mut self, budget: Budget) -> Result<&[Epoch]> {
        let (started, steps, epochs) =
            (Instant::now(), self.steps_done(), self.history().epochs.len());
        while !self.is_over() {
            let taken = self.steps_done() - steps;
            let count = match budget {
                Budget::Steps(most) if taken < most => most - taken,
                Budget::Time(most) if taken == 0 || started.elapsed() < most => {
                    self.steps_in(most.saturating_sub(started.elapsed()) / 2)
                }
                _ => break,
            };
            self.take_steps(count, 0).await?;
            if matches!(budget, Budget::Time(_)) {
                // Work that is only queued on a GPU would be paid for after the budget has run out.
                let waiting = Instant::now();
                self.trainer.network.engine.wait().await?;
                self.pace =
                    self.pace.map(|(count, it)| (count, it + waiting.elapsed().as_secs_f64()));
            }
        }
        Ok(&self.history().epochs[epochs..])
    }

    /// How many steps fit in some time, by the last ones, but no more than four times as many.
    fn steps_in(&self, time: Duration) -> usize {
        self.pace.map_or(1, |(count, seconds)| {
            ((count as f64 * time.as_secs_f64() / seconds) as usize).clamp(1, 4 * count)
        })
    }

    /// Takes `max_count` steps, or the rest of the epoch. If that ends it, a GPU starts up to
    /// `prefetch_count` steps of the next one.
    async fn take_steps(&mut self, max_count: usize, prefetch_count: usize) -> Result<Event> {
        let active = || self.members.iter().filter(|member_state| !member_state.is_over());
        let first = active().map(|member_state| member_state.position.step).max().unwrap_or(0);
        // The run's very first step is taken alone, for its loss.
        let is_start = active().any(|member_state| member_state.position.first_loss.is_none());
        let max_count = if is_start { 1 } else { max_count };
        let (trainer, limit) =
            (&mut *self.trainer, max_count.min(STEPS_PER_SUM - first % STEPS_PER_SUM));
        let steps = Vec::from_iter(
            self.members.iter().map(|member_state| member_state.list_next_steps(limit)),
        );
        let counts = Vec::from_iter(steps.iter().map(Vec::len));
        // This is 0 if an error, or a dropped future, has left the epoch to be closed.
        let count = counts.iter().copied().max().unwrap_or(0);
        let was_prefetched = std::mem::take(&mut self.prefetch_count) > 0;
        if count > 0 {
            let (started, storage) = (Instant::now(), &self.members[0].train.storage);
            let steps = Vec::from_iter(steps.iter().map(Vec::as_slice));
            trainer.network.engine.run(&trainer.settings, Work::Train, storage, &steps).await?;
            if (count == max_count && !was_prefetched) || started.elapsed() > STRIDE {
                self.pace = Some((count, started.elapsed().as_secs_f64()));
            }
            let objective = trainer.settings.objective(Work::Train);
            let first_normalizers =
                Vec::from_iter(steps.iter().filter(|_| is_start).map(|steps| {
                    steps.first().map_or(0.0, |step| step.get_normalizer(&objective, storage))
                }));
            self.members
                .iter_mut()
                .zip(counts)
                .for_each(|(member_state, count)| member_state.position.step += count);
            if is_start || (first + count).is_multiple_of(STEPS_PER_SUM) {
                self.read_loss_sums().await?;
            }
            for (MemberState { position, .. }, normalizer) in
                self.members.iter_mut().zip(first_normalizers)
            {
                position.first_loss.get_or_insert(position.totals.loss * normalizer);
            }
        }
        match self.members.iter().all(|member_state| member_state.steps_left() == 0) {
            true => Ok(self.end_epoch(prefetch_count).await?.map_or(Event::Steps, Event::Epoch)),
            false => Ok(Event::Steps),
        }
    }

    /// Whether the epochs, the steps or the patience have run out.
    pub fn is_over(&self) -> bool {
        self.members.iter().all(MemberState::is_over)
    }

    /// The epochs that have ended. For several members, each is the mean of theirs.
    pub fn history(&self) -> &History {
        self.mean_history.as_ref().unwrap_or(&self.members[0].position.history)
    }

    /// How many steps the run has taken.
    pub fn steps_done(&self) -> usize {
        self.members.iter().map(MemberState::steps_done).max().unwrap_or(0)
    }

    /// How many it takes in all, unless it stops early.
    pub fn total_steps(&self) -> usize {
        self.members.iter().map(MemberState::total_steps).max().unwrap_or(0)
    }

    /// How many rows the run has trained on, counting each epoch's and each member's anew.
    pub fn rows_done(&self) -> u64 {
        self.members
            .iter()
            .map(|member_state| member_state.rows_in(member_state.steps_done()))
            .sum()
    }

    /// How many it trains on in all, unless it stops early.
    pub fn total_rows(&self) -> u64 {
        self.members
            .iter()
            .map(|member_state| member_state.rows_in(member_state.total_steps()))
            .sum()
    }

    /// The last layer's outputs for each row, under the latest weights: for several members, the
    /// mean of theirs. The run is not affected.
    pub async fn predict_async(&mut self, inputs: &Matrix) -> Result<Matrix> {
        self.trainer.predict_async(inputs).await
    }

    /// A copy of the network, or of the first member, with the latest weights.
    pub async fn mlp_async(&mut self) -> Result<Mlp> {
        self.trainer.mlp_async().await
    }

    /// The state of the run, from which [`Trainer::resume`] can go on.
    pub async fn checkpoint_async(&mut self) -> Result<Checkpoint> {
        self.read_loss_sums().await?;
        let (mut members, mut best_weights) = (Vec::new(), self.read_best_weights().await?);
        for (index, mut state) in
            self.trainer.network.engine.states().await?.into_iter().enumerate()
        {
            state.moments.truncate(self.trainer.settings.optimizer.moments());
            let check_result = state
                .moments
                .iter()
                .chain([&state.parameters])
                .try_for_each(|it| self.check_values(index, it));
            if !self.handle_divergence(index, check_result).await? {
                state = self.trainer.network.engine.states().await?.swap_remove(index);
            }
            let MemberState { options, train, validation, position, .. } = &mut self.members[index];
            position.data.get_or_insert_with(|| fingerprints(train, validation.as_ref()));
            let best = best_weights[index].take().filter(|_| position.failure.is_none());
            let (options, position) = (options.clone(), position.clone());
            members.push(Snapshot { options, state, best, position, raw: None });
        }
        let origin = match &self.trainer.network.engine {
            Engine::Gpu(driver) => Some(Origin {
                adapter: driver.gpu().device().adapter_info().name,
                tuning: driver.gpu().tuning().clone(),
            }),
            _ => None,
        };
        let (architecture, loss) =
            (self.trainer.network.architecture.clone(), self.trainer.settings.loss);
        Ok(Checkpoint { architecture, loss, origin, members })
    }

    /// Ends the run, early if it is not over. If any epoch was validated, the trainer goes back to
    /// the weights of the best one.
    pub async fn finish_async(mut self) -> Result<History> {
        self.restore_best_weights().await.map(|()| self.history().clone())
    }

    /// [`Self::finish`], for a run that owns its trainer: it also gives the network.
    pub async fn into_mlp_async(mut self) -> Result<(Mlp, History)> {
        self.restore_best_weights().await?;
        Ok((self.trainer.mlp_async().await?, self.history().clone()))
    }

    /// Leaves the trainer with the weights that the run ends on.
    async fn restore_best_weights(&mut self) -> Result<()> {
        self.read_loss_sums().await?;
        // Without validation, no later step has tried out what the last one did.
        let is_untried = |member_state: &MemberState| {
            member_state.best.is_none() && member_state.position.failure.is_none()
        };
        let sample = |_, it: &MemberState| {
            it.train.select(0..it.train.rows().min(64)).ok().filter(|_| is_untried(it))
        };
        let parameters = self.trainer.network.engine.parameters().await?;
        for (index, parameters) in parameters.iter().enumerate() {
            if is_untried(&self.members[index]) {
                self.handle_divergence(index, self.check_values(index, parameters)).await?;
            }
        }
        for (index, score) in self.evaluate(sample).await?.into_iter().enumerate() {
            let check_result = self
                .check_growth(
                    index,
                    score.map_or(0.0, |it| it.loss),
                    DIVERGENCE_RATIO * DIVERGENCE_RATIO,
                )
                .await;
            self.handle_divergence(index, check_result).await?;
        }
        let best_weights = self.read_best_weights().await?;
        if best_weights.iter().any(Option::is_some) {
            let mut states = self.trainer.network.engine.states().await?;
            for (state, best) in states.iter_mut().zip(best_weights) {
                best.into_iter().for_each(|best| state.parameters = best);
            }
            self.trainer.network.engine.set_states(&states).await?;
        }
        Ok(())
    }
}

/// Refuses a member's rows or position, if they do not suit the trainer or each other.
fn check(trainer: &Trainer, member_state: &MemberState) -> Result<()> {
    let MemberState { options, train, validation, position, .. } = member_state;
    ensure!(
        options.patience.is_none() || validation.is_some() || options.tolerance.is_some(),
        Settings,
        "early stopping needs validation rows"
    );
    ensure!(
        validation
            .iter()
            .chain([train])
            .all(|data| data.storage.target_use != TargetUse::Gradients),
        Settings,
        "supplied gradients hold only for the weights that they came from\n  take one step on them at a time"
    );
    trainer.check(train)?;
    let checked = validation.as_ref().map_or(Ok(()), |rows| trainer.check(rows));
    checked.map_err(|cause| Error::Data(format!("in the validation data, {cause}")))?;
    let (step, steps, total) =
        (position.step, member_state.steps_per_epoch(), member_state.total_steps());
    ensure!(step <= steps, Data, "the checkpoint is at step {step} of an epoch of {steps}");
    ensure!(
        total <= u32::MAX as usize,
        TooLarge,
        "the run has {total} steps; the limit is 2³² - 1"
    );
    Ok(())
}

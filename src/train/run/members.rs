//! Runs of many networks at once.

use super::{Held, MemberState, Run};
use crate::backend::Device;
use crate::error::ensure;
use crate::network::{Dataset, FitOptions, Loss, Mlp, State};
use crate::train::{Checkpoint, History, Trainer};
use crate::{Error, Result};

/// One of several networks of one shape that train together: see [`Run::together`].
#[derive(Clone, Debug)]
pub struct Member {
    /// The weights to start from.
    pub mlp: Mlp,
    /// Its training rows. Those of all members must be selections of one data set.
    pub train: Dataset,
    /// Its validation rows. Those of all members must be selections of one data set too.
    pub validation: Option<Dataset>,
    /// In place of the options' seed.
    pub seed: u64,
    /// In place of the options' rate.
    pub learning_rate: f64,
}

impl Run<'static> {
    /// Begins a run of several networks, as for an ensemble or a search over rates. On a GPU they
    /// share each dispatch, and on the CPU each thread takes whole members. Each ends as it would
    /// have alone, but for rounding. One that diverges stops, and the others go on.
    ///
    /// With a checkpoint of the same members, it goes on from there.
    ///
    /// ```
    /// use wgpu_mlp::{Activation::*, *};
    ///
    /// let (train, validation) = data::spirals(300, 3, 0)?.split(0.2, 0)?;
    /// let mlp = Mlp::random(Architecture::new(2).layer(16, Relu).layer(3, Identity), 0)?;
    /// let member = Member { mlp, train, validation: Some(validation), seed: 0, learning_rate: 0.0 };
    /// let members = [0.001, 0.01, 0.1].map(|learning_rate| Member { learning_rate, ..member.clone() });
    ///
    /// let mut run = Run::together(&Device::auto()?, Loss::CrossEntropy, &members, &FitOptions::default(), None)?;
    /// while run.advance()?.is_some() {}
    /// for outcome in run.into_members()? {
    ///     let (_mlp, history) = outcome?;
    ///     println!("{:?}", history.best());
    /// }
    /// # Ok::<(), Error>(())
    /// ```
    pub async fn together_async(
        device: &Device,
        loss: Loss,
        members: &[Member],
        options: &FitOptions,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Self> {
        let mlps: Vec<&Mlp> = members.iter().map(|member| &member.mlp).collect();
        let trainer = Trainer::of_members(device, &mlps, loss).await?;
        let states = members.iter().map(
            |&Member { ref train, ref validation, seed, learning_rate, .. }| {
                MemberState::new(
                    train.clone(),
                    validation.clone(),
                    FitOptions { seed, learning_rate, ..options.clone() },
                )
            },
        );
        Run::new(Held::Owned(Box::new(trainer)), states.collect(), checkpoint).await
    }
}

impl Run<'_> {
    /// Makes it a cross-validation. Each member then keeps the epoch that was best for the other
    /// members, so that its own validation rows stay unseen; and if one diverges, the run does.
    pub(crate) fn cross_validate(&mut self) {
        self.is_cross_validation = self.members.len() > 1;
    }

    /// Goes on from the running averages and the step counts of an earlier run.
    pub(crate) async fn take_optimizer(&mut self, earlier: &Checkpoint) -> Result<()> {
        let (network, moments) = (&self.trainer.network, self.trainer.settings.optimizer.moments());
        ensure!(
            earlier.architecture == network.architecture
                && earlier.members.len() == self.members.len(),
            Shape,
            "the optimizer's checkpoint is of another network"
        );
        // One optimizer's running averages mean nothing to another.
        if earlier.options().optimizer.moments() != moments {
            return Ok(());
        }
        let engine = &mut self.trainer.network.engine;
        let each = engine.parameters().await?.into_iter().zip(&earlier.members);
        let states: Vec<_> =
            each.map(|(parameters, it)| State { parameters, ..it.state.clone() }).collect();
        engine.set_states(&states).await
    }

    /// A copy of each member's network, with the latest weights.
    pub async fn members_async(&mut self) -> Result<Vec<Mlp>> {
        let each = self.trainer.network.engine.parameters().await?.into_iter().enumerate();
        let architecture = &self.trainer.network.architecture;
        each.map(|(index, parameters)| {
            self.check_values(index, &parameters)
                .map(|()| Mlp::from_parts(architecture.clone(), parameters))
        })
        .collect()
    }

    /// [`Self::finish`], with each member's network and epochs, or else why it stopped.
    pub async fn into_members_async(mut self) -> Result<Vec<Result<(Mlp, History)>>> {
        self.restore_best_weights().await?;
        let each = self.members_async().await?.into_iter().zip(self.members).enumerate();
        let outcomes =
            each.map(|(index, (mlp, MemberState { position, .. }))| match position.failure {
                Some(symptom) => {
                    Err(Error::Diverged { when: format!("in member {}", index + 1), symptom })
                }
                None => Ok((mlp, position.history)),
            });
        Ok(outcomes.collect())
    }
}

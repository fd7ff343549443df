//! Telling a run that has blown up from one that only has hard data.

use super::{MemberState, Run};
use crate::network::{Dataset, Parameters, State, Targets, first_non_finite};
use crate::{Error, Result};

/// A loss this many times what it started from will not come back.
pub(super) const DIVERGENCE_RATIO: f64 = 1e3;

impl Run<'_> {
    /// Returns whether a member's `check_result` is good. If it has blown up, it stops, and the error is
    /// returned only if the run cannot go on without it.
    pub(super) async fn handle_divergence(
        &mut self,
        member: usize,
        check_result: Result<()>,
    ) -> Result<bool> {
        let sound = self
            .members
            .iter()
            .filter(|member_state| member_state.position.failure.is_none())
            .count();
        let symptom = match check_result {
            Ok(()) => return Ok(true),
            Err(error) if sound == 1 || self.is_cross_validation => return Err(error),
            Err(Error::Diverged { symptom, .. } | Error::Data(symptom)) => symptom,
            Err(error) => return Err(error),
        };
        let MemberState { position, best, .. } = &mut self.members[member];
        (position.failure, position.totals, *best) = (Some(symptom), Default::default(), None);
        // What is left of its weights could be neither saved nor run beside the others.
        let network = &mut self.trainer.network;
        let mut states = network.engine.states().await?;
        states[member] = State::fresh(Parameters::zeros(&network.architecture));
        network.engine.set_states(&states).await.map(|()| false)
    }

    pub(super) fn check_finite(&self, member: usize, loss: f64) -> Result<()> {
        if loss.is_finite() {
            Ok(())
        } else {
            Err(self.diverged(member, format!("the loss became {loss}")))
        }
    }

    /// Refuses a loss that has grown by this factor since the first step.
    pub(super) async fn check_growth(
        &mut self,
        member: usize,
        loss: f64,
        factor: f64,
    ) -> Result<()> {
        self.check_finite(member, loss)?;
        let member_state = &self.members[member];
        let Some(first) =
            member_state.position.first_loss.filter(|first| loss > factor * first.max(1.0))
        else {
            return Ok(());
        };
        // The first batch may only have lacked the hard rows. So the weights are to blame only if
        // that batch's own loss has grown too, and beyond what the size of the targets explains.
        let squares = match member_state.train.targets() {
            Targets::Classes(_) => 0.0,
            Targets::Values(it) => {
                let given = it.values().iter().filter(|value| !value.is_nan());
                given.map(|&value| f64::from(value).powi(2)).sum::<f64>() / it.values().len() as f64
            }
        };
        let order = member_state.get_first_batches(0, 1).to_indices();
        let batch = Dataset { order: order.into(), ..member_state.train.clone() };
        let again = match self.trainer.check(&batch) {
            Ok(()) => {
                let scores =
                    self.evaluate(|index, _| (index == member).then(|| batch.clone())).await?;
                scores[member].map_or(loss, |score| score.loss)
            }
            Err(_) => loss,
        };
        match again <= factor * first.max(squares).max(1.0) {
            true => Ok(()),
            false => {
                Err(self.diverged(member, format!("the loss grew from {first:.3} to {loss:.3e}")))
            }
        }
    }

    pub(super) fn check_values(&self, member: usize, values: &Parameters) -> Result<()> {
        first_non_finite(values.values())
            .map_or(Ok(()), |_| Err(self.diverged(member, "the weights overflowed".into())))
    }

    /// The error for a run that has blown up, which blames the data if no rate could have helped.
    fn diverged(&self, member: usize, mut symptom: String) -> Error {
        let MemberState { train, validation, position, options, .. } = &self.members[member];
        let sets = [Some(train), validation.as_ref()].into_iter().flatten();
        let largest = sets.map(|data| data.storage.largest_value()).fold(0.0, f64::max);
        if position.first_loss.is_none() || options.learning_rate == 0.0 || largest > 1e15 {
            return Error::Data(format!(
                "{symptom}: the data, which reaches {largest:.1e}, is too large for this network in \
                 f32\n  scale it down"
            ));
        }
        if largest > 1e3 {
            symptom += &format!(", on unscaled data that reaches {largest:.1e}");
        }
        let epoch = (position.history.epochs.len() + usize::from(position.step > 0)).max(1);
        Error::Diverged { when: format!("in epoch {epoch}"), symptom }
    }
}

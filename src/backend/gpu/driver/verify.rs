//! The first training step on hardware, which is compared with the CPU's.

use super::{Driver, MemberSteps};
use crate::backend::check::{StepCheck, StepResult};
use crate::network::{Parameters, State, StepSettings, Storage, Totals, Work};
use crate::{Error, Result};

impl Driver {
    /// Takes one training step, and compares each member's with the CPU's. A wrong one is undone.
    pub(super) async fn run_verified_step(
        &mut self,
        settings: &StepSettings,
        storage: &Storage,
        steps: &MemberSteps<'_>,
    ) -> Result<()> {
        let (before, mut entry_gradients) = (self.read_states().await?, Vec::new());
        if self.parameters.layout.lookup.is_on() {
            entry_gradients = self.compute_entry_gradients(settings, storage, steps).await?;
            self.set_states(&before).await?;
        }
        let totals_before = self.peek_training_totals().await?;
        self.submit_steps(Work::Train, storage, steps).await?;
        let totals = self.peek_training_totals().await?;
        let parameters = &self.parameters;
        let gradients = self.get_runner(Work::Train).read_gradients(parameters, &before).await?;
        let weights = parameters.read_parameters(&parameters.master_weights).await?;
        let statuses = parameters.read_statuses().await?;

        let (mut mismatch, mut is_checked) = (None, false);
        for (member, (mut gradient, weights)) in gradients.into_iter().zip(weights).enumerate() {
            let (&[step], before): (_, &State) = (steps[member], &before[member]) else { continue };
            if statuses[member].counters.updates != before.counters.updates {
                if let Some(entries) = entry_gradients.get(member) {
                    gradient.lookup_mut().copy_from_slice(entries.lookup());
                }
                let loss = totals[member].loss - totals_before[member].loss;
                let (architecture, half) = (&parameters.layout.architecture, parameters.is_half());
                let check = StepCheck { architecture, before, settings, storage, step, half };
                mismatch =
                    mismatch.or(check.find_mismatch(&StepResult { loss, gradient, weights })?);
                is_checked = true;
            } else if statuses[member].has_min_loss_scale() {
                mismatch = Some("its gradient overflows at every loss scale".into());
            }
        }
        // If the step overflowed f16 and was skipped, the next one is checked instead.
        if let Some(runner) = &mut self.runners[Work::Train as usize] {
            runner.is_verified = is_checked && mismatch.is_none();
        }
        let Some(symptom) = mismatch else { return Ok(()) };
        self.set_states(&before).await?;
        Err(Error::WrongResult { adapter: self.gpu().describe(), symptom })
    }

    async fn peek_training_totals(&mut self) -> Result<Vec<Totals>> {
        let request = self.request_totals(Work::Train, false).await?;
        self.receive_totals(Some(request)).await
    }

    /// A separate pass, because a training step consumes the gradient of a lookup's entries.
    async fn compute_entry_gradients(
        &mut self,
        settings: &StepSettings,
        storage: &Storage,
        steps: &MemberSteps<'_>,
    ) -> Result<Vec<Parameters>> {
        let pending_work = self.pending_work;
        self.prepare_runner(settings, Work::Differentiate, storage, steps).await?;
        self.differentiate(storage, steps).await?;
        self.take_totals().await?;
        let gradients = self.read_gradients().await?;
        (self.runners[Work::Differentiate as usize], self.pending_work) = (None, pending_work);
        Ok(gradients)
    }
}

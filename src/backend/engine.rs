//! Networks of one shape, on whichever backend their device has. One network is the case of one member.

use super::device::{self, Device};
use super::interface::Backend;
use super::{cpu, gpu, reference};
use crate::Result;
use crate::error::ensure;
use crate::network::{Dataset, Mlp, Parameters, State, Step, StepSettings, Storage, Totals, Work};

/// The most networks that train or answer together.
pub(crate) const MAX_MEMBER_COUNT: usize = 256;

/// One of the three backends. Lists have an item for each member, and [`Backend`] describes the calls.
pub(crate) enum Engine {
    Reference(Vec<reference::Reference>),
    Cpu(Vec<cpu::Cpu>),
    Gpu(Box<gpu::Driver>),
}

/// Evaluates one expression on the host's members, and another on a GPU's driver.
macro_rules! either {
    ($engine:expr, $members:ident => $on_host:expr, $driver:ident => $on_gpu:expr) => {
        match $engine {
            Engine::Reference($members) => Ok($on_host),
            Engine::Cpu($members) => Ok($on_host),
            Engine::Gpu($driver) => $on_gpu.await,
        }
    };
}

impl Engine {
    pub async fn new(device: &Device, mlps: &[&Mlp]) -> Result<Self> {
        let count = mlps.len();
        ensure!(
            (1..=MAX_MEMBER_COUNT).contains(&count),
            Settings,
            "an ensemble has 1 to {MAX_MEMBER_COUNT} members, not {count}"
        );
        mlps.iter().try_for_each(|mlp| mlp.check_replaces(mlps[0].architecture()))?;
        let each = mlps.iter().copied();
        Ok(match &device.kind {
            device::Kind::Reference => {
                Self::Reference(each.map(reference::Reference::new).collect())
            }
            device::Kind::Cpu(pool) => {
                Self::Cpu(each.map(|mlp| cpu::Cpu::new(pool.clone(), mlp)).collect())
            }
            device::Kind::Gpu(gpu) => Self::Gpu(Box::new(gpu::Driver::new(gpu, mlps).await?)),
        })
    }

    /// Declares that these data sets, and no others, will be run repeatedly.
    pub async fn upload_datasets(
        &mut self,
        settings: &StepSettings,
        data: &[&Dataset],
    ) -> Result<()> {
        either!(self, _members => (), driver => driver.upload_datasets(settings, data))
    }

    /// Members may have different numbers of steps. A GPU may return before it has finished them.
    pub async fn run(
        &mut self,
        settings: &StepSettings,
        work: Work,
        rows: &Storage,
        steps: &[&[Step<'_>]],
    ) -> Result<()> {
        match self {
            Self::Reference(members) => {
                members
                    .iter_mut()
                    .zip(steps)
                    .for_each(|(it, steps)| it.run(settings, work, rows, steps));
            }
            Self::Cpu(members) => cpu::run_members(members, settings, work, rows, steps),
            Self::Gpu(driver) => driver.run(settings, work, rows, steps).await?,
        }
        crate::platform::yield_now().await;
        Ok(())
    }

    /// Waits for the steps that have been run.
    pub async fn wait(&mut self) -> Result<()> {
        either!(self, _members => (), driver => driver.wait_until_idle())
    }

    pub async fn totals(&mut self) -> Result<Vec<Totals>> {
        either!(self, members => members.iter_mut().map(Backend::totals).collect(), driver => driver.take_totals())
    }

    /// Fills `totals` with those of the steps so far, which survive a failed evaluation, and then
    /// those of each evaluation. A GPU starts on `next_steps` before it waits, with no visible
    /// effect unless the next call runs them.
    pub async fn end_epoch(
        &mut self,
        settings: &StepSettings,
        evaluations: &[(&Storage, &[&[Step<'_>]])],
        next_steps: (&Storage, &[&[Step<'_>]]),
        totals: &mut Vec<Vec<Totals>>,
    ) -> Result<()> {
        if let Self::Gpu(driver) = self {
            return driver.end_epoch(settings, evaluations, next_steps, totals).await;
        }
        *totals = vec![self.totals().await?];
        for (storage, steps) in evaluations {
            self.run(settings, Work::Evaluate, storage, steps).await?;
            totals.push(self.totals().await?);
        }
        Ok(())
    }

    pub async fn save_best_weights(&mut self, indices: &[usize]) -> Result<()> {
        either!(
            self,
            members => indices.iter().for_each(|&index| members[index].save_best_weights()),
            driver => driver.save_best_weights(indices)
        )
    }

    pub async fn read_best_weights(&mut self) -> Result<Vec<Parameters>> {
        either!(self, members => members.iter().map(Backend::get_best_weights).collect(), driver => driver.read_best_weights())
    }

    pub async fn gradients(&mut self) -> Result<Vec<Parameters>> {
        either!(self, members => members.iter_mut().map(Backend::gradient).collect(), driver => driver.read_gradients())
    }

    /// Of a single network.
    pub async fn input_gradients(&mut self) -> Result<Vec<f32>> {
        either!(self, members => members[0].input_gradients(), driver => async { Ok(driver.take_input_gradients()) })
    }

    /// Writes the mean of the members' outputs.
    pub async fn predict(&mut self, inputs: &[f32], outputs: &mut [f32]) -> Result<()> {
        either!(self, members => predict_mean(members, inputs, outputs), driver => driver.predict(inputs, outputs))
    }

    pub async fn parameters(&mut self) -> Result<Vec<Parameters>> {
        either!(self, members => members.iter_mut().map(Backend::parameters).collect(), driver => driver.read_parameters())
    }

    pub async fn states(&mut self) -> Result<Vec<State>> {
        either!(self, members => members.iter_mut().map(Backend::state).collect(), driver => driver.read_states())
    }

    pub async fn set_states(&mut self, states: &[State]) -> Result<()> {
        either!(
            self,
            members => members.iter_mut().zip(states).for_each(|(member, state)| member.set_state(state)),
            driver => driver.set_states(states)
        )
    }
}

fn predict_mean(members: &mut [impl Backend], inputs: &[f32], outputs: &mut [f32]) {
    let count = members.len();
    members[0].predict(inputs, outputs);
    if count > 1 {
        let mut own = vec![0.0; outputs.len()];
        for member in &mut members[1..] {
            member.predict(inputs, &mut own);
            outputs.iter_mut().zip(&own).for_each(|(sum, own)| *sum += own);
        }
        outputs.iter_mut().for_each(|sum| *sum /= count as f32);
    }
}

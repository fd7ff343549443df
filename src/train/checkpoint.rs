//! A run, frozen.

use serde::{Deserialize, Serialize};

use super::History;
use crate::backend::gpu::{Recording, Tuning};
use crate::error::ensure;
use crate::network::Totals;
use crate::network::{Architecture, Dataset, FitOptions, Loss, Parameters, State};
use crate::{Error, Result};

/// How far a run has come. Shuffles and dropout masks follow from the seed and these counts, so
/// this is also its random state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub history: History,
    /// Steps taken in the current epoch, and their sums.
    pub step: usize,
    pub totals: Totals,
    /// The loss of the very first step, against which an explosion is measured.
    pub first_loss: Option<f64>,
    /// The row count and checksum of the training rows, and of the validation rows.
    pub data: Option<[(usize, u32); 2]>,
    /// For a member of an ensemble: what ended its training early, if something did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl Position {
    pub fn steps_done(&self, options: &FitOptions, per_epoch: usize) -> usize {
        let done = self.history.epochs.len().saturating_mul(per_epoch).saturating_add(self.step);
        done.min(options.length(per_epoch))
    }

    /// Whether the steps or the patience have run out, and the last epoch has been closed.
    pub fn is_over(&self, options: &FitOptions, per_epoch: usize) -> bool {
        let (_, impatient) = self.history.plateaus(options);
        let is_done = impatient || self.steps_done(options, per_epoch) == options.length(per_epoch);
        self.failure.is_some() || (self.step == 0 && is_done)
    }
}

pub(super) fn fingerprints(train: &Dataset, validation: Option<&Dataset>) -> [(usize, u32); 2] {
    [Some(train), validation]
        .map(|data| data.map_or((0, 0), |data| (data.rows(), data.fingerprint())))
}

/// Everything that [`Trainer::resume`](crate::Trainer::resume) needs to go on with a run: weights,
/// optimizer state, settings, position and history. It holds no training data.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub(crate) architecture: Architecture,
    pub(crate) loss: Loss,
    /// The GPU that the run began on, if it began on one.
    pub(crate) origin: Option<Origin>,
    /// Never empty.
    pub(crate) members: Vec<Snapshot>,
}

/// One member's part of a checkpoint.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Snapshot {
    pub(crate) options: FitOptions,
    pub(crate) state: State,
    /// The weights of the best epoch so far.
    pub(crate) best: Option<Parameters>,
    pub(crate) position: Position,
    /// If the run is on scaled arrays: its latest weights with that scaling folded in, so that they
    /// take and give raw values.
    pub(crate) raw: Option<Parameters>,
}

/// An adapter and its tuning. The order of a sum depends on the tiles, so the bits do too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub adapter: String,
    pub tuning: Tuning,
}

impl Checkpoint {
    /// The epochs that the run has finished; in an ensemble, those of its first member.
    pub fn history(&self) -> &History {
        &self.members[0].position.history
    }

    /// The run's settings.
    pub fn options(&self) -> &FitOptions {
        &self.members[0].options
    }

    /// Whether the run had come to its end.
    pub fn is_finished(&self) -> bool {
        self.members.iter().all(|Snapshot { position, options, .. }| {
            let rows = position.data.map_or(1, |data| data[0].0);
            position.is_over(options, rows.div_ceil(options.batch.max(1)).max(1))
        })
    }

    /// The name of the adapter that the run was on, if that was a GPU and is known.
    pub fn adapter(&self) -> Option<&str> {
        self.origin.as_ref().map(|origin| origin.adapter.as_str())
    }

    /// Refuses, by name, anything that would make the rest of the run another run.
    pub(super) fn check(
        &self,
        architecture: &Architecture,
        loss: Loss,
        members: &[(&FitOptions, [(usize, u32); 2])],
    ) -> Result<()> {
        if members.len() != self.members.len() {
            return differs("number of members", &self.members.len(), &members.len());
        }
        if loss != self.loss {
            return differs("loss", &self.loss, &loss);
        }
        if *architecture != self.architecture {
            return differs("network", &self.architecture, architecture);
        }
        self.members
            .iter()
            .zip(members)
            .try_for_each(|(own, &(options, data))| own.check(options, data))
    }
}

const ADVICE: &str = "resume with what the checkpoint was made with, or start a new run";

fn differs(name: &str, then: &dyn std::fmt::Display, now: &dyn std::fmt::Display) -> Result<()> {
    Err(Error::Settings(format!(
        "the checkpoint's {name} is {then}, but this run's is {now}\n  {ADVICE}"
    )))
}

impl Snapshot {
    fn check(&self, options: &FitOptions, data: [(usize, u32); 2]) -> Result<()> {
        // A run may be made longer, unless its schedule has been stretched over the old length.
        let per_epoch = data[0].0.div_ceil(self.options.batch.max(1)).max(1);
        let length = self.options.length(per_epoch);
        let longer = options.length(per_epoch) > length && length.is_multiple_of(per_epoch);
        let source =
            if longer && !options.schedule.spans_the_run() { options } else { &self.options };
        let allowed =
            FitOptions { epochs: source.epochs, steps: source.steps, ..self.options.clone() };
        let [then, now] = [&allowed, options].map(|options| {
            let mut fields = serde_json::json!(options);
            fields["steps"] = serde_json::json!(options.steps);
            fields
        });
        if let Some((name, then, now)) = first_difference("settings", &then, &now) {
            return differs(&format!("setting \"{}\"", name.replace('_', " ")), then, now);
        }
        for ((name, then), now) in
            ["training", "validation"].iter().zip(self.position.data.unwrap_or(data)).zip(data)
        {
            ensure!(
                then == now,
                Data,
                "the {name} data differs from the checkpoint's: {} rows with checksum {:08x}, against {} \
                 with {:08x}\n  {ADVICE}",
                now.0,
                now.1,
                then.0,
                then.1
            );
        }
        Ok(())
    }
}

fn first_difference<'a>(
    name: &'a str,
    then: &'a serde_json::Value,
    now: &'a serde_json::Value,
) -> Option<(&'a str, &'a serde_json::Value, &'a serde_json::Value)> {
    match then.as_object() {
        Some(_) if then["kind"] != now["kind"] => Some((name, &then["kind"], &now["kind"])),
        Some(fields) => {
            fields.iter().find_map(|(name, then)| first_difference(name, then, &now[name]))
        }
        None => (then != now).then_some((name, then, now)),
    }
}

impl Recording {
    /// A training step's weights and optimizer state, for [`Model::save_checkpoint`](crate::Model::save_checkpoint).
    /// It waits for the device.
    pub async fn checkpoint(&self) -> Result<Checkpoint> {
        let (architecture, loss, options) = self.get_training_settings()?;
        let (architecture, options, state) =
            (architecture.clone(), options.clone(), self.read_state().await?);
        let members =
            vec![Snapshot { options, state, best: None, position: Position::default(), raw: None }];
        Ok(Checkpoint { architecture, loss, origin: None, members })
    }

    /// Puts a checkpoint's weights into the network, and its running averages into this step's
    /// optimizer, which must be of the same kind.
    pub async fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let (ours, _, options) = self.get_training_settings()?;
        let (theirs, then, now) =
            (&checkpoint.architecture, checkpoint.options().optimizer, options.optimizer);
        ensure!(ours == theirs, Shape, "the checkpoint's network is {theirs}, not {ours}");
        ensure!(
            (then.kind, then.moments()) == (now.kind, now.moments()),
            Settings,
            "the checkpoint's optimizer is {then:?}, not {now:?}"
        );
        ensure!(
            matches!(checkpoint.members[..], [Snapshot { raw: None, .. }]),
            Settings,
            "the checkpoint's run was on scaled rows, or of an ensemble\n  open it as a model, and pass that to set_mlp"
        );
        self.set_state(&checkpoint.members[0].state).await
    }
}

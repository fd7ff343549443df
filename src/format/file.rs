//! The model file, and the checkpoint, which is a model file with more in it. See `docs/formats.md`.

use std::path::Path;

use serde::Deserialize;

use super::header::{Header, SavedRun};
use super::tensors::{self, TensorFile};
use crate::error::ensure;
use crate::estimator::Model;
use crate::files::write_atomically;
use crate::network::{FitOptions, Mlp, State, first_non_finite};
use crate::train::{Checkpoint, Snapshot};
use crate::{Error, Result};

/// The metadata key under which the header is stored.
pub(super) const KEY: &str = "wgpu-mlp";
/// What errors call a file that has no path.
const BYTES: &str = "the bytes";

const BEST: &str = "best.";
const SCALED: &str = "scaled.";

/// What the names of a member's tensors start with.
fn member_prefix(index: usize) -> String {
    if index == 0 { String::new() } else { format!("member{}.", index + 1) }
}

fn moment_prefix(index: usize) -> String {
    format!("moment{}.", index + 1)
}

impl Model {
    /// The version of the format that this release writes. It reads every version up to this one.
    pub const FORMAT_VERSION: u64 = 3;

    /// Writes the model. Whatever happens, `path` holds either the old file or the new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path, &self.to_bytes()?)
    }

    /// What [`Self::save`] writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.serialize(None)
    }

    /// Writes a checkpoint of a run that trains this model. [`Checkpoint::load`] reads the run back,
    /// and [`Self::load`] opens the file as a model with the run's latest weights.
    pub fn save_checkpoint(&self, path: impl AsRef<Path>, checkpoint: &Checkpoint) -> Result<()> {
        write_atomically(path, &self.checkpoint_to_bytes(checkpoint)?)
    }

    /// What [`Self::save_checkpoint`] writes.
    pub fn checkpoint_to_bytes(&self, checkpoint: &Checkpoint) -> Result<Vec<u8>> {
        let same = *self.mlp.architecture() == checkpoint.architecture
            && self.loss == checkpoint.loss
            && self.members().len() == checkpoint.members.len();
        ensure!(same, Shape, "the checkpoint is of another network or loss than the model");
        self.serialize(Some(checkpoint))
    }

    /// Writes the weights alone, for PyTorch's `load_state_dict`.
    pub fn export_safetensors(&self, path: impl AsRef<Path>) -> Result<()> {
        self.validate()?;
        let each = self.members().into_iter().enumerate();
        let sets: Vec<_> =
            each.map(|(index, mlp)| (member_prefix(index), mlp.parameters())).collect();
        write_atomically(path, &tensors::serialize(&sets, ("format", "pt".into()))?)
    }

    /// Reads a model file or a checkpoint.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(parse(path, &std::fs::read(path).map_err(Error::reading(path))?)?.1)
    }

    /// The same from its bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(parse(Path::new(BYTES), bytes)?.1)
    }

    /// Reads a checkpoint, with the model that it opens as, for [`Job::resume`](crate::Job::resume).
    pub fn load_checkpoint(path: impl AsRef<Path>) -> Result<(Self, Checkpoint)> {
        let path = path.as_ref();
        parse_checkpoint(path, &std::fs::read(path).map_err(Error::reading(path))?)
    }

    /// The same from its bytes.
    pub fn checkpoint_from_bytes(bytes: &[u8]) -> Result<(Self, Checkpoint)> {
        parse_checkpoint(Path::new(BYTES), bytes)
    }

    fn serialize(&self, checkpoint: Option<&Checkpoint>) -> Result<Vec<u8>> {
        self.validate()?;
        let (mut sets, mut runs) = (Vec::new(), Vec::new());
        for (index, mlp) in self.members().into_iter().enumerate() {
            let mut add = |prefix: &str, set| sets.push((member_prefix(index) + prefix, set));
            let Some((origin, run)) = checkpoint.map(|it| (&it.origin, &it.members[index])) else {
                add("", mlp.parameters());
                continue;
            };
            add("", run.raw.as_ref().unwrap_or(&run.state.parameters));
            run.state
                .moments
                .iter()
                .enumerate()
                .for_each(|(index, it)| add(&moment_prefix(index), it));
            run.best.iter().for_each(|best| add(BEST, best));
            run.raw.iter().for_each(|_| add(SCALED, &run.state.parameters));
            runs.push(SavedRun {
                options: run.options.clone().into(),
                counters: run.state.counters,
                progress: run.position.clone(),
                moments: run.state.moments.len(),
                best: run.best.is_some(),
                scaled: run.raw.is_some(),
                origin: serde_json::json!(origin),
            });
        }
        let mut runs = runs.into_iter();
        let header = Header {
            version: Self::FORMAT_VERSION,
            architecture: self.mlp.architecture().clone(),
            loss: self.loss,
            classes: self.classes.clone(),
            assumed: Some(self.assumed),
            encoding: self.encoding.clone(),
            picture: self.picture,
            training: self.training.clone().map(Into::into),
            checkpoint: runs.next(),
            others: self.others.len(),
            other_runs: runs.collect(),
            residuals: self.residuals.clone(),
        };
        let header =
            serde_json::to_string(&header).map_err(|cause| Error::Data(cause.to_string()))?;
        tensors::serialize(&sets, (KEY, header))
    }
}

impl Checkpoint {
    /// Reads what [`Model::save_checkpoint`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Model::load_checkpoint(path)?.1)
    }

    /// Reads what [`Model::checkpoint_to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Model::checkpoint_from_bytes(bytes)?.1)
    }
}

fn parse<'a>(path: &'a Path, bytes: &'a [u8]) -> Result<(TensorFile<'a>, Model, Vec<SavedRun>)> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let file = TensorFile::parse(path, bytes)?;
    let foreign =
        "it is a safetensors file, but not a wgpu-mlp model\n  convert it with mlp import";
    let text = file.metadata.get(KEY).ok_or_else(|| Error::file(path, foreign))?;
    let damaged = |cause: serde_json::Error| {
        Error::file(path, format!("the model's header is damaged: {cause}"))
    };
    let (Versioned { version }, newest) =
        (serde_json::from_str(text).map_err(damaged)?, Model::FORMAT_VERSION);
    if version > newest {
        let fault = format!("it has format version {version}, newer than this release's {newest}");
        return Err(Error::file(path, fault + "\n  upgrade wgpu-mlp"));
    }
    let header: Header = serde_json::from_str(text).map_err(damaged)?;
    let Header { architecture, loss, classes, encoding, picture, training, residuals, .. } = header;
    architecture.validate().map_err(|cause| Error::file(path, cause))?;
    let member = |index: usize| {
        Ok(Mlp::from_parts(
            architecture.clone(),
            file.parameters(&member_prefix(index), &architecture)?,
        ))
    };
    let (mlp, others) = (member(0)?, (1..=header.others).map(member).collect::<Result<_>>()?);
    let assumed = header.assumed.unwrap_or(encoding.is_none() && training.is_none());
    let training = training.map(Into::into);
    let model =
        Model { mlp, others, loss, classes, encoding, picture, residuals, training, assumed };
    model.validate().map_err(|cause| Error::file(path, cause))?;
    Ok((file, model, header.checkpoint.into_iter().chain(header.other_runs).collect()))
}

fn parse_checkpoint(path: &Path, bytes: &[u8]) -> Result<(Model, Checkpoint)> {
    let (file, model, runs) = parse(path, bytes)?;
    let plain = "it is a model, not a checkpoint\n  to go on training it, pass it to `from`";
    let origin = runs.first().ok_or_else(|| Error::file(path, plain))?.origin.clone();
    let (architecture, count, mut members) =
        (model.mlp.architecture().clone(), runs.len(), Vec::new());
    for (index, (run, mlp)) in runs.into_iter().zip(model.members()).enumerate() {
        let options = FitOptions::from(run.options);
        let numbered =
            run.progress.history.epochs.iter().zip(1..).all(|(epoch, at)| epoch.number == at);
        if run.moments > options.optimizer.moments() || !numbered || count != 1 + model.others.len()
        {
            return Err(Error::file(path, "the checkpoint's header is damaged"));
        }
        let set = |prefix: &str| {
            let prefix = member_prefix(index) + prefix;
            let set = file.parameters(&prefix, &architecture)?;
            let damaged = |_| Err(Error::file(path, format!("the tensors {prefix}* hold a NaN")));
            first_non_finite(set.values()).map_or(Ok(set), damaged)
        };
        let moments =
            (0..run.moments).map(|index| set(&moment_prefix(index))).collect::<Result<_>>()?;
        let latest = mlp.parameters().clone();
        let (parameters, raw) =
            if run.scaled { (set(SCALED)?, Some(latest)) } else { (latest, None) };
        let (state, best) =
            (State { parameters, moments, counters: run.counters }, run.best.then(|| set(BEST)));
        members.push(Snapshot {
            options,
            state,
            best: best.transpose()?,
            position: run.progress,
            raw,
        });
    }
    let origin = serde_json::from_value(origin).ok();
    let checkpoint = Checkpoint { architecture, loss: model.loss, origin, members };
    Ok((model, checkpoint))
}

//! A job with its files: checkpoints, interruption, and saving, such that no work is lost.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::backend::Device;
use crate::estimator::{Answer, Fit, Job, Model, Trained};
use crate::files::{check_outputs, write_atomically};
use crate::read::{Data, ReadOptions, TableOptions};
use crate::train::{Checkpoint, Event};
use crate::{Error, Result};

/// Where a [`Job`] keeps its work.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// The model.
    pub out: Option<PathBuf>,
    /// The whole state of the run, which is written after every epoch.
    pub checkpoint: Option<PathBuf>,
    /// Whether to take up the run in `checkpoint`.
    pub resume: bool,
}

/// What [`Job::run`] tells its caller, who may answer by interrupting the run.
#[derive(Clone, Copy)]
pub enum Progress<'a> {
    /// The data has been read, and the first step comes next.
    Started(&'a Fit),
    /// About a tenth of a second of training, or the end of an epoch.
    Advanced(&'a Fit, Event),
    /// A checkpoint could not be written. The run goes on.
    CheckpointFailed(&'a Error),
}

/// What [`Job::run`] has made, and where that is.
pub struct Saved {
    /// The model and its scores.
    pub trained: Trained,
    /// The file that the model has been written to. An interrupted run replaces no model.
    pub model: Option<PathBuf>,
    /// The checkpoint that an interrupted run has been written to.
    pub checkpoint: Option<PathBuf>,
}

impl Job {
    /// Does what `mlp train` does. The files are checked before any work. If `progress` breaks, the
    /// run is saved as a checkpoint, beside `out` if it has no file of its own.
    ///
    /// ```
    /// use std::ops::ControlFlow;
    /// use wgpu_mlp::{Event, Files, Job, Progress, data};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let (out, checkpoint) = (folder.path().join("m.safetensors"), folder.path().join("run.safetensors"));
    /// let files = Files { out: Some(out), checkpoint: Some(checkpoint), resume: false };
    /// let saved = Job::new(data::spirals(300, 3, 0)?).run(&files, |progress| match progress {
    ///     Progress::Advanced(_, Event::Epoch(epoch)) if epoch.number == 5 => ControlFlow::Break(()),
    ///     _ => ControlFlow::Continue(()),
    /// })?;
    /// assert!(saved.trained.interrupted);
    ///
    /// let files = Files { resume: true, ..files };
    /// let saved = Job::new(data::spirals(300, 3, 0)?).run(&files, |_| ControlFlow::Continue(()))?;
    /// assert!(!saved.trained.interrupted);
    /// # Ok::<(), wgpu_mlp::Error>(())
    /// ```
    pub fn run(
        mut self,
        files: &Files,
        mut progress: impl FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Saved> {
        check_outputs(files.out.iter().chain(&files.checkpoint), &self.files())?;
        match (&files.checkpoint, files.resume) {
            (Some(path), true) => self.resume = Some(Model::load_checkpoint(path)?),
            (Some(path), false) if self.resume.is_none() => check_replaceable(path)?,
            (None, true) => return Err(Error::Settings("`resume` needs a `checkpoint`".into())),
            _ => {}
        }
        let mut fit = self.start()?;
        let mut flow = progress(Progress::Started(&fit));
        while flow.is_continue()
            && let Some(event) = fit.advance()?
        {
            if let (Some(path), Event::Epoch(_)) = (&files.checkpoint, event)
                && let Err(error) = write_atomically(path, &checkpoint_bytes(&mut fit)?)
            {
                flow = progress(Progress::CheckpointFailed(&error));
            }
            if progress(Progress::Advanced(&fit, event)).is_break() {
                flow = ControlFlow::Break(());
            }
        }

        let beside_out = || files.out.as_deref().map(|out| free_name(out, "interrupted"));
        let checkpoint =
            (!fit.run().is_over()).then(|| files.checkpoint.clone().or_else(beside_out)).flatten();
        if let Some(path) = &checkpoint {
            write_somewhere(path, &checkpoint_bytes(&mut fit)?)?;
        }
        let trained = fit.finish()?;
        let model = files.out.clone().filter(|out| !(trained.interrupted && out.exists()));
        if let Some(path) = &model {
            write_somewhere(path, &trained.model.to_bytes()?)?;
        }
        Ok(Saved { trained, model, checkpoint })
    }
}

fn checkpoint_bytes(fit: &mut Fit) -> Result<Vec<u8>> {
    let (model, checkpoint) = fit.checkpoint()?;
    model.checkpoint_to_bytes(&checkpoint)
}

/// A new run may replace only the checkpoint of one that has finished.
fn check_replaceable(path: &Path) -> Result<()> {
    if path.metadata().map_or(true, |it| it.len() == 0) {
        return Ok(());
    }
    let fault = match Checkpoint::load(path) {
        Ok(checkpoint) if checkpoint.is_finished() => return Ok(()),
        Ok(checkpoint) => format!(
            "it holds an unfinished run, of {} epochs so far\n  pass `resume` to go on with it, or remove it to start again",
            checkpoint.history().epochs.len()
        ),
        Err(_) => {
            "it is not a checkpoint, and would be replaced by one\n  choose another name".into()
        }
    };
    Err(Error::file(path, fault))
}

/// `m.safetensors` as `m.TAG.safetensors`, or with a number after the tag if that exists.
fn free_name(path: &Path, tag: &str) -> PathBuf {
    let named = |number: usize| {
        let tag = if number == 1 { tag.into() } else { format!("{tag}-{number}") };
        path.with_extension(tag).with_added_extension(path.extension().unwrap_or_default())
    };
    (1..).map(named).find(|name| !name.exists()).unwrap_or_default()
}

/// Writes work that must not be thrown away. If `path` fails, the error says where it is instead.
fn write_somewhere(path: &Path, bytes: &[u8]) -> Result<()> {
    let Err(error) = write_atomically(path, bytes) else { return Ok(()) };
    let elsewhere = std::env::temp_dir().join(path.file_name().unwrap_or_default());
    let mut others = [path, &elsewhere].into_iter().map(|path| free_name(path, "rescued"));
    match (error, others.find(|other| write_atomically(other, bytes).is_ok())) {
        (Error::Io { action, path, cause }, Some(other)) => {
            let told = format!("{cause}\n  it has been saved as {} instead", other.display());
            Err(Error::Io { action, path, cause: std::io::Error::new(cause.kind(), told) })
        }
        (error, _) => Err(error),
    }
}

impl Model {
    /// Trains on a table with the default recipe: a [`Job`] with no overrides.
    ///
    /// ```
    /// use wgpu_mlp::data::table::TableOptions;
    /// use wgpu_mlp::{Answer, Device, Model};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let (pets, new) = (folder.path().join("pets.csv"), folder.path().join("new.csv"));
    /// # std::fs::write(&pets, "kg,pet\n3.5,cat\n4.1,cat\n2.9,cat\n21.5,dog\n30.2,dog\n18.4,dog\n").unwrap();
    /// # std::fs::write(&new, "kg\n25.0\n").unwrap();
    /// let device = Device::auto()?;
    /// let model = Model::fit_table(&device, pets, &TableOptions::target("pet"))?;
    /// let answers = model.predict_table(&device, new, &Default::default())?;
    /// assert_eq!(answers, [Answer::Class("dog".into())]);
    /// # Ok::<(), wgpu_mlp::Error>(())
    /// ```
    pub fn fit_table(
        device: &Device,
        path: impl AsRef<Path>,
        options: &TableOptions,
    ) -> Result<Self> {
        let data = Data::path(path.as_ref()).with_options(options.clone());
        Ok(Job { device: device.into(), ..Job::new(data) }.train()?.model)
    }

    /// The answers of [`Self::predict`] for a table in a file.
    pub fn predict_table(
        &self,
        device: &Device,
        path: impl AsRef<Path>,
        options: &ReadOptions,
    ) -> Result<Vec<Answer>> {
        let options = TableOptions { read: options.clone(), ..TableOptions::default() };
        Ok(self.predict(Data::path(path.as_ref()).with_options(options), device)?.answers)
    }
}

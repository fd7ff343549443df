//! A model's answers for any data, all at once or a block at a time.

use std::borrow::Cow;

use super::inputs::Inputs;
use super::model::{Answer, Meaning, Model};
use super::placement::Placement;
use crate::Result;
use crate::backend::{Device, Workload};
use crate::network::Matrix;
use crate::read::Data;
use crate::table::Column;
use crate::train::Predictor;

/// The outputs in a block, at most, so that memory does not grow with rows times classes.
pub(super) const BLOCK_OUTPUTS: usize = 1 << 21;

/// An answer for each row, in the order of the rows.
#[derive(Clone, Debug)]
pub struct Predictions {
    /// In the labels and units of the training data.
    pub answers: Vec<Answer>,
    /// The last layer's outputs, which [`Loss::probabilities`](crate::Loss::probabilities) takes.
    pub outputs: Matrix,
    /// As [`Answers::notes`].
    pub notes: Vec<String>,
}

/// Answers that are worked out as they are asked for. A table streams through in constant memory.
pub struct Answers<'a> {
    model: Cow<'a, Model>,
    device: Device,
    predictor: Predictor,
    source: Inputs<'a>,
    /// The rows that have been read, and how many of them have been answered.
    inputs: Matrix,
    kept: Vec<Column>,
    answered: usize,
    kept_names: Vec<String>,
    notes: Vec<String>,
}

impl Model {
    /// An answer for each row, as `mlp predict` gives them. No row is left out: an empty one in the
    /// middle of a table counts as a row of missing values.
    pub async fn predict_async(
        &self,
        data: impl Into<Data>,
        device: impl Into<Placement>,
    ) -> Result<Predictions> {
        let (mut stream, mut values) = (self.answers_async(data, &[], device).await?, Vec::new());
        while let Some((outputs, _)) = stream.next_block_async().await? {
            values.extend_from_slice(outputs.values());
        }
        let outputs = Matrix::new(values, self.mlp.architecture().outputs())?;
        let answers = outputs.iter().map(|outputs| stream.model().answer(outputs)).collect();
        Ok(Predictions { answers, outputs, notes: stream.notes() })
    }

    /// [`Self::predict`], a block at a time. The columns `keep` of a table come with each block.
    pub async fn answers_async(
        &self,
        data: impl Into<Data>,
        keep: &[String],
        device: impl Into<Placement>,
    ) -> Result<Answers<'_>> {
        self.validate()?;
        let (placement, data) = (device.into(), data.into());
        let (mut model, mut notes) = (Cow::Borrowed(self), Vec::new());
        if let Some(task) = data.options.task.filter(|_| self.meaning() == Meaning::Unknown) {
            notes.extend(model.to_mut().set_task(task));
        }
        let mut source = Inputs::new(self, data, &placement.host()?)?;
        let kept_names = source.keep(keep)?;
        let workload = source.expected_rows().map(|rows| self.workload(rows));
        let device = placement.open(workload.as_ref(), &mut notes).await?;
        let predictor = Predictor::ensemble_async(&device, &model.members()).await?;
        let (inputs, kept) = (Matrix::zeros(0, 1), Vec::new());
        Ok(Answers {
            model,
            device,
            predictor,
            source,
            inputs,
            kept,
            answered: 0,
            kept_names,
            notes,
        })
    }

    /// The work of answering for this many rows.
    pub(super) fn workload(&self, rows: usize) -> Workload<'_> {
        Workload::prediction(self.mlp.architecture(), rows).times(1 + self.others.len())
    }
}

impl Answers<'_> {
    /// The last layer's outputs for the next rows, with the columns that are kept; or `None` at the
    /// end. [`Self::model`] turns outputs into answers.
    pub async fn next_block_async(&mut self) -> Result<Option<(Matrix, Vec<Column>)>> {
        while self.answered == self.inputs.rows() {
            // Freed first, so that the next block can take over its memory.
            (self.inputs, self.answered) = (Matrix::zeros(0, 1), 0);
            let Some(block) = self.source.next()? else { return Ok(None) };
            (self.inputs, self.kept) = block;
        }
        let (inputs, outputs) = (self.inputs.columns(), self.model.mlp.architecture().outputs());
        let rows =
            self.answered..self.inputs.rows().min(self.answered + (BLOCK_OUTPUTS / outputs).max(1));
        let mut block = Matrix::zeros(rows.len(), outputs);
        self.predictor
            .predict_into_async(
                &self.inputs.values()[rows.start * inputs..rows.end * inputs],
                block.values_mut(),
            )
            .await?;
        self.answered = rows.end;
        Ok(Some((block, self.kept.iter().map(|column| column.slice(rows.clone())).collect())))
    }

    /// The model that answers: the one that was asked, with the data's task if its own was not known.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The names of the columns that are kept.
    pub fn kept_names(&self) -> &[String] {
        &self.kept_names
    }

    /// What a user should know: how the device was chosen and, for a table,
    /// [`Encoder::notes`](crate::data::table::Encoder::notes).
    pub fn notes(&mut self) -> Vec<String> {
        [self.notes.clone(), self.source.notes()].concat()
    }
}

//! Reading rows with their targets, in the encoding and classes of a model that exists.

use super::model::{Meaning, Model};
use crate::error::ensure;
use crate::network::{Dataset, Task};
use crate::read::{Data, Encoder, Opened, Size, Split, read_numbers};
use crate::table::Ties;
use crate::{Error, Result};

/// Rows with their targets, as a model's network takes them.
pub(super) struct Labelled {
    pub data: Dataset,
    /// Whether the inputs are arrays whose scale is unknown: neither a table's, nor pixels.
    pub is_raw: bool,
    /// Of the picture that they come from.
    pub size: Option<Size>,
    pub ties: Ties,
}

impl Model {
    /// If it is not known what the outputs mean, the data decides that.
    pub(super) fn read_labelled(
        &mut self,
        data: Data,
        split: Split,
        notes: &mut Vec<String>,
    ) -> Result<Labelled> {
        let ((opened, options), assumed) = (data.open(split)?, self.task());
        let is_open = self.meaning() == Meaning::Unknown;
        ensure!(
            is_open || options.task.is_none_or(|task| task == assumed),
            Settings,
            "the model was trained for {assumed}, and `task` cannot change that"
        );
        let size = if let Opened::Arrays(arrays) = &opened { arrays.picture_size() } else { None };
        let mut ties = Ties::None;
        if let Some(option) = options.row_role() {
            let applies = split == Split::Train && self.encoding.is_some();
            ensure!(applies, Settings, "`{option}` goes with the training rows of a table's model");
        }
        let (data, is_raw) = match (opened, &self.encoding) {
            (Opened::Table(table), Some(encoding)) => {
                let mut encoder = Encoder::new(table, encoding, &options.read)?;
                encoder.check_roles(&options)?;
                let (data, dropped, own) = encoder.read_with_roles(&self.classes, &options)?;
                ties = own;
                notes.extend(dropped_note(dropped).into_iter().chain(encoder.notes()));
                (data, false)
            }
            (Opened::Table(table), None) => {
                let several = (is_open && options.targets.len() > 1).then_some(Task::Regression);
                notes.extend(self.set_task(options.task.or(several).unwrap_or(assumed)));
                let unnamed =
                    "the model does not know which column holds the answers\n  pass `targets`";
                ensure!(!options.targets.is_empty(), Settings, "{unnamed}");
                let (inputs, targets) = read_numbers(table, &options, &self.classes)?;
                (
                    Dataset::new(inputs, targets.ok_or_else(|| Error::Settings(unnamed.into()))?)?,
                    true,
                )
            }
            (Opened::Arrays(arrays), None) => {
                // One output may be a number or a class, and whole numbers do not tell which.
                let fixed = !is_open
                    || (self.mlp.architecture().outputs() == 1 && assumed == Task::Regression);
                let (data, pixels) = arrays.labelled(options.task.or(fixed.then_some(assumed)))?;
                let found = data.task();
                ensure!(
                    is_open || found == assumed,
                    Data,
                    "the model was trained for {assumed}, but the targets are for {found}"
                );
                notes.extend(self.set_task(found));
                (data, !pixels)
            }
            (Opened::Arrays(arrays), Some(_)) => return Err(not_a_table(&arrays.name())),
        };
        Ok(Labelled { data, is_raw, size, ties })
    }
}

pub(super) fn not_a_table(name: &str) -> Error {
    Error::Settings(format!(
        "the model was trained on a table, but {name} is an array (NPY or IDX) or a picture"
    ))
}

pub(super) fn dropped_note(rows: usize) -> Option<String> {
    (rows > 0).then(|| {
        format!("dropped {rows} {} with no target", if rows == 1 { "row" } else { "rows" })
    })
}

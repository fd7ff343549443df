//! Any data as the inputs of a model's network, a block at a time.

use super::labelled::not_a_table;
use super::model::Model;
use crate::Result;
use crate::backend::Device;
use crate::error::ensure;
use crate::network::Matrix;
use crate::read::{Data, Encoder, Opened, Split, TableOptions, read_numbers};
use crate::table::Column;

pub(super) enum Inputs<'a> {
    /// Read as it is asked for, on a device's threads.
    Table(Box<Encoder<'a>>, Device),
    /// `None` once it has been handed over.
    Whole(Option<Matrix>),
}

impl<'a> Inputs<'a> {
    pub fn new(model: &'a Model, data: Data, host: &Device) -> Result<Self> {
        let (opened, options) = data.open(Split::Test)?;
        let whole = match (opened, &model.encoding) {
            (Opened::Table(table), Some(encoding)) => {
                let encoder = Encoder::new(table, encoding, &options.read)?;
                encoder.check_roles(&options)?;
                return Ok(Self::Table(Box::new(encoder), host.clone()));
            }
            (Opened::Table(table), None) => {
                let drop = [&options.drop[..], &options.targets].concat();
                let options = TableOptions { targets: Vec::new(), drop, ..options };
                host.install(|| read_numbers(table, &options, &[]))?.0
            }
            (Opened::Arrays(arrays), None) => arrays.inputs()?,
            (Opened::Arrays(arrays), Some(_)) => return Err(not_a_table(&arrays.name())),
        };
        model.mlp.architecture().check_columns(whole.columns())?;
        Ok(Self::Whole(Some(whole)))
    }

    /// Passes these columns of a table on with each block, and returns their names.
    pub fn keep(&mut self, names: &[String]) -> Result<Vec<String>> {
        if let Self::Table(encoder, _) = self {
            return encoder.keep(names);
        }
        ensure!(names.is_empty(), Settings, "`keep` needs a model that was trained on a table");
        Ok(Vec::new())
    }

    pub fn expected_rows(&self) -> Option<usize> {
        match self {
            Self::Table(encoder, _) => encoder.expected_rows(),
            Self::Whole(whole) => whole.as_ref().map(Matrix::rows),
        }
    }

    pub fn next(&mut self) -> Result<Option<(Matrix, Vec<Column>)>> {
        Ok(match self {
            Self::Table(encoder, host) => {
                host.install(|| encoder.next())?.map(|(inputs, block)| (inputs, block.columns))
            }
            Self::Whole(whole) => whole.take().map(|inputs| (inputs, Vec::new())),
        })
    }

    /// As [`Encoder::notes`].
    pub fn notes(&mut self) -> Vec<String> {
        if let Self::Table(encoder, _) = self { encoder.notes() } else { Vec::new() }
    }
}

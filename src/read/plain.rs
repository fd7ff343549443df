//! A table of numbers as they are, for a model that has no encoding.

use std::path::Path;

use super::labelled::Labelled;
use super::options::TableOptions;
use super::request::{Known, Reading, Request, Role};
use super::source::{Source, Unread};
use super::stream::Stream;
use crate::Result;
use crate::network::{Matrix, Targets};
use crate::table::{Column, Decimal, Units};

/// Reads a table of numbers as they are, for a model that has no encoding. Every column that is
/// not among `targets` or `drop` is an input, in the file's order. Targets are read as in
/// [`Encoder::read_labelled`](super::Encoder::read_labelled), if any are named.
pub fn read_plain(
    path: impl AsRef<Path>,
    options: &TableOptions,
    classes: &[String],
) -> Result<(Matrix, Option<Targets>)> {
    read_numbers(Unread::Stream(Stream::open(path.as_ref())?), options, classes)
}

pub(crate) fn read_numbers(
    table: Unread,
    options: &TableOptions,
    classes: &[String],
) -> Result<(Matrix, Option<Targets>)> {
    let mut source = Source::open(table, &options.read, &Known::default())?;
    let (targets, dropped) =
        (source.schema.choose_all(&options.targets)?, source.schema.choose_all(&options.drop)?);
    let others = [&targets, &dropped, source.hidden_columns()].concat();
    let columns: Vec<usize> =
        (0..source.schema.names.len()).filter(|it| !others.contains(it)).collect();
    source.settle_decimal(&[&columns[..], &targets].concat(), None)?;
    #[cfg(feature = "table")]
    source.text().into_iter().for_each(|text| text.keeps_empty_rows = targets.is_empty());

    let mut labelled = Labelled::new(
        targets.iter().map(|&it| (it, Units::SAME)).collect(),
        classes,
        Decimal::Point,
    );
    let request =
        |&column: &usize| Request { column, reading: Reading::Number, role: Role::Trained };
    let mut requests: Vec<Request> =
        columns.iter().map(request).chain(labelled.requests()).collect();
    let mut inputs = Vec::new();
    while let Some(block) = source.next(&mut requests)? {
        let (schema, (own, answers)) = (&source.schema, block.columns.split_at(columns.len()));
        for row in labelled.take(answers, &block.places, schema)? {
            for (column, &index) in own.iter().zip(&columns) {
                match column {
                    Column::Numbers(values) if !values[row].is_nan() => {
                        inputs.push(values[row] as f32)
                    }
                    _ => {
                        let fault = format!("column {:?} has a missing value", schema.names[index]);
                        return Err(schema.fault_at(
                            block.places[row],
                            fault + ", but this model takes only numbers",
                        ));
                    }
                }
            }
        }
    }
    let targets = (!targets.is_empty()).then(|| labelled.finish(&source.schema)).transpose()?;
    Ok((Matrix::new(inputs, columns.len())?, targets))
}

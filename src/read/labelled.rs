//! Collecting a table's targets, for a model whose classes or units are already known.

use super::request::{Reading, Request, Role};
use super::spelling::Matcher;
use crate::Result;
use crate::network::{Matrix, Targets};
use crate::table::{Column, Decimal, Schema, Units};

pub(super) struct Labelled<'a> {
    /// Each target column, with the units that its numbers are scaled to.
    columns: Vec<(usize, Units)>,
    classes: &'a [String],
    matcher: Matcher<'a>,
    labels: Vec<u32>,
    values: Vec<f32>,
    /// The rows that have had no target.
    pub dropped: usize,
}

impl<'a> Labelled<'a> {
    /// With no classes, the targets are numbers. `decimal` is the mark of the training file.
    pub fn new(columns: Vec<(usize, Units)>, classes: &'a [String], decimal: Decimal) -> Self {
        let matcher = Matcher::new(classes, decimal);
        Self { columns, classes, matcher, labels: Vec::new(), values: Vec::new(), dropped: 0 }
    }

    pub fn requests(&self) -> impl Iterator<Item = Request> {
        let reading = if self.classes.is_empty() { Reading::Number } else { Reading::Category };
        self.columns.iter().map(move |&(column, _)| Request {
            column,
            reading,
            role: Role::Trained,
        })
    }

    /// Takes what a block gives for [`Self::requests`], and returns the rows that have targets.
    pub fn take(
        &mut self,
        columns: &[Column],
        places: &[u64],
        schema: &Schema,
    ) -> Result<Vec<usize>> {
        let is_answered = |&row: &usize| columns.iter().all(|column| !column.is_missing(row));
        let kept: Vec<usize> = (0..places.len()).filter(is_answered).collect();
        self.dropped += places.len() - kept.len();
        if let [Column::Categories { labels, codes }] = columns {
            let classes: Vec<_> =
                labels.iter().map(|it| self.matcher.find(it, schema.decimal)).collect();
            for (row, code) in kept.iter().filter_map(|&row| Some((row, codes[row]? as usize))) {
                self.labels.push(classes[code].ok_or_else(|| {
                    let (label, known) =
                        (&labels[code], &self.classes[..self.classes.len().min(40)]);
                    let fault =
                        format!("the label {label:?} is not among the model's classes, {known:?}");
                    schema.fault_at(
                        places[row],
                        fault + "\n  spell the labels as the training file did",
                    )
                })? as u32);
            }
        }
        for &row in &kept {
            for (column, (_, units)) in columns.iter().zip(&self.columns) {
                if let Column::Numbers(values) = column {
                    self.values.push(units.scale(values[row]) as f32);
                }
            }
        }
        Ok(kept)
    }

    pub fn finish(self, schema: &Schema) -> Result<Targets> {
        match (self.labels.is_empty(), self.values.is_empty()) {
            (true, true) => Err(schema.fault("the table has no rows with a target")),
            (false, _) => Ok(self.labels.into()),
            (true, false) => Ok(Matrix::new(self.values, self.columns.len())?.into()),
        }
    }
}

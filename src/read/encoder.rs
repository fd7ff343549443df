//! Reading a table through an encoding that was fitted before.

use std::path::Path;

use super::labelled::Labelled;
use super::options::{ReadOptions, TableOptions};
use super::request::{Known, Reading, Request, Role};
use super::row_roles::RowRoles;
use super::source::{Source, Unread};
use super::spelling::Matcher;
use super::stream::Stream;
use crate::Result;
use crate::error::ensure;
use crate::network::{Dataset, Matrix};
use crate::table::{Block, Coding, Column, Encoding, Oddities, Schema, Ties};

/// Streams a table's rows through an [`Encoding`], a block at a time, in constant memory.
///
/// Columns are matched by name, in any order; others are ignored. A table without a header is
/// matched by position, with or without the target columns.
pub struct Encoder<'a> {
    encoding: &'a Encoding,
    source: Source,
    /// One for each feature, and then one for each column that is passed on.
    requests: Vec<Request>,
    /// For each feature that is a category.
    matchers: Vec<Option<(Matcher<'a>, &'a [String])>>,
    oddities: Vec<Oddities>,
    /// The character set, if it is only the model that has named it.
    remembered_charset: Option<&'a str>,
}

fn labels_of(coding: &Coding) -> Option<&[String]> {
    if let Coding::Category { labels, .. } = coding { Some(labels) } else { None }
}

impl<'a> Encoder<'a> {
    /// Opens a file, or standard input for `-`, and finds the encoding's columns in it.
    pub fn open(
        path: impl AsRef<Path>,
        encoding: &'a Encoding,
        options: &ReadOptions,
    ) -> Result<Self> {
        Self::new(Unread::Stream(Stream::open(path.as_ref())?), encoding, options)
    }

    pub(crate) fn new(table: Unread, encoding: &'a Encoding, given: &ReadOptions) -> Result<Self> {
        let features = || encoding.features.iter();
        let known = Known {
            names: features().map(|it| it.column.as_str()).filter(|_| encoding.header).collect(),
            values: features()
                .flat_map(|it| labels_of(&it.coding))
                .flatten()
                .map(String::as_str)
                .collect(),
        };
        let options = ReadOptions {
            gaps: [&encoding.missing_codes[..], &given.gaps].concat(),
            encoding: given.encoding.clone().or(encoding.charset.clone()),
            ..given.clone()
        };
        let mut source = Source::open(table, &options, &known)?;
        match_by_position(&mut source.schema, encoding)?;
        let (schema, mut requests) = (&source.schema, Vec::new());
        let exact: std::collections::HashMap<&String, usize> =
            schema.names.iter().zip(0..).collect();
        for feature in features() {
            let found =
                exact.get(&feature.column).copied().or_else(|| schema.find(&feature.column));
            let column = found.ok_or_else(|| schema.no_column(&feature.column))?;
            let reading = match &feature.coding {
                Coding::Number { .. } => Reading::Number,
                Coding::Date { order, .. } => Reading::Date(*order),
                Coding::Category { .. } => Reading::Category,
            };
            requests.push(Request { column, reading, role: Role::Trained });
        }
        #[cfg(feature = "arrow")]
        for (feature, request) in features().zip(&requests) {
            source.allow_labels(request.column, labels_of(&feature.coding).unwrap_or_default());
        }
        let schema = &source.schema;
        let numbers =
            requests.iter().filter(|it| it.reading == Reading::Number).map(|it| it.column);
        let numbers: Vec<usize> =
            numbers.chain(encoding.targets().filter_map(|it| schema.find(it))).collect();
        source.settle_decimal(&numbers, Some(encoding.decimal))?;
        #[cfg(feature = "table")]
        source.text().into_iter().for_each(|text| text.keeps_empty_rows = true);
        let matcher = |labels| (Matcher::new(labels, encoding.decimal), labels);
        Ok(Self {
            matchers: features().map(|it| labels_of(&it.coding).map(matcher)).collect(),
            oddities: vec![Oddities::default(); requests.len()],
            remembered_charset: encoding
                .charset
                .as_deref()
                .filter(|_| given.encoding.is_none() && source.schema.is_text),
            encoding,
            source,
            requests,
        })
    }

    /// Refuses options that say of a column something else than the model does.
    pub(crate) fn check_roles(&self, options: &TableOptions) -> Result<()> {
        let targets = self.encoding.targets().map(|name| (name, "target".into()));
        let uses: Vec<(&str, String)> = self.encoding.features().chain(targets).collect();
        let schema = &self.source.schema;
        for (option, names, wanted) in options.roles() {
            // The target, and columns that the model does not use, need not be in this file.
            let found =
                |columns: Vec<usize>| columns.iter().map(|&it| schema.names[it].clone()).collect();
            for name in schema.choose_all(names).map_or_else(|_| names.to_vec(), found) {
                let used = uses.iter().find(|(own, _)| own.eq_ignore_ascii_case(&name));
                let role = used.map_or("unused", |(_, role)| role);
                ensure!(
                    role.starts_with(wanted) || (used.is_none() && wanted != "target"),
                    Settings,
                    "the model has the column {name:?} as: {role}\n  `{option}` cannot change that; train a new model"
                );
            }
        }
        Ok(())
    }

    /// Passes these columns on, as they were written, and returns their names.
    pub(crate) fn keep(&mut self, names: &[String]) -> Result<Vec<String>> {
        let columns = self.source.schema.choose_all(names)?;
        let request =
            |&column: &usize| Request { column, reading: Reading::Verbatim, role: Role::Trained };
        self.requests.extend(columns.iter().map(request));
        Ok(columns.iter().map(|&column| self.source.schema.names[column].clone()).collect())
    }

    pub(crate) fn expected_rows(&self) -> Option<usize> {
        self.source.expected_rows()
    }

    /// The inputs of the next block of rows, or `None` at the end of the file. An empty row between
    /// others is a row of missing values.
    pub fn next_block(&mut self) -> Result<Option<Matrix>> {
        Ok(self.next()?.map(|(inputs, _)| inputs))
    }

    /// The same, with the columns that are passed on.
    pub(crate) fn next(&mut self) -> Result<Option<(Matrix, Block)>> {
        let Some(mut block) = self.source.next(&mut self.requests)? else { return Ok(None) };
        let others = block.columns.split_off(self.matchers.len());
        for (column, matcher) in block.columns.iter_mut().zip(&self.matchers) {
            if let (Column::Categories { labels, .. }, Some((matcher, known))) = (column, matcher) {
                for label in labels {
                    if let Some(index) = matcher.find(label, self.source.schema.decimal) {
                        label.clone_from(&known[index]);
                    }
                }
            }
        }
        let inputs = self.encoding.encode(&block.columns, &mut self.oddities);
        Ok(Some((inputs, Block { columns: others, ..block })))
    }

    /// For each column that has held categories which the model has no input for: its name, how
    /// many such cells there were, and the first.
    pub fn unknown_categories(&self) -> impl Iterator<Item = (&str, usize, &str)> {
        let each = self.encoding.features.iter().zip(&self.oddities);
        each.filter_map(|(it, odd)| {
            Some((it.column.as_str(), odd.unknown, odd.example.as_deref()?))
        })
    }

    /// What a user should know of the rows so far: empty ones, and by column, new categories, new
    /// missing values, and values far outside the training range.
    pub fn notes(&mut self) -> Vec<String> {
        let charset = |name| {
            format!("the text is read as {name}, as the training file was; `encoding` changes that")
        };
        let mut notes = Vec::from_iter(self.remembered_charset.map(charset));
        #[cfg(feature = "table")]
        notes.extend(self.source.text().filter(|text| text.empty_rows > 0).map(|text| {
            format!("empty rows are answered like any others, and there were {}", text.empty_rows)
        }));
        notes.extend(self.encoding.describe(&self.oddities));
        notes
    }

    /// Reads the rest of the file with its targets, which are labels among `classes` or, with no
    /// classes, numbers. Returns the rows that have a target, and how many had none.
    pub fn read_labelled(&mut self, classes: &[String]) -> Result<(Dataset, usize)> {
        self.read_with_roles(classes, &TableOptions::default())
            .map(|(data, dropped, _)| (data, dropped))
    }

    /// The same, with the weights and the ties that the options name.
    pub(crate) fn read_with_roles(
        &mut self,
        classes: &[String],
        options: &TableOptions,
    ) -> Result<(Dataset, usize, Ties)> {
        let schema = self.source.schema.clone();
        let mut roles = RowRoles::new(&schema, options)?;
        let targets = self.encoding.targets.iter().map(|target| {
            let column =
                schema.find(&target.column).ok_or_else(|| schema.no_column(&target.column));
            column.map(|column| (column, target.units))
        });
        let mut labelled =
            Labelled::new(targets.collect::<Result<_>>()?, classes, self.encoding.decimal);
        self.requests.splice(self.matchers.len().., labelled.requests().chain(roles.requests()));
        #[cfg(feature = "table")]
        self.source.text().into_iter().for_each(|text| text.keeps_empty_rows = false);
        let mut inputs = Vec::new();
        while let Some((encoded, block)) = self.next()? {
            let (answers, others) = block.columns.split_at(self.encoding.targets.len());
            let kept = labelled.take(answers, &block.places, &schema)?;
            roles.push(others, &kept, &block.places, &schema)?;
            kept.into_iter().for_each(|row| inputs.extend_from_slice(encoded.row(row)));
        }
        let (dropped, targets) = (labelled.dropped, labelled.finish(&schema)?);
        let data = Dataset::new(Matrix::new(inputs, self.encoding.width())?, targets)?;
        let data =
            roles.weights.iter().try_fold(data, |data, weights| data.with_weights(weights))?;
        Ok((data, dropped, roles.ties))
    }
}

/// Gives a table the training file's names, unless both had names of their own.
fn match_by_position(schema: &mut Schema, encoding: &Encoding) -> Result<()> {
    if schema.header && encoding.header {
        return Ok(());
    }
    let inputs =
        encoding.columns.iter().filter(|name| encoding.targets().all(|target| target != *name));
    let layouts = [encoding.columns.clone(), inputs.cloned().collect()];
    let (found, wanted) = (schema.names.len(), encoding.columns.len());
    schema.names = layouts.into_iter().find(|names| names.len() == found).ok_or_else(|| {
        let reason = "without a header in both files, columns are matched by position";
        schema.fault(format!(
            "the table has {found} columns, but the model was trained on {wanted}: {reason}"
        ))
    })?;
    Ok(())
}

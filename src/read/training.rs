//! Reading a whole table to train on.

use std::path::Path;

use super::options::TableOptions;
use super::request::{Known, Reading, Request, Role};
use super::row_roles::RowRoles;
use super::source::{Source, Unread};
use super::spelling;
use super::stream::Stream;
use super::target::{Target, are_class_codes};
use crate::Result;
use crate::error::ensure;
use crate::network::Task;
use crate::table::{Cells, Consumer, Outliers, Table, TargetValues};

impl Table {
    /// Reads a file, or standard input for `-`. Rows with a missing target are dropped and counted.
    pub fn read(path: impl AsRef<Path>, options: &TableOptions) -> Result<Self> {
        Self::gather(Unread::Stream(Stream::open(path.as_ref())?), options)
    }

    pub(crate) fn gather(table: Unread, options: &TableOptions) -> Result<Self> {
        let known = Known {
            names: options.targets.iter().map(String::as_str).collect(),
            ..Known::default()
        };
        let mut source = Source::open(table, &options.read, &known)?;
        let (mut requests, target_columns) = choose_columns(&source, options)?;
        let mut row_roles = RowRoles::new(&source.schema, options)?;
        let roles = row_roles.set_apart();
        requests.retain(|it| {
            it.reading != Reading::Any || roles.iter().all(|role| role.0 != it.column)
        });
        let may_be_numbers =
            requests.iter().filter(|it| matches!(it.reading, Reading::Any | Reading::Number));
        let weights = row_roles.requests().filter(|it| it.reading == Reading::Number);
        let numbers = may_be_numbers.copied().chain(weights).map(|it| it.column);
        let numbers: Vec<usize> = numbers.chain(target_columns.clone()).collect();
        source.settle_decimal(&numbers, None)?;

        let (schema, width) = (source.schema.clone(), requests.len());
        let declared: Vec<bool> = requests.iter().map(|it| it.reading != Reading::Any).collect();
        let inputs = requests.iter().zip(&declared);
        let inputs =
            inputs.map(|(it, &declared)| (it.column, schema.names[it.column].clone(), declared));
        let mut cells = Cells::new(inputs, source.expected_rows().unwrap_or(0));
        let task = options.task.or((target_columns.len() > 1).then_some(Task::Regression));
        let mut targets: Vec<_> =
            target_columns.iter().map(|&column| Target::new(column, task)).collect();
        let (mut places, mut all_rows) = (Vec::new(), 0);
        requests.extend(
            targets.iter().map(|target| target.request(&schema)).chain(row_roles.requests()),
        );
        loop {
            requests.splice(
                width..width + targets.len(),
                targets.iter().map(|target| target.request(&schema)),
            );
            let Some(block) = source.next(&mut requests)? else { break };
            let (inputs, answers) = block.columns.split_at(width);
            let (answers, others) = answers.split_at(targets.len());
            let is_answered = |&row: &usize| answers.iter().all(|column| !column.is_missing(row));
            let kept: Vec<usize> = (0..block.places.len()).filter(is_answered).collect();
            all_rows += block.places.len();
            places.extend(kept.iter().map(|&row| block.places[row]));
            for (target, column) in targets.iter_mut().zip(answers) {
                target.push(column, &kept, &places, &schema)?;
            }
            row_roles.push(others, &kept, &block.places, &schema)?;
            cells.push(inputs, &kept);
            (0..width)
                .filter(|&at| cells.is_left_out(at))
                .for_each(|at| requests[at].reading = Reading::Nothing);
        }
        if places.is_empty() {
            return Err(schema.fault("the table has no rows with a target"));
        }
        cells.leave_out_identifiers(all_rows);

        let numbers = targets.iter_mut().map(|target| target.numbers(&places, &schema));
        let numbers: Option<Vec<Vec<f64>>> =
            numbers.collect::<Result<Vec<_>>>()?.into_iter().collect();
        #[cfg(feature = "table")]
        if let Some(text) = source.text() {
            let guessed = (0..width).filter(|&at| !declared[at]);
            guessed
                .into_iter()
                .try_for_each(|at| check_late_numbers(&cells, at, requests[at].column, &schema))?;
            let (label, place) = (&text.last_label, places[places.len() - 1]);
            if numbers.as_ref().is_some_and(|it| is_total(label, &it[0])) {
                let message =
                    format!("the last row, {label:?}, is the sum of the others\n  remove it");
                return Err(schema.fault_at(place, message));
            }
        }
        if source.guesses_text() {
            cells.merge_labels(|labels, counts| spelling::merge(labels, counts, schema.decimal));
        }
        let targets = match numbers {
            Some(numbers) if task.is_some() || !are_class_codes(&numbers[0]) => {
                TargetValues::Numbers(numbers)
            }
            numbers => targets.swap_remove(0).classes(
                numbers.as_ref().map(|it| &it[0][..]),
                &options.classes,
                &schema,
            )?,
        };
        let order = |request: &Request| match request.reading {
            Reading::Date(order) => Some((request.column, order?)),
            _ => None,
        };
        Ok(Self {
            date_orders: requests.iter().filter_map(order).collect(),
            missing_codes: options.read.gaps.clone(),
            charset: options.read.encoding.clone(),
            rows_without_target: all_rows - places.len(),
            schema,
            cells,
            target_columns,
            targets,
            places,
            weights: row_roles.weights,
            outliers: Some(Outliers::Refuse),
            consumer: Consumer::Plain,
            ties: row_roles.ties,
            roles,
        })
    }
}

/// The requests for the input columns, and the target columns.
fn choose_columns(source: &Source, options: &TableOptions) -> Result<(Vec<Request>, Vec<usize>)> {
    let schema = &source.schema;
    ensure!(
        !options.targets.is_empty(),
        Settings,
        "a table needs a column to predict\n  pass `targets` with one of {:?}",
        &schema.names[..schema.names.len().min(40)]
    );
    let lists = [
        (&options.targets, Reading::Nothing),
        (&options.drop, Reading::Nothing),
        (&options.numeric, Reading::Number),
        (&options.categorical, Reading::Category),
        (&options.dates, Reading::Date(None)),
    ];
    let mut readings = vec![Reading::Any; schema.names.len()];
    for (names, reading) in lists {
        for column in schema.choose_all(names)? {
            let (name, before) =
                (&schema.names[column], std::mem::replace(&mut readings[column], reading));
            ensure!(before == Reading::Any, Settings, "the column {name:?} is given two roles");
        }
    }
    let is_input = |&(column, reading): &(usize, Reading)| match reading {
        Reading::Any => !source.hidden_columns().contains(&column),
        reading => reading != Reading::Nothing,
    };
    let request = |(column, reading)| Request { column, reading, role: Role::NewInput };
    let targets = schema.choose_all(&options.targets)?;
    ensure!(
        targets.len() == 1 || options.task != Some(Task::Classification),
        Settings,
        "classification takes one target column"
    );
    Ok((readings.into_iter().enumerate().filter(is_input).map(request).collect(), targets))
}

/// Refuses a column whose first block was words, and whose later rows have shown it to be numbers.
#[cfg(feature = "table")]
fn check_late_numbers(
    cells: &Cells,
    input: usize,
    column: usize,
    schema: &crate::table::Schema,
) -> Result<()> {
    let labels = cells.labels(input).unwrap_or_default();
    let word = labels.iter().find(|label| super::number::number(label, schema.decimal).is_none());
    let Some(word) = word.filter(|_| super::csv::are_numbers(labels, None, schema.decimal)) else {
        return Ok(());
    };
    let (name, fault) = (&schema.names[column], "but its other values are numbers");
    Err(schema.fault(format!(
        "column {name:?} holds {word:?}, {fault}\n  {}",
        Role::NewInput.remedies(name, word)
    )))
}

/// Whether the last row is labelled as a total, and is one.
#[cfg(feature = "table")]
fn is_total(label: &str, values: &[f64]) -> bool {
    let Some((&total, others)) = values.split_last() else { return false };
    let is_sum = || (total - others.iter().sum::<f64>()).abs() <= 1e-3 * total.abs();
    label.to_lowercase().contains("total") && total != 0.0 && is_sum()
}

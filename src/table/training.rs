//! A table to train on: fitting its encoding, and encoding it.

use std::collections::HashMap;

use crate::platform::parallel::*;

use super::cells::Cells;
use super::encoding::{Coding, DateOrder, Encoding, Feature, TargetColumn, chunk_rows, places};
use super::fit::{Budget, Consumer, Extent, Fitted, fit};
use super::schema::Schema;
use super::target_scale::{Outliers, Units};
use crate::Result;
use crate::network::{Dataset, Matrix, Targets, Task, hold_out};

/// Rows that are encoded at a time.
const ENCODED_ROWS: usize = 1 << 12;

/// What a table's rows should give.
pub(crate) enum TargetValues {
    Classes {
        labels: Vec<String>,
        rows: Vec<u32>,
    },
    /// A column for each target.
    Numbers(Vec<Vec<f64>>),
}

/// What ties rows together, so that a score on some of them is not flattered by training on others.
#[derive(Clone, Debug, Default)]
pub(crate) enum Ties {
    #[default]
    None,
    /// A number for each row's group.
    Groups(Vec<u32>),
    /// Each row's time.
    Times(Vec<f64>),
}

impl Ties {
    pub fn count_groups(&self) -> Option<usize> {
        let Self::Groups(groups) = self else { return None };
        Some(std::collections::BTreeSet::from_iter(groups).len())
    }
}

/// A table that has been read for training.
pub struct Table {
    pub(crate) schema: Schema,
    pub(crate) cells: Cells,
    /// The target columns, their values, and the line or number of each row that has them.
    pub(crate) target_columns: Vec<usize>,
    pub(crate) targets: TargetValues,
    pub(crate) places: Vec<u64>,
    pub(crate) rows_without_target: usize,
    /// What a model must remember of how the file was written, to read the next one.
    pub(crate) date_orders: HashMap<usize, DateOrder>,
    pub(crate) missing_codes: Vec<String>,
    pub(crate) charset: Option<String>,

    pub(crate) weights: Option<Vec<f32>>,
    /// How numeric targets are standardised, if they are.
    pub(crate) outliers: Option<Outliers>,
    pub(crate) consumer: Consumer,
    /// What decides each row's fold.
    pub(crate) ties: Ties,
    /// The columns that say that, or a row's weight, and what each is.
    pub(crate) roles: Vec<(usize, &'static str)>,
}

/// A table as a network takes it.
#[derive(Clone, Debug)]
pub struct EncodedTable {
    /// What was fitted on the training rows.
    pub encoding: Encoding,
    /// The label of each class, or none for numbers.
    pub classes: Vec<String>,
    /// The rows to train on.
    pub train: Dataset,
    /// The rows set aside, if any were.
    pub validation: Option<Dataset>,
    /// Each column of the file, with what became of it.
    pub decisions: Vec<(String, String)>,
}

impl Table {
    /// The rows that have a target.
    pub fn rows(&self) -> usize {
        self.places.len()
    }

    /// The rows that were dropped because they have none.
    pub fn rows_without_target(&self) -> usize {
        self.rows_without_target
    }

    /// Whether the targets are taken as classes or as numbers.
    pub fn task(&self) -> Task {
        if self.class_count() > 0 { Task::Classification } else { Task::Regression }
    }

    /// How many classes the target has, or 0 for numbers.
    pub fn class_count(&self) -> usize {
        match &self.targets {
            TargetValues::Classes { labels, .. } => labels.len(),
            TargetValues::Numbers(_) => 0,
        }
    }

    /// Gives a weight to each of [`Self::rows`], as [`Dataset::with_weights`] does.
    pub fn set_weights(&mut self, weights: Vec<f32>) {
        self.weights = Some(weights);
    }

    /// Leaves numeric targets as they are, for a cross-entropy, whose targets are probabilities.
    pub fn keep_target_units(&mut self) {
        self.outliers = None;
    }

    /// Sets aside a stratified share `validation` of the rows, which may be 0, fits the encoding on
    /// the others, and encodes both.
    pub fn encode(mut self, validation: f64, seed: u64) -> Result<EncodedTable> {
        let rows = self.rows();
        let (classes, mut targets) = match &mut self.targets {
            TargetValues::Classes { labels, rows } => (labels.clone(), std::mem::take(rows).into()),
            TargetValues::Numbers(columns) => {
                (Vec::new(), Matrix::zeros(rows, columns.len()).into())
            }
        };
        let (train, aside) = hold_out(&targets, validation, seed)?;
        let target_columns = self.scale_targets(&train, &mut targets)?;
        let unused = |name: &String| (name.clone(), String::from("left out, as asked"));
        let mut decisions: Vec<_> = self.schema.names.iter().map(unused).collect();
        for &column in &self.target_columns {
            decisions[column].1 = match classes.len() {
                0 => "target: regression".into(),
                count => format!("target: classification, {count} classes{}", doubt(&classes)),
            };
        }

        for &(column, role) in &self.roles {
            decisions[column].1 = role.into();
        }

        let mut used = Vec::new();
        for (slot, mut fitted) in self.fit_columns(&train).into_iter().enumerate() {
            let index = self.cells.inputs[slot].index;
            if let Ok(Fitted { coding: Coding::Date { order, .. }, .. }) = &mut fitted {
                *order = self.date_orders.get(&index).copied();
            }
            decisions[index].1 = match fitted.as_ref().map(|fitted| &fitted.coding) {
                Ok(coding @ Coding::Category { labels, .. }) => {
                    let dropped = fitted.as_ref().map_or(0, |it| it.dropped);
                    let rest = format!(", the commonest of {}", labels.len() + dropped);
                    coding.to_string() + if dropped > 0 { &rest } else { "" } + &doubt(labels)
                }
                Ok(coding) => coding.to_string(),
                Err(reason) => format!("left out: {reason}"),
            };
            used.extend(fitted.ok().map(|fitted| (slot, fitted)));
        }
        if used.is_empty() {
            let shown = &decisions[..decisions.len().min(40)];
            let advice = "pass `numeric` or `categorical` to use one that was left out";
            return Err(self
                .schema
                .fault(format!("no column can serve as an input: {shown:?}\n  {advice}")));
        }
        let inputs = self.encode_cells(&used, rows)?;
        let feature = |(slot, fitted): (usize, Fitted)| Feature {
            column: self.schema.names[self.cells.inputs[slot].index].clone(),
            coding: fitted.coding,
        };
        let features = used.into_iter().map(feature).collect();
        let Schema { names, header, decimal, .. } = self.schema;
        let mut all = Dataset::new(inputs, targets)?;
        if let Some(weights) = &self.weights {
            all = all.with_weights(weights)?;
        }
        Ok(EncodedTable {
            encoding: Encoding {
                columns: names,
                header,
                decimal,
                features,
                targets: target_columns,
                missing_codes: self.missing_codes,
                charset: self.charset,
            },
            classes,
            train: all.select(train)?,
            validation: (!aside.is_empty()).then(|| all.select(aside)).transpose()?,
            decisions,
        })
    }

    /// Fills in numeric targets, in the units that the training rows suggest.
    fn scale_targets(&self, train: &[usize], targets: &mut Targets) -> Result<Vec<TargetColumn>> {
        let mut columns = Vec::new();
        for (at, &column) in self.target_columns.iter().enumerate() {
            let (name, mut units) = (&self.schema.names[column], Units::SAME);
            if let (TargetValues::Numbers(all), Targets::Values(scaled)) =
                (&self.targets, &mut *targets)
            {
                if let Some(outliers) = self.outliers {
                    units = Units::fit(&all[at], train, outliers).map_err(|(row, fault)| {
                        let code =
                            format!("pass `gaps` {} if it means a missing value", all[at][row]);
                        let remedy =
                            format!("correct the cell, {code}, or name a `loss` if it is real");
                        let message = format!("the target {name:?} {fault}\n  {remedy}");
                        self.schema.fault_at(self.places[row], message)
                    })?;
                }
                let own = scaled.values_mut()[at..].iter_mut().step_by(all.len());
                own.zip(&all[at]).for_each(|(scaled, &value)| *scaled = units.scale(value) as f32);
            }
            columns.push(TargetColumn { column: name.clone(), units });
        }
        Ok(columns)
    }

    fn fit_columns(&self, train: &[usize]) -> Vec<std::result::Result<Fitted, &'static str>> {
        let Cells { inputs, values } = &self.cells;
        let (width, empty) = (inputs.len(), || vec![Extent::EMPTY; inputs.len()]);
        let widen = |mut extents: Vec<Extent>, &row: &usize| {
            let cells = extents.iter_mut().zip(&values[row * width..]);
            cells.for_each(|(extent, &cell)| *extent = extent.join(Extent::of(cell)));
            extents
        };
        let join =
            |a: Vec<Extent>, b: Vec<Extent>| a.into_iter().zip(b).map(|(a, b)| a.join(b)).collect();
        let parts = train.par_chunks(8192).map(|rows| rows.iter().fold(empty(), widen));
        let extents = parts.collect::<Vec<_>>().into_iter().fold(empty(), join);
        let budget = Budget::new(train.len(), width, self.consumer);
        let each = inputs.par_iter().enumerate();
        each.map(|(slot, input)| {
            fit(
                &input.kind,
                train.len(),
                |at| values[train[at] * width + slot],
                extents[slot],
                budget,
            )
        })
        .collect()
    }

    /// Writes the inputs over the cells, so that the two never both take their whole size. Where rows
    /// grow it works from the last one back, so as to overwrite only cells that it is done with.
    fn encode_cells(&mut self, used: &[(usize, Fitted)], rows: usize) -> Result<Matrix> {
        let (slots, mut values) = (self.cells.inputs.len(), std::mem::take(&mut self.cells.values));
        let places = places(used.iter().map(|(_, fitted)| &fitted.coding));
        let width = places.last().map_or(0, |last| last.plain.end);
        values.reserve_exact(rows * width.saturating_sub(slots));
        // In parallel, since the time goes to the first touch of each page.
        values.par_extend((0..rows * width.saturating_sub(slots)).into_par_iter().map(|_| 0.0));
        let mut starts: Vec<usize> = (0..rows).step_by(ENCODED_ROWS).collect();
        if width > slots {
            starts.reverse();
        }
        let encode_rows = |(inputs, cells): (&mut [f32], &[f32])| {
            let mut column = vec![0.0; cells.len() / slots];
            for ((slot, Fitted { coding, indices, .. }), place) in used.iter().zip(&places) {
                let each = column.iter_mut().zip(cells.chunks_exact(slots));
                each.for_each(|(cell, row)| *cell = row[*slot]);
                if !indices.is_empty() {
                    let codes = column.iter_mut().filter(|cell| **cell >= 0.0);
                    codes.for_each(|cell| *cell = indices[*cell as usize]);
                }
                coding.encode(&column, inputs, width, place);
            }
        };
        let (mut cells, chunk) = (Vec::new(), chunk_rows(width));
        for start in starts {
            let end = rows.min(start + ENCODED_ROWS);
            values[start * slots..end * slots].clone_into(&mut cells);
            let inputs = values[start * width..end * width].par_chunks_mut(chunk * width);
            inputs.zip(cells.par_chunks(chunk * slots)).for_each(encode_rows);
        }
        values.truncate(rows * width);
        values.shrink_to_fit();
        Matrix::new(values, width)
    }
}

/// Points out two labels that have stayed apart, though they differ only in case or a full stop.
fn doubt(labels: &[String]) -> String {
    let mut seen = HashMap::new();
    let pair = labels.iter().find_map(|label| {
        Some((seen.insert(label.trim_end_matches('.').to_lowercase(), label)?, label))
    });
    pair.map_or(String::new(), |(a, b)| format!("; {a:?} and {b:?} count as different"))
}

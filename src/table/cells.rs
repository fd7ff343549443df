//! A training table's input columns, gathered a block at a time at one f32 a cell, and which of
//! them are of no use.

use std::collections::HashMap;

use crate::platform::parallel::*;

use super::frame::Column;

/// The most distinct labels in a column.
const MOST_LABELS: usize = 250_000;
/// Rows that one thread fills at a time.
const CHUNK_ROWS: usize = 128;

/// Distinct labels, numbered in the order met.
#[derive(Clone, Default)]
pub(crate) struct Dictionary {
    pub labels: Vec<String>,
    codes: HashMap<String, u32>,
}

impl Dictionary {
    /// A label's code, which is a new one if the label is new and there is room.
    pub fn learn(&mut self, label: &str) -> Option<u32> {
        let (known, next) = (self.codes.get(label).copied(), self.labels.len());
        known.or_else(|| {
            (next < MOST_LABELS).then(|| {
                self.labels.push(label.into());
                self.codes.insert(label.into(), next as u32);
                next as u32
            })
        })
    }
}

/// What a column is, and so what its cells mean.
pub(super) enum Kind {
    /// Nothing but missing values so far.
    Blank,
    /// `origin` is taken off each value before it is rounded to f32.
    Number {
        origin: f64,
    },
    Date {
        origin: f64,
    },
    /// Cells hold codes.
    Category(Dictionary),
    LeftOut(&'static str),
}

/// An input column.
pub(super) struct Input {
    /// Its place among all the table's columns.
    pub index: usize,
    name: String,
    /// Whether the user has said what it is, so that it is never left out as an identifier.
    declared: bool,
    pub kind: Kind,
}

pub(crate) struct Cells {
    pub(super) inputs: Vec<Input>,
    /// A value for each input, row by row.
    pub(super) values: Vec<f32>,
}

impl Cells {
    /// For each input column: its index, its name, and whether its kind was declared.
    pub fn new(columns: impl Iterator<Item = (usize, String, bool)>, expected_rows: usize) -> Self {
        let input = |(index, name, declared)| Input { index, name, declared, kind: Kind::Blank };
        let inputs: Vec<Input> = columns.map(input).collect();
        // Pages that are never written cost nothing, but a file may lie about its length.
        let values = Vec::with_capacity(expected_rows.saturating_mul(inputs.len()).min(1 << 26));
        Self { inputs, values }
    }

    /// Whether an input has been left out, so that its later rows need not be read.
    pub fn is_left_out(&self, input: usize) -> bool {
        matches!(self.inputs[input].kind, Kind::LeftOut(_))
    }

    /// Appends the rows `kept` of a block, which has a column for each input.
    pub fn push(&mut self, columns: &[Column], kept: &[usize]) {
        let (width, start) = (self.inputs.len(), self.values.len());
        let each = self.inputs.par_iter_mut().zip(columns);
        // For a category, the cell that each of the block's codes becomes.
        let recoded: Vec<Vec<f32>> = each
            .map(|(input, column)| {
                if matches!(input.kind, Kind::Blank) && !column.is_blank() {
                    input.kind = input.decide(column, width == 1);
                }
                let (Kind::Category(dictionary), Column::Categories { labels, .. }) =
                    (&mut input.kind, column)
                else {
                    return Vec::new();
                };
                let codes = labels.iter().map(|label| Some(dictionary.learn(label)? as f32));
                codes.collect::<Option<_>>().unwrap_or_else(|| {
                    input.kind = Kind::LeftOut("more than 250,000 different values");
                    Vec::new()
                })
            })
            .collect();
        self.values.resize(start + kept.len() * width, f32::NAN);
        let chunks = self.values[start..].par_chunks_mut(CHUNK_ROWS * width.max(1));
        chunks.zip(kept.par_chunks(CHUNK_ROWS)).for_each(|(cells, rows)| {
            for (at, (input, column)) in self.inputs.iter().zip(columns).enumerate() {
                let cells = cells.chunks_exact_mut(width).map(|row| &mut row[at]).zip(rows);
                match (&input.kind, column) {
                    (Kind::Number { origin }, Column::Numbers(values))
                    | (Kind::Date { origin }, Column::Dates(values)) => {
                        cells.for_each(|(cell, &row)| *cell = (values[row] - origin) as f32);
                    }
                    (Kind::Category(_), Column::Categories { codes, .. }) => {
                        cells.for_each(|(cell, &row)| {
                            *cell = codes[row].map_or(f32::NAN, |code| recoded[at][code as usize]);
                        })
                    }
                    _ => {}
                }
            }
        });
    }

    /// An input's labels, if it is a category.
    #[cfg(feature = "table")]
    pub fn labels(&self, input: usize) -> Option<&[String]> {
        match &self.inputs[input].kind {
            Kind::Category(dictionary) => Some(&dictionary.labels),
            _ => None,
        }
    }

    /// Makes one category of several. From a column's labels and how often each occurs, `merge`
    /// gives the code that each should become.
    pub fn merge_labels(&mut self, merge: impl Fn(&[String], &[usize]) -> Vec<u32>) {
        let width = self.inputs.len();
        for (at, input) in self.inputs.iter().enumerate() {
            let Kind::Category(Dictionary { labels, .. }) = &input.kind else { continue };
            let mut counts = vec![0; labels.len()];
            let cells = self.values.iter().skip(at).step_by(width);
            cells.filter(|&&cell| cell >= 0.0).for_each(|&cell| counts[cell as usize] += 1);
            let codes = merge(labels, &counts);
            if codes.iter().zip(0..).any(|(&new, old)| new != old) {
                let cells = self.values.iter_mut().skip(at).step_by(width);
                cells
                    .filter(|cell| **cell >= 0.0)
                    .for_each(|cell| *cell = codes[*cell as usize] as f32);
            }
        }
    }

    /// Leaves out what no one block can show to be an identifier: text that is mostly different in
    /// each row, and numbers that only count the table's `rows` rows.
    pub fn leave_out_identifiers(&mut self, rows: usize) {
        let width = self.inputs.len();
        for (at, input) in self.inputs.iter_mut().enumerate().filter(|(_, it)| !it.declared) {
            let Kind::Category(Dictionary { labels, .. }) = &input.kind else { continue };
            let filled =
                || self.values.iter().skip(at).step_by(width).filter(|it| !it.is_nan()).count();
            if labels.len() > 20 && 2 * labels.len() > filled() {
                input.kind = too_varied(labels);
            }
        }
        for (at, input) in self.inputs.iter_mut().enumerate().filter(|_| width > 1) {
            if matches!(input.kind, Kind::Number { origin: 0.0 })
                && !input.declared
                && !names_a_time(&input.name)
                && counts_rows(self.values.iter().copied().skip(at).step_by(width), rows)
            {
                input.kind = Kind::LeftOut("an identifier");
            }
        }
    }
}

impl Input {
    /// Decides from the first block that has values. `alone` says that there is no other input.
    fn decide(&self, column: &Column, alone: bool) -> Kind {
        match column {
            Column::Numbers(values) => {
                let all_differ = || {
                    let mut sorted = values.clone();
                    sorted.sort_unstable_by(f64::total_cmp);
                    sorted.is_sorted_by(|a, b| a < b) && sorted.iter().all(|it| it.fract() == 0.0)
                };
                if !self.declared && !alone && names_an_identifier(&self.name) && all_differ() {
                    return Kind::LeftOut("an identifier");
                }
                let low = values.iter().copied().fold(f64::MAX, f64::min);
                let high = values.iter().copied().fold(f64::MIN, f64::max);
                Kind::Number {
                    origin: if high > low && high - low < low.abs() / 4096.0 { low } else { 0.0 },
                }
            }
            Column::Dates(days) => Kind::Date {
                origin: days.iter().find(|day| !day.is_nan()).map_or(0.0, |day| day.floor()),
            },
            Column::Categories { labels, codes } => {
                let (distinct, rows) = (labels.len(), codes.iter().flatten().count());
                // A block of a category at the limit already has about one repeat in sixty.
                let varied =
                    distinct == rows.max(5) || (distinct > 20 && 200 * distinct > 199 * rows);
                match varied && !self.declared {
                    true => too_varied(labels),
                    false => Kind::Category(Dictionary::default()),
                }
            }
        }
    }
}

fn too_varied(labels: &[String]) -> Kind {
    let spaces = labels.iter().map(|label| label.matches(' ').count()).sum::<usize>();
    Kind::LeftOut(if spaces > labels.len() { "free text" } else { "an identifier" })
}

fn last_word(name: &str) -> String {
    name.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default().to_lowercase()
}

fn names_an_identifier(name: &str) -> bool {
    ["id", "index", "key"].contains(&&*last_word(name))
        || name.ends_with("Id")
        || name.ends_with("ID")
}

fn names_a_time(name: &str) -> bool {
    let units = ["t", "time", "step", "age", "hour", "day", "week", "month", "year"];
    units.contains(&last_word(name).trim_end_matches('s'))
}

/// Whether these are different whole numbers that start near 0, and reach little further than `rows`.
fn counts_rows(mut values: impl Iterator<Item = f32>, rows: usize) -> bool {
    let mut seen = vec![false; rows + rows / 2];
    let mut is_new = |value: f32| {
        value >= 0.0
            && value.fract() == 0.0
            && seen.get_mut(value as usize).is_some_and(|seen| !std::mem::replace(seen, true))
    };
    rows >= 20 && values.all(&mut is_new) && seen[..3].contains(&true)
}

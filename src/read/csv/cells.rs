//! Reading a block's text as typed columns.

use crate::platform::parallel::*;

use super::date::{date, is_date, order_shown};
use super::infer::infer;
use super::row::Row;
use crate::read::missing::{Missing, is_missing};
use crate::read::number::{is_number, number, short_decimal, unit};
use crate::read::request::{Reading, Request, Role};
use crate::table::{Column, DateOrder, Schema};
use crate::{Error, Result};

/// The cells that one thread reads at a time. It goes row by row, as the text lies in memory.
const CHUNK_CELLS: usize = 8192;

pub(super) struct Cells<'a> {
    pub rows: &'a [Row],
    pub schema: &'a Schema,
    pub missing: &'a Missing,
    /// The order of day and month, if the user has given it.
    pub date_order: Option<DateOrder>,
    /// Whether these are the file's first rows.
    pub first: bool,
}

impl Cells<'_> {
    /// A column for each request. The error is that of the first cell at fault.
    pub fn read(&self, requests: &mut [Request]) -> Result<Vec<Column>> {
        requests.par_iter_mut().for_each(|request| self.settle(request));
        let is_parsed =
            |request: &&Request| matches!(request.reading, Reading::Number | Reading::Date(_));
        let parsed: Vec<Request> = requests.iter().filter(is_parsed).copied().collect();
        let chunk_rows = (CHUNK_CELLS / parsed.len().max(1)).max(8);
        let chunks: Vec<_> =
            self.rows.par_chunks(chunk_rows).map(|rows| self.parse(rows, &parsed)).collect();
        let chunks = chunks.into_iter().collect::<Result<Vec<_>>>()?;
        let mut values = (0..parsed.len()).map(|at| {
            let parts: Vec<&[f64]> = chunks
                .iter()
                .map(|it| &it[at * it.len() / parsed.len()..][..it.len() / parsed.len()])
                .collect();
            parts.concat()
        });
        let mut parsed_column = |request: &Request| match request.reading {
            Reading::Number => values.next().map(Column::Numbers),
            Reading::Date(_) => values.next().map(Column::Dates),
            _ => None,
        };
        let columns: Vec<Option<Column>> = requests.iter().map(&mut parsed_column).collect();
        let each = columns.into_par_iter().zip(&*requests);
        Ok(each.map(|(column, request)| column.unwrap_or_else(|| self.unparsed(request))).collect())
    }

    pub fn is_missing(&self, text: &str) -> bool {
        is_missing(text) || self.missing.has_text(text, self.schema.decimal)
    }

    fn texts(&self, column: usize) -> impl Iterator<Item = Option<&str>> {
        self.rows
            .iter()
            .map(move |row| Some(row.cell(column)).filter(|text| !self.is_missing(text)))
    }

    /// Settles what the block shows of a column: its type, and the order of its day and month.
    fn settle(&self, request: &mut Request) {
        let (column, is_new) = (request.column, request.reading == Reading::Any);
        if is_new {
            // A column in which a few hundred evenly spaced cells are all plain numbers is one of numbers.
            let is_plain =
                |row: &Row| short_decimal(row.bytes(column), self.schema.decimal).is_some();
            let mut sample = self.rows.iter().step_by(self.rows.len() / 256 + 1);
            if self.rows.len() > 1000 && self.missing.numbers.is_empty() && sample.all(is_plain) {
                request.reading = Reading::Number;
            } else if let cells @ [_, ..] = &Vec::from_iter(self.texts(column).flatten())[..] {
                request.reading = infer(cells, self.schema.decimal);
            }
        }
        // What this file's own dates show counts for more than how the training file was written.
        if let Reading::Date(order) = &mut request.reading
            && (self.first || is_new || (order.is_none() && self.date_order.is_some()))
        {
            *order =
                self.date_order.or_else(|| order_shown(self.texts(column).flatten())).or(*order);
        }
    }

    /// The numbers or dates of some rows, one column after another.
    fn parse(&self, rows: &[Row], requests: &[Request]) -> Result<Vec<f64>> {
        let mut values = vec![0.0; rows.len() * requests.len()];
        let (decimal, has_codes) = (self.schema.decimal, !self.missing.numbers.is_empty());
        for (at, row) in rows.iter().enumerate() {
            for (column, request) in values.chunks_exact_mut(rows.len()).zip(requests) {
                column[at] = match short_decimal(row.bytes(request.column), decimal) {
                    Some(plain) if request.reading == Reading::Number && !has_codes => plain,
                    _ => self
                        .value(row.cell(request.column), request.reading)
                        .ok_or_else(|| self.fault(row, request))?,
                };
            }
        }
        Ok(values)
    }

    /// A column that holds neither numbers nor dates.
    fn unparsed(&self, request: &Request) -> Column {
        let mut column = match request.reading {
            Reading::Category => Column::categories(self.texts(request.column)),
            Reading::Verbatim => {
                return Column::categories(self.rows.iter().map(|row| row.cell(request.column)));
            }
            _ => Column::Numbers(vec![f64::NAN; self.rows.len()]),
        };
        if let Column::Categories { labels, .. } = &mut column {
            labels
                .iter_mut()
                .filter(|it| !it.is_ascii())
                .for_each(|it| *it = crate::platform::nfc(it));
        }
        column
    }

    /// A number or a date, NaN if it is missing, or `None` if the text is neither.
    #[inline(never)]
    fn value(&self, text: &str, reading: Reading) -> Option<f64> {
        match reading {
            Reading::Date(_) if self.is_missing(text) => Some(f64::NAN),
            Reading::Date(Some(order)) => date(text, order),
            Reading::Date(None) => {
                let days = date(text, DateOrder::DayFirst);
                days.filter(|_| days == date(text, DateOrder::MonthFirst))
            }
            _ => match number(text, self.schema.decimal) {
                Some(value) if !self.missing.numbers.contains(&value) => Some(value),
                _ => self.is_missing(text).then_some(f64::NAN),
            },
        }
    }

    #[cold]
    fn fault(&self, row: &Row, &Request { column, reading, role }: &Request) -> Error {
        let (text, name) = (row.cell(column), &self.schema.names[column]);
        let either = |option: &str, [a, b]: [&str; 2]| {
            format!("correct the cell, or pass `{option}` {a} or `{option}` {b}")
        };
        let (fault, advice) = match reading {
            Reading::Date(None) if is_date(text) => (
                "which leaves it unclear whether day or month comes first",
                either("date_order", ["day-first", "month-first"]),
            ),
            Reading::Date(_) if is_date(text) => (
                "but its other dates have day and month the other way round",
                "correct the cell".into(),
            ),
            Reading::Date(_) => ("but its other values are dates", role.remedies(name, text)),
            _ if is_number(text) => (
                "but the table's other numbers have another decimal mark",
                either("decimal", ["point", "comma"])
                    + if role == Role::NewInput {
                        ", or give the column to `categorical`"
                    } else {
                        ""
                    },
            ),
            _ if unit(text).is_some() => {
                ("which is a number with text after it", role.remedies(name, text))
            }
            _ => ("but its other values are numbers", role.remedies(name, text)),
        };
        self.schema
            .fault_at(row.line, format!("column {name:?} holds {text:?}, {fault}\n  {advice}"))
    }
}

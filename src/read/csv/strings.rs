//! A data frame's column of strings, read as the same cells of a CSV file would be.

use super::cells::Cells;
use super::infer::infer;
use super::row::Row;
use crate::Result;
use crate::read::missing::Missing;
use crate::read::request::{Reading, Request};
use crate::table::{Column, DateOrder, Schema};

/// How the strings of one block are read.
pub(in crate::read) struct Strings<'a> {
    pub schema: &'a Schema,
    pub missing: &'a Missing,
    pub date_order: Option<DateOrder>,
    pub rows_before: usize,
}

impl Strings<'_> {
    /// Each different string is read once. A guess at their type takes the place of [`Reading::Any`].
    pub fn read(&self, column: Column, request: &mut Request) -> Result<Column> {
        let Column::Categories { labels, codes } = column else { return Ok(column) };
        let row = |label| Row { record: [label].into_iter().collect(), ..Row::default() };
        let mut rows: Vec<Row> = labels.iter().map(row).collect();
        for (at, code) in codes.iter().enumerate().rev() {
            code.iter().for_each(|&it| rows[it as usize].line = (self.rows_before + at + 1) as u64);
        }
        let name = self.schema.names[request.column].clone();
        let cells = Cells {
            rows: &rows,
            schema: &Schema::typed(self.schema.source.clone(), vec![name]),
            missing: self.missing,
            date_order: self.date_order,
            first: self.rows_before == 0 || request.reading == Reading::Any,
        };
        let mut own = [Request { column: 0, ..*request }];
        if request.reading == Reading::Any {
            let texts = codes.iter().flatten().map(|&code| rows[code as usize].cell(0));
            if let texts @ [_, ..] = &Vec::from_iter(texts.filter(|it| !cells.is_missing(it)))[..] {
                own[0].reading = infer(texts, cells.schema.decimal);
            }
        }
        let different = cells.read(&mut own)?.swap_remove(0);
        request.reading = own[0].reading;
        let spread = |values: Vec<f64>| {
            codes.iter().map(|code| code.map_or(f64::NAN, |it| values[it as usize])).collect()
        };
        Ok(match different {
            Column::Numbers(values) => Column::Numbers(spread(values)),
            Column::Dates(days) => Column::Dates(spread(days)),
            Column::Categories { labels, codes: own } => Column::Categories {
                labels,
                codes: codes.iter().map(|code| own[(*code)? as usize]).collect(),
            },
        })
    }
}

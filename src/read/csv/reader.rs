//! A text file as a table: finding its columns, and handing out blocks of them.

use std::collections::HashSet;

use super::cells::Cells;
use super::dialect;
use super::row::Row;
use super::rows::Rows;
use crate::Result;
use crate::network::Architecture;
use crate::read::missing::Missing;
use crate::read::options::ReadOptions;
use crate::read::request::{Known, Request};
use crate::read::stream::Stream;
use crate::table::{Block, Decimal, Schema};

pub(in crate::read) struct Csv {
    rows: Rows,
    options: ReadOptions,
    /// The next block, which is read while the one before it is parsed; and room for the one after.
    ahead: Result<Vec<Row>>,
    spare: Vec<Row>,
    started: bool,
    /// The fewest cells that a row must have: a header may end in empty ones.
    needed: usize,
    /// About how many rows the file has, if its size is known.
    pub expected_rows: Option<usize>,
    /// Whether an empty row between others is a row of missing values, and how many there have been.
    pub keeps_empty_rows: bool,
    pub empty_rows: usize,
    /// The first text in the last row so far.
    pub last_label: String,
}

impl Csv {
    /// Finds the columns. [`Self::settle_decimal`] comes next.
    pub fn open(
        stream: Stream,
        options: &ReadOptions,
        known: &Known<'_>,
    ) -> Result<(Self, Schema)> {
        let mut schema = Schema { is_text: true, ..Schema::typed(stream.path.clone(), Vec::new()) };
        let (size, mut rows, mut block) = (stream.size, Rows::open(stream, options)?, Vec::new());
        rows.read(&mut block, &schema)?;
        let expected_rows = size.map(|size| {
            (block.len() as f64 * (size as f64 / rows.position() as f64).max(1.0)) as usize
        });
        block.retain(|row| row.line > options.skip_lines.unwrap_or(0));
        let (widest, most) =
            (block.iter().map(|row| row.record.len()).max(), Architecture::MAX_WIDTH);
        match widest {
            None => return Err(schema.fault("the table is empty")),
            Some(count) if count > most => {
                return Err(
                    schema.fault(format!("the table has {count} columns; the limit is {most}"))
                );
            }
            Some(_) => {}
        }
        let start = dialect::start(&block, options.header, known);
        block.drain(..start.skip.min(block.len() - 1));
        schema.header = start.header;
        let needed = name_columns(&block[0], &mut schema);
        match start.header {
            true => drop(block.remove(0)),
            false if start.skip > 0 || options.skip_lines.is_some() => {
                (block[0].empty_before, block[0].blank_before) = (0, 0);
            }
            false => {}
        }
        if block.is_empty() {
            rows.read(&mut block, &schema)?;
        }
        let reader = Self {
            rows,
            options: options.clone(),
            ahead: Ok(block),
            spare: Vec::new(),
            started: false,
            needed,
            expected_rows,
            keeps_empty_rows: false,
            empty_rows: 0,
            last_label: String::new(),
        };
        Ok((reader, schema))
    }

    /// Takes the decimal mark from the columns that may be read as numbers. `usual` is the one to
    /// assume where they do not show it.
    pub fn settle_decimal(
        &self,
        schema: &mut Schema,
        columns: &[usize],
        usual: Option<Decimal>,
    ) -> Result<()> {
        let (shown, doubtful) =
            dialect::decimal(self.ahead.as_deref().unwrap_or_default(), columns);
        schema.decimal = match (self.options.decimal.or(shown).or(usual), doubtful) {
            (Some(decimal), _) => decimal,
            (None, Some((line, text))) if text.contains(',') || self.rows.delimiter == b';' => {
                let remedy = "pass `decimal` point or `decimal` comma";
                return Err(schema.fault_at(
                    line,
                    format!("{text:?} may be a fraction or thousands\n  {remedy}"),
                ));
            }
            (None, _) => Decimal::Point,
        };
        Ok(())
    }

    pub fn next(
        &mut self,
        requests: &mut [Request],
        schema: &Schema,
        missing: &Missing,
    ) -> Result<Option<Block>> {
        let mut rows = std::mem::replace(&mut self.ahead, Ok(Vec::new()))?;
        let Some(last) = rows.last() else { return Ok(None) };
        self.last_label = last.cells().find(|text| !text.is_empty()).unwrap_or_default().into();
        self.check_widths(&rows, schema)?;
        if self.keeps_empty_rows {
            self.restore_empty_rows(&mut rows, schema.names.len());
        }
        let (date_order, first) =
            (self.options.date_order, !std::mem::replace(&mut self.started, true));
        let cells = Cells { rows: &rows, schema, missing, date_order, first };
        let mut next = std::mem::take(&mut self.spare);
        let (read, columns) = crate::platform::parallel::join(
            || self.rows.read(&mut next, schema),
            || cells.read(requests),
        );
        let block = Block { columns: columns?, places: rows.iter().map(|row| row.line).collect() };
        (self.ahead, self.spare) = (read.map(|()| next), rows);
        Ok(Some(block))
    }

    fn check_widths(&self, rows: &[Row], schema: &Schema) -> Result<()> {
        let width = schema.names.len();
        let ragged = |row: &&Row| {
            row.record.len() < self.needed
                || (row.record.len() > width
                    && row.cells().skip(width).any(|cell| !cell.is_empty()))
        };
        let Some(row) = rows.iter().find(ragged) else { return Ok(()) };
        let quote = match row.record.as_slice().matches('\n').count() as u64 {
            0 => String::new(),
            breaks => format!(", which a quote holds together from line {},", row.line - breaks),
        };
        let (cells, advice) =
            (row.record.len(), "if the table is misread, pass `delimiter` or `skip_lines`");
        let fault = format!("the row{quote} has {cells} cells, but the table has {width} columns");
        Err(schema.fault_at(row.line, format!("{fault}\n  correct the row; {advice}")))
    }

    /// Puts back the empty rows, so that the nth answer belongs to the nth row. A blank line is a
    /// row only where it could not be anything else: in a table of one column.
    fn restore_empty_rows(&mut self, rows: &mut Vec<Row>, width: usize) {
        let before = |row: &Row| row.empty_before + if width == 1 { row.blank_before } else { 0 };
        let count: usize = rows.iter().map(before).sum();
        if count > 0 {
            self.empty_rows += count;
            let restored = |row: Row| {
                let lines = row.line.saturating_sub(before(&row) as u64)..row.line;
                lines.map(|line| Row { line, ..Row::default() }).chain([row])
            };
            *rows = std::mem::take(rows).into_iter().flat_map(restored).collect();
        }
    }
}

/// Returns how many cells the row has before any empty ones at its end.
fn name_columns(first: &Row, schema: &mut Schema) -> usize {
    let (mut taken, mut needed) = (HashSet::new(), 0);
    for (at, text) in first.cells().enumerate() {
        let mut name = match schema.header && !text.is_empty() {
            true => crate::platform::nfc(text),
            false => (at + 1).to_string(),
        };
        while !taken.insert(name.clone()) {
            name = format!("{name} ({})", at + 1);
        }
        schema.names.push(name);
        needed = if text.is_empty() { needed } else { at + 1 };
    }
    needed
}

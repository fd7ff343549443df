//! Any table, as blocks of typed columns.

use super::missing::Missing;
use super::options::ReadOptions;
use super::request::{BLOCK_ROWS, Known, Reading, Request};
use super::stream::{Format, Stream};
use super::typed::conform;
use crate::table::{Block, Column, Decimal, Frame, LARGEST, Schema};
use crate::{Error, Result};

/// A table that has not been looked at yet.
pub(crate) enum Unread {
    Stream(Stream),
    Frame(Frame),
    #[cfg(feature = "arrow")]
    Arrow(Vec<arrow_array::RecordBatch>),
}

enum Reader {
    #[cfg(feature = "table")]
    Csv(Box<super::csv::Csv>),
    #[cfg(feature = "parquet")]
    Parquet(Box<super::parquet::Parquet>),
    Frame(Frame),
    #[cfg(feature = "arrow")]
    Arrow(super::arrow::Batches, Option<crate::table::DateOrder>),
}

pub(super) struct Source {
    pub schema: Schema,
    reader: Reader,
    missing: Missing,
    rows_read: usize,
}

impl Source {
    #[cfg_attr(not(feature = "table"), expect(unused_variables))]
    pub fn open(table: Unread, options: &ReadOptions, known: &Known<'_>) -> Result<Self> {
        let (reader, schema) = match table {
            Unread::Frame(frame) => {
                let schema = Schema::typed("the table".into(), frame.names().to_vec());
                (Reader::Frame(frame), schema)
            }
            #[cfg(feature = "arrow")]
            Unread::Arrow(batches) => {
                let (reader, schema) = super::arrow::Batches::open(batches)?;
                (Reader::Arrow(reader, options.date_order), schema)
            }
            #[cfg(feature = "table")]
            Unread::Stream(stream) if stream.format == Format::Text => {
                let (reader, schema) = super::csv::Csv::open(stream, options, known)?;
                (Reader::Csv(Box::new(reader)), schema)
            }
            #[cfg(feature = "parquet")]
            Unread::Stream(stream) if stream.format == Format::Parquet => {
                let (reader, schema) = super::parquet::Parquet::open(stream)?;
                (Reader::Parquet(Box::new(reader)), schema)
            }
            Unread::Stream(Stream { path, format, .. }) => {
                let what = match format {
                    Format::Text => "text, which needs the library's `table` feature",
                    Format::Parquet => {
                        "a Parquet file, which needs the library's `parquet` feature"
                    }
                    Format::Picture => "a picture, not a table",
                    Format::Npy => "an NPY array, not a table",
                    Format::Idx => "an IDX array, not a table",
                };
                return Err(Error::file(&path, format!("it is {what}")));
            }
        };
        Ok(Self { schema, reader, missing: Missing::new(&options.gaps), rows_read: 0 })
    }

    /// The reader of a text file, for what only text needs.
    #[cfg(feature = "table")]
    pub fn text(&mut self) -> Option<&mut super::csv::Csv> {
        if let Reader::Csv(reader) = &mut self.reader { Some(reader) } else { None }
    }

    /// Whether its strings may be missing values, numbers, dates, or several spellings of one label.
    pub fn guesses_text(&self) -> bool {
        match &self.reader {
            #[cfg(feature = "arrow")]
            Reader::Arrow(..) => true,
            _ => self.schema.is_text,
        }
    }

    /// Keeps a data frame's strings as they are, if a column's `labels` have one such as `NA`.
    #[cfg(feature = "arrow")]
    pub fn allow_labels(&mut self, column: usize, labels: &[String]) {
        if let Reader::Arrow(reader, _) = &mut self.reader {
            reader.is_text[column] &= !labels.iter().any(|it| super::missing::is_missing(it));
        }
    }

    /// How many rows there are, or about how many, if that can be told.
    pub fn expected_rows(&self) -> Option<usize> {
        match &self.reader {
            #[cfg(feature = "table")]
            Reader::Csv(reader) => reader.expected_rows,
            #[cfg(feature = "parquet")]
            Reader::Parquet(reader) => Some(reader.rows),
            Reader::Frame(frame) => Some(frame.rows()),
            #[cfg(feature = "arrow")]
            Reader::Arrow(reader, _) => Some(reader.rows),
        }
    }

    /// Columns that a file's writer has added, and that are not the user's.
    pub fn hidden_columns(&self) -> &[usize] {
        match &self.reader {
            #[cfg(feature = "parquet")]
            Reader::Parquet(reader) => &reader.index_columns,
            _ => &[],
        }
    }

    /// For text, takes the decimal mark from these columns, or else assumes `usual`.
    #[cfg_attr(not(feature = "table"), expect(unused_variables))]
    pub fn settle_decimal(&mut self, columns: &[usize], usual: Option<Decimal>) -> Result<()> {
        match &self.reader {
            #[cfg(feature = "table")]
            Reader::Csv(reader) => reader.settle_decimal(&mut self.schema, columns, usual),
            _ => Ok(()),
        }
    }

    /// The next rows, with a column for each request, or `None` at the end.
    pub fn next(&mut self, requests: &mut [Request]) -> Result<Option<Block>> {
        let block = match &mut self.reader {
            #[cfg(feature = "table")]
            Reader::Csv(reader) => reader.next(requests, &self.schema, &self.missing)?,
            #[cfg(feature = "parquet")]
            Reader::Parquet(reader) => {
                let columns = reader.next(requests, &self.schema)?;
                columns.map(|columns| self.typed_block(columns, requests)).transpose()?
            }
            #[cfg(feature = "arrow")]
            Reader::Arrow(reader, date_order) => {
                use crate::platform::parallel::*;
                let Some(columns) = reader.next(requests, &self.schema)? else { return Ok(None) };
                let (schema, missing, rows_before) = (&self.schema, &self.missing, self.rows_read);
                let strings =
                    super::csv::Strings { schema, missing, date_order: *date_order, rows_before };
                let read = |(column, request): (Column, &mut Request)| match reader.is_text
                    [request.column]
                    && request.reading != Reading::Verbatim
                {
                    true => strings.read(column, request),
                    false => Ok(column),
                };
                let columns: Vec<_> =
                    columns.into_par_iter().zip(&mut *requests).map(read).collect();
                Some(self.typed_block(columns.into_iter().collect::<Result<_>>()?, requests)?)
            }
            Reader::Frame(frame) if self.rows_read < frame.rows() => {
                let rows = self.rows_read..frame.rows().min(self.rows_read + BLOCK_ROWS);
                let slice = |request: &Request| frame.columns()[request.column].slice(rows.clone());
                let columns = requests.iter().map(slice).collect();
                Some(self.typed_block(columns, requests)?)
            }
            Reader::Frame(_) => None,
        };
        if let Some(block) = &block {
            self.check_sizes(block, requests)?;
            self.rows_read += block.places.len();
        }
        Ok(block)
    }

    fn typed_block(&self, columns: Vec<Column>, requests: &[Request]) -> Result<Block> {
        let first = self.rows_read as u64 + 1;
        let places = (first..first + columns.first().map_or(0, Column::rows) as u64).collect();
        let conformed = |(column, request)| conform(column, request, &self.missing, &self.schema);
        Ok(Block {
            columns: columns.into_iter().zip(requests).map(conformed).collect::<Result<_>>()?,
            places,
        })
    }

    fn check_sizes(&self, block: &Block, requests: &[Request]) -> Result<()> {
        for (column, request) in block.columns.iter().zip(requests) {
            if let Column::Numbers(values) | Column::Dates(values) = column
                && request.reading != Reading::Verbatim
            {
                check_size(values, &block.places, request.column, &self.schema)?;
            }
        }
        Ok(())
    }
}

/// Refuses a number that the arithmetic cannot hold.
pub(super) fn check_size(
    values: &[f64],
    places: &[u64],
    column: usize,
    schema: &Schema,
) -> Result<()> {
    let is_large = |value: &f64| value.abs() > LARGEST;
    // A fold has no early exit, so it vectorises; the search runs only on failure.
    let any = values.iter().fold(false, |any, value| any | is_large(value));
    let Some(row) = any.then(|| values.iter().position(is_large)).flatten() else { return Ok(()) };
    let (name, value) = (&schema.names[column], values[row]);
    let fault =
        format!("column {name:?} holds {value:e}, which is too large: the limit is ±{LARGEST:e}");
    Err(schema.fault_at(places[row], format!("{fault}\n  divide the column by a power of ten")))
}

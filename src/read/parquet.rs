//! Parquet files into typed columns, a block at a time.

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::reader::ChunkReader;

use super::arrow::columns_of;
use super::request::{BLOCK_ROWS, Request};
use super::stream::Stream;
use crate::table::{Column, Schema};
use crate::{Error, Result};

/// The cells in a block, at most.
const BLOCK_CELLS: usize = 1 << 21;

/// Starts on these columns of a file whose footer has been read.
type Start = Box<dyn FnOnce(&[usize]) -> parquet::errors::Result<ParquetRecordBatchReader> + Send>;

pub(super) struct Parquet {
    pub rows: usize,
    /// Columns that pandas has added to keep its index, which are not the user's.
    pub index_columns: Vec<usize>,
    start: Option<Start>,
    /// The columns that are read, in the file's order, and their batches.
    reading: Option<(Vec<usize>, ParquetRecordBatchReader)>,
    ahead: Option<Result<Option<RecordBatch>>>,
}

/// The decoder panics on some damaged files.
fn guarded<T, E: ToString>(
    schema: &Schema,
    work: impl FnOnce() -> std::result::Result<T, E>,
) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(|| work().map_err(|cause| cause.to_string())));
    let outcome = outcome.unwrap_or_else(|_| Err("it cannot be decoded".into()));
    outcome
        .map_err(|cause| schema.fault(format!("the Parquet file is truncated or damaged: {cause}")))
}

impl Parquet {
    pub fn open(Stream { path, mut bytes, size, .. }: Stream) -> Result<(Self, Schema)> {
        let schema = Schema::typed(path.clone(), Vec::new());
        // The footer comes first, so what cannot seek, a pipe or a gzip, is read whole.
        let seekable = size.and_then(|_| {
            let (mut file, mut magic) = (std::fs::File::open(&path).ok()?, [0; 4]);
            (file.read_exact(&mut magic).is_ok() && &magic == b"PAR1").then_some(file)
        });
        if let Some(file) = seekable {
            return Self::from_footer(file, schema);
        }
        let mut whole = Vec::new();
        bytes.read_to_end(&mut whole).map_err(Error::reading(&path))?;
        Self::from_footer(bytes::Bytes::from(whole), schema)
    }

    fn from_footer(file: impl ChunkReader + 'static, mut schema: Schema) -> Result<(Self, Schema)> {
        let builder = guarded(&schema, || ParquetRecordBatchReaderBuilder::try_new(file))?;
        schema.names = builder.schema().fields().iter().map(|field| field.name().clone()).collect();
        let is_index = |&column: &usize| schema.names[column].starts_with("__index_level_");
        let index_columns = (0..schema.names.len()).filter(is_index).collect();
        let rows = builder.metadata().file_metadata().num_rows().max(0) as usize;
        let start = move |columns: &[usize]| {
            let mask = ProjectionMask::roots(builder.parquet_schema(), columns.iter().copied());
            let rows = (BLOCK_CELLS / columns.len().max(1)).clamp(16, BLOCK_ROWS);
            builder.with_projection(mask).with_batch_size(rows).build()
        };
        Ok((
            Self { rows, index_columns, start: Some(Box::new(start)), reading: None, ahead: None },
            schema,
        ))
    }

    /// Only the columns that the first call asks for are ever decoded.
    pub fn next(&mut self, requests: &[Request], schema: &Schema) -> Result<Option<Vec<Column>>> {
        if let Some(start) = self.start.take() {
            let mut columns: Vec<usize> = requests.iter().map(|request| request.column).collect();
            columns.sort_unstable();
            columns.dedup();
            let batches = guarded::<_, ParquetError>(schema, || start(&columns))?;
            self.reading = Some((columns, batches));
        }
        let Some((columns, batches)) = &mut self.reading else { return Ok(None) };
        let mut decode = || guarded(schema, || batches.next().transpose());
        let Some(batch) = self.ahead.take().unwrap_or_else(&mut decode)? else { return Ok(None) };
        let array = |wanted| batch.column(columns.partition_point(|&column| column < wanted));
        let (ahead, converted) =
            crate::platform::parallel::join(decode, || columns_of(array, requests, schema));
        self.ahead = Some(ahead);
        converted.map(Some)
    }
}

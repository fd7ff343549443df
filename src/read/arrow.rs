//! Arrow's arrays as typed columns, from a table in memory or a Parquet file.

use std::collections::{HashSet, VecDeque};

use crate::platform::parallel::*;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, TimeUnit};
use jiff::tz::TimeZone;

use super::request::{BLOCK_ROWS, Reading, Request};
use crate::Result;
use crate::table::{Column, Schema};

/// A table in memory, as the rows that have yet to be read.
pub(super) struct Batches {
    batches: VecDeque<RecordBatch>,
    pub rows: usize,
    /// For each column: whether it holds plain strings, which are read as the cells of a CSV file are.
    pub is_text: Vec<bool>,
}

impl Batches {
    pub fn open(batches: Vec<RecordBatch>) -> Result<(Self, Schema)> {
        let fields = batches.first().map(|it| it.schema().fields().clone()).unwrap_or_default();
        let names = fields.iter().map(|field| field.name().clone()).collect();
        let (schema, mut seen) = (Schema::typed("the table".into(), names), HashSet::new());
        if let Some(name) = schema.names.iter().find(|name| !seen.insert(*name)) {
            return Err(schema.fault(format!("two columns are named {name:?}")));
        }
        if batches.iter().any(|batch| *batch.schema().fields() != fields) {
            return Err(schema.fault("its batches have different columns"));
        }
        let is_text = fields.iter().map(|field| field.data_type().is_string()).collect();
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        Ok((Self { batches: batches.into(), rows, is_text }, schema))
    }

    /// A whole block, however the table is cut up, since the first one decides what each column is.
    pub fn next(&mut self, requests: &[Request], schema: &Schema) -> Result<Option<Vec<Column>>> {
        let (mut parts, mut room) = (Vec::new(), BLOCK_ROWS);
        while room > 0
            && let Some(batch) = self.batches.pop_front()
        {
            let (rows, taken) = (batch.num_rows(), batch.num_rows().min(room));
            if rows > taken {
                self.batches.push_front(batch.slice(taken, rows - taken));
            }
            parts.push(batch.slice(0, taken));
            room -= taken;
        }
        if room == BLOCK_ROWS {
            return Ok(None);
        }
        let block = arrow_select::concat::concat_batches(&parts[0].schema(), &parts);
        let block = block.map_err(|cause| schema.fault(cause))?;
        columns_of(|column| block.column(column), requests, schema).map(Some)
    }
}

/// A column for each request. `array` gives that of a column's number.
pub(super) fn columns_of<'a>(
    array: impl Fn(usize) -> &'a ArrayRef + Sync,
    requests: &[Request],
    schema: &Schema,
) -> Result<Vec<Column>> {
    let convert = |request: &Request| {
        let array = array(request.column);
        column_of(array, request.reading).ok_or_else(|| {
            let (name, kind) = (&schema.names[request.column], array.data_type());
            schema.fault(format!(
                "column {name:?} has the type {kind}, which is not a number, a category or a \
                 date\n  convert it, or pass `drop` {name:?}"
            ))
        })
    };
    requests.par_iter().map(convert).collect::<Vec<_>>().into_iter().collect()
}

/// An Arrow array as a column, if it is of a type that one can hold.
fn column_of(array: &ArrayRef, reading: Reading) -> Option<Column> {
    // A long identifier would lose digits as a float.
    let as_text = matches!(reading, Reading::Category | Reading::Verbatim);
    macro_rules! integers {
        ($type:ty) => {
            match as_text {
                true => digits::<$type>(array),
                false => Column::Numbers(floats::<$type>(array, |it| it as f64)),
            }
        };
    }
    Some(match array.data_type() {
        _ if reading == Reading::Nothing => Column::Numbers(vec![f64::NAN; array.len()]),
        DataType::Null => Column::Numbers(vec![f64::NAN; array.len()]),
        DataType::Boolean if reading == Reading::Number => Column::Numbers(
            array.as_boolean().iter().map(|it| it.map_or(f64::NAN, f64::from)).collect(),
        ),
        DataType::Boolean => {
            let label = |value: bool| if value { "True" } else { "False" };
            Column::categories(array.as_boolean().iter().map(|value| value.map(label)))
        }
        DataType::Int8 => integers!(Int8Type),
        DataType::Int16 => integers!(Int16Type),
        DataType::Int32 => integers!(Int32Type),
        DataType::Int64 => integers!(Int64Type),
        DataType::UInt8 => integers!(UInt8Type),
        DataType::UInt16 => integers!(UInt16Type),
        DataType::UInt32 => integers!(UInt32Type),
        DataType::UInt64 => integers!(UInt64Type),
        DataType::Float16 => Column::Numbers(floats::<Float16Type>(array, f64::from)),
        DataType::Float32 => Column::Numbers(floats::<Float32Type>(array, f64::from)),
        DataType::Float64 => Column::Numbers(floats::<Float64Type>(array, |it| it)),
        DataType::Decimal128(_, scale) => Column::Numbers(floats::<Decimal128Type>(array, |it| {
            it as f64 / 10f64.powi((*scale).into())
        })),
        DataType::Date32 => Column::Dates(floats::<Date32Type>(array, f64::from)),
        DataType::Date64 => Column::Dates(floats::<Date64Type>(array, |it| it as f64 / 864e5)),
        DataType::Timestamp(unit, zone) => {
            let seconds = match unit {
                TimeUnit::Second => floats::<TimestampSecondType>(array, |it| it as f64),
                TimeUnit::Millisecond => {
                    floats::<TimestampMillisecondType>(array, |it| it as f64 / 1e3)
                }
                TimeUnit::Microsecond => {
                    floats::<TimestampMicrosecondType>(array, |it| it as f64 / 1e6)
                }
                TimeUnit::Nanosecond => {
                    floats::<TimestampNanosecondType>(array, |it| it as f64 / 1e9)
                }
            };
            Column::Dates(local_days(seconds, zone.as_deref())?)
        }
        DataType::Utf8 => Column::categories(array.as_string::<i32>()),
        DataType::LargeUtf8 => Column::categories(array.as_string::<i64>()),
        DataType::Utf8View => Column::categories(array.as_string_view()),
        DataType::Dictionary(..) if array.null_count() == array.len() => {
            Column::Numbers(vec![f64::NAN; array.len()])
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let Column::Categories { labels, codes } =
                column_of(dictionary.values(), Reading::Category)?
            else {
                return None;
            };
            let label = |(row, key): (usize, usize)| {
                Some(&*labels[codes[key].filter(|_| array.is_valid(row))? as usize])
            };
            Column::categories(dictionary.normalized_keys().into_iter().enumerate().map(label))
        }
        _ => return None,
    })
}

fn floats<T: ArrowPrimitiveType>(array: &ArrayRef, convert: impl Fn(T::Native) -> f64) -> Vec<f64> {
    let array = array.as_primitive::<T>();
    match array.null_count() {
        0 => array.values().iter().map(|&value| convert(value)).collect(),
        _ => array.iter().map(|value| value.map_or(f64::NAN, &convert)).collect(),
    }
}

fn digits<T: ArrowPrimitiveType<Native: ToString>>(array: &ArrayRef) -> Column {
    let texts: Vec<_> =
        array.as_primitive::<T>().iter().map(|it| it.map(|it| it.to_string())).collect();
    Column::categories(texts.iter().map(Option::as_deref))
}

/// Days on a zone's own clock, as a CSV file of the same table would show them.
fn local_days(seconds: Vec<f64>, zone: Option<&str>) -> Option<Vec<f64>> {
    let parser = jiff::fmt::temporal::DateTimeParser::new();
    let zone = zone.map_or(Ok(TimeZone::UTC), |zone| parser.parse_time_zone(zone)).ok()?;
    let offset = |second: f64| {
        jiff::Timestamp::from_second(second as i64).map_or(0, |it| zone.to_offset(it).seconds())
    };
    Some(
        seconds.into_iter().map(|second| (second + f64::from(offset(second))) / 86_400.0).collect(),
    )
}

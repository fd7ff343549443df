//! Columns that have types of their own, as a reader is asked to give them.

use super::missing::Missing;
use super::request::{Reading, Request};
use crate::Result;
use crate::table::{Column, Decimal, Schema};

/// Converts what needs no guess, and refuses the rest.
pub(super) fn conform(
    mut column: Column,
    request: &Request,
    missing: &Missing,
    schema: &Schema,
) -> Result<Column> {
    let rows = column.rows();
    match &mut column {
        _ if request.reading == Reading::Verbatim => return Ok(column),
        Column::Numbers(values) if !missing.numbers.is_empty() => {
            // A file of f32 holds the nearest one to a code such as -99.9.
            let is_code = |value: f64| {
                missing.numbers.iter().any(|&code| value == code || value == f64::from(code as f32))
            };
            values.iter_mut().filter(|value| is_code(**value)).for_each(|value| *value = f64::NAN);
        }
        Column::Categories { labels, codes } => {
            let coded: Vec<bool> =
                labels.iter().map(|label| missing.has_text(label, Decimal::Point)).collect();
            if coded.contains(&true) {
                codes
                    .iter_mut()
                    .for_each(|code| *code = code.filter(|&code| !coded[code as usize]));
                column = column.slice(0..rows);
            }
        }
        _ => {}
    }
    let blank = || vec![f64::NAN; rows];
    Ok(match (request.reading, column) {
        (Reading::Nothing, _) => Column::Numbers(blank()),
        (Reading::Any, column)
        | (Reading::Number, column @ Column::Numbers(_))
        | (Reading::Date(_), column @ Column::Dates(_))
        | (Reading::Category, column @ Column::Categories { .. }) => column,
        (Reading::Category, Column::Numbers(values)) => as_labels(&values),
        (Reading::Category, column) if column.is_blank() => as_labels(&blank()),
        (Reading::Number, column) if column.is_blank() => Column::Numbers(blank()),
        (Reading::Date(_), column) if column.is_blank() => Column::Dates(blank()),
        (reading, column) => {
            let wanted = match reading {
                Reading::Number => "numbers",
                Reading::Date(_) => "dates",
                _ => "categories",
            };
            let (name, kind) = (&schema.names[request.column], column.kind());
            return Err(schema.fault(format!(
                "column {name:?} holds {kind}, where {wanted} are wanted\n  convert it first"
            )));
        }
    })
}

/// Numbers as categories, each named by its shortest digits.
pub(super) fn as_labels(values: &[f64]) -> Column {
    // An f32 that was widened keeps the digits that it had.
    let digits = |value: f64| {
        if f64::from(value as f32) == value && value.fract() != 0.0 {
            (value as f32).to_string()
        } else {
            (value + 0.0).to_string()
        }
    };
    let texts: Vec<Option<String>> =
        values.iter().map(|&it| (!it.is_nan()).then(|| digits(it))).collect();
    Column::categories(texts.iter().map(Option::as_deref))
}

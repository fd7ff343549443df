//! Working out, from its first rows, how a file is written: delimiter, title, header, decimal mark.

use std::collections::BTreeMap;
use std::io::Read;

use super::date::is_value;
use super::row::Row;
use super::tidy::Tidy;
use crate::read::missing::is_missing;
use crate::read::number::{is_number, number};
use crate::read::request::Known;
use crate::table::{Decimal, same_name};

/// How far down a header is looked for.
const TITLE_ROWS: usize = 30;

pub(super) fn parser<R: Read>(source: R, delimiter: u8) -> csv::Reader<Tidy<R>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(1 << 16);
    builder.from_reader(Tidy::new(source, delimiter))
}

/// The commonest of some lengths, and how often it occurs. Ties go to the longer.
fn commonest(lengths: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    lengths.for_each(|length| *counts.entry(length).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or((0, 0))
}

/// The delimiter that cuts most rows into the same number of cells. The comma loses ties, since
/// decimal commas can cut as evenly.
pub(super) fn delimiter(start: &[u8]) -> u8 {
    let evenness = |&delimiter: &u8| {
        let lengths = parser(start, delimiter)
            .into_byte_records()
            .flatten()
            .take(200)
            .map(|record| record.len());
        let (width, rows) = commonest(lengths);
        if width > 1 { rows } else { 0 }
    };
    (*b",|;\t").into_iter().filter(|it| evenness(it) > 0).max_by_key(evenness).unwrap_or(b',')
}

/// Where a table starts among its first rows.
pub(super) struct Start {
    /// Rows of title before it.
    pub skip: usize,
    pub header: bool,
}

pub(super) fn start(rows: &[Row], header: Option<bool>, known: &Known<'_>) -> Start {
    let filled = |row: &Row| row.cells().filter(|cell| !cell.is_empty()).count();
    let (width, _) = commonest(rows.iter().map(|row| row.record.len()));
    let names_known = |row: &Row| {
        row.cells()
            .any(|cell| known.names.iter().any(|name| same_name(name, cell) && !is_value(name)))
    };
    let top = || rows.iter().take(TITLE_ROWS);
    let fullest = rows.iter().map(filled).max().unwrap_or(0);
    let is_full = |row: &Row| 2 * filled(row) > fullest && row.record.len() + 1 >= width;
    let candidate = top()
        .position(|row| is_full(row) && names_known(row))
        .or(top().position(is_full))
        .unwrap_or(0);
    let found = || {
        let (first, rest) = (&rows[candidate], &rows[candidate + 1..]);
        let holds_data = || first.cells().any(|cell| known.values.contains(&cell));
        names_known(first) || (!holds_data() && looks_like_header(first, rest))
    };
    if header.unwrap_or_else(found) {
        return Start { skip: candidate, header: true };
    }
    // With no header, a sparse first row is data. Only a short row of plain words is a title.
    let is_title = |row: &&Row| row.record.len() < width && !row.cells().any(is_value);
    Start { skip: top().take_while(is_title).count(), header: false }
}

fn looks_like_header(first: &Row, rest: &[Row]) -> bool {
    let rest = &rest[..rest.len().min(200)];
    let below = |column: usize| {
        rest.iter().map(move |row| row.cell(column)).filter(|cell| !is_missing(cell))
    };
    let words =
        || first.cells().enumerate().filter(|(_, cell)| !is_missing(cell) && !is_value(cell));
    let holds_values =
        |column| 2 * below(column).filter(|cell| is_value(cell)).count() > below(column).count();
    let numbered = first.record.len() > 2
        && first.cells().enumerate().all(|(at, cell)| cell == at.to_string());
    // Years may be names, but a row that is mostly fractions is data, whatever else it holds.
    let fractions = first.cells().filter(|text| text.contains(['.', ',']) && is_number(text));
    if 2 * fractions.count() > first.record.len() {
        return false;
    }
    // A word above a column of numbers is a name. So is a row of words none of which comes again.
    let all_new = || {
        !first.cells().any(is_value)
            && words().all(|(column, word)| below(column).all(|cell| cell != word))
    };
    numbered || words().any(|(column, _)| holds_values(column)) || all_new()
}

/// The decimal mark that these columns show, if they do, and a cell whose value depends on it.
pub(super) fn decimal<'a>(
    rows: &'a [Row],
    columns: &[usize],
) -> (Option<Decimal>, Option<(u64, &'a str)>) {
    let (mut points, mut commas, mut doubtful) = (0, 0, None);
    for row in rows {
        let cells = columns.iter().map(|&column| row.cell(column));
        for text in cells.filter(|text| text.contains(['.', ','])) {
            match (number(text, Decimal::Point), number(text, Decimal::Comma)) {
                (Some(_), None) => points += 1,
                (None, Some(_)) => commas += 1,
                (Some(_), Some(_)) => doubtful = doubtful.or(Some((row.line, text))),
                (None, None) => {}
            }
        }
        if points + commas > 10_000 {
            break;
        }
    }
    (
        (points + commas > 0).then_some(if commas > points {
            Decimal::Comma
        } else {
            Decimal::Point
        }),
        doubtful,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(text: &str) -> Vec<Row> {
        let records = parser(text.as_bytes(), delimiter(text.as_bytes())).into_records();
        records.map(|record| Row { record: record.unwrap(), ..Row::default() }).collect()
    }

    #[test]
    fn the_delimiter_is_the_one_that_cuts_evenly() {
        for (text, expected) in [
            ("a,b\n1,2\n", b','),
            ("1,5;2,5\n3,5;4,5\n", b';'),
            ("a\tb, c\n1\t2\n", b'\t'),
            ("x\n1\n", b','),
        ] {
            assert_eq!(delimiter(text.as_bytes()), expected, "{text}");
        }
    }

    #[test]
    fn a_header_is_found_below_a_title_and_not_invented() {
        let found = |text| {
            let Start { skip, header } = start(&rows(text), None, &Known::default());
            (skip, header)
        };
        assert_eq!(found("x,y,z\n1,2,3\n4,5,6\n"), (0, true));
        assert_eq!(found("Sales\nx,y,z\n1,2,3\n4,5,6\n"), (1, true));
        assert_eq!(found("1.5,2.5,red\n4.5,5.5,blue\n"), (0, false));
        assert_eq!(found("red,a\nblue,b\nred,a\n"), (0, false));
    }

    #[test]
    fn the_decimal_mark_is_left_open_where_both_would_read() {
        assert_eq!(decimal(&rows("a;1,5\nb;2,25\n"), &[1]).0, Some(Decimal::Comma));
        assert_eq!(decimal(&rows("a;1,234\nb;2,345\n"), &[1]), (None, Some((0, "1,234"))));
    }
}

//! Guessing from its text what a column holds.

use std::collections::HashSet;

use super::date::is_date;
use crate::read::number::{is_number, number, unit};
use crate::read::request::Reading;
use crate::table::Decimal;

/// From cells that are not missing, of which there is at least one.
pub(super) fn infer(cells: &[&str], decimal: Decimal) -> Reading {
    let (mut numbers, mut words) = (Vec::new(), Vec::new());
    for &text in cells {
        match number(text, decimal) {
            Some(number) => numbers.push(number),
            None => words.push(text),
        }
    }
    if words.is_empty() {
        return Reading::Number;
    }
    let count = numbers.len();
    let distinct_words = Vec::from_iter(HashSet::<&str>::from_iter(words.iter().copied()));
    let sample = &words[..words.len().min(100)];
    if is_numeric(count, distinct(numbers), words.len(), &distinct_words) {
        Reading::Number
    } else if 2 * words.len() > cells.len()
        && 2 * sample.iter().filter(|text| is_date(text)).count() > sample.len()
    {
        Reading::Date(None)
    } else {
        Reading::Category
    }
}

fn distinct(mut numbers: Vec<f64>) -> usize {
    numbers.sort_unstable_by(f64::total_cmp);
    numbers.dedup();
    numbers.len()
}

/// Whether labels that occur so often are really numbers. With no counts, only what they are decides.
pub(in crate::read) fn are_numbers(
    labels: &[String],
    counts: Option<&[usize]>,
    decimal: Decimal,
) -> bool {
    let (mut numbers, mut words, mut rows) = (Vec::new(), Vec::new(), [0; 2]);
    for (at, label) in labels.iter().enumerate() {
        let value = number(label, decimal);
        rows[usize::from(value.is_none())] +=
            counts.map_or(usize::from(value.is_none()), |it| it[at]);
        match value {
            Some(value) => numbers.push(value),
            None => words.push(label.as_str()),
        }
    }
    is_numeric(rows[0], distinct(numbers), rows[1], &words)
}

/// Whether a column of so many numbers and words is one of numbers, so that reading it as such
/// should say what is wrong with the words.
fn is_numeric(
    numbers: usize,
    distinct_numbers: usize,
    words: usize,
    distinct_words: &[&str],
) -> bool {
    let all = |test: &dyn Fn(&str) -> bool| distinct_words.iter().all(|word| test(word));
    let dashes = || all(&|word| !word.contains(char::is_alphanumeric));
    let strays = || {
        words <= 1
            || 20 * words <= numbers
            || dashes()
            || (distinct_words.len() <= 3 && distinct_numbers > 10)
    };
    let one_unit = || {
        let first = unit(distinct_words[0]);
        first.is_some() && all(&|word| unit(word) == first)
    };
    (numbers > words && strays())
        || (distinct_numbers > 20 && distinct_words.len() <= 10)
        || (distinct_words.len() > 20 && one_unit())
        // They have another decimal mark.
        || (words > 0 && all(&is_number))
}

#[test]
fn a_columns_type_survives_a_few_strays() {
    let many: Vec<String> = (0..40).map(|at| format!("{at}.5")).collect();
    let with = |extra: &[&'static str]| {
        let cells: Vec<&str> =
            many.iter().map(String::as_str).chain(extra.iter().copied()).collect();
        infer(&cells, Decimal::Point)
    };
    assert_eq!(with(&[]), Reading::Number);
    assert_eq!(with(&["tbd", "-"]), Reading::Number);
    assert_eq!(infer(&["1", "2", "many", "few", "many"], Decimal::Point), Reading::Category);
    assert_eq!(infer(&["2024-01-05", "2024-02-06", "soon"], Decimal::Point), Reading::Date(None));
    assert_eq!(infer(&["1,5", "2,25"], Decimal::Point), Reading::Number);
}

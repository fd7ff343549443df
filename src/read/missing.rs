//! Which cells stand for a missing value.

use super::number::number;
use crate::table::Decimal;

/// Whether a cell of a text file is missing whatever the user has said.
#[cfg(feature = "table")]
pub(super) fn is_missing(cell: &str) -> bool {
    cell.len() <= 4 && crate::table::MISSING.contains(&cell)
}

/// The user's own codes for a missing value. A number matches by value, so `-999.0` is `-999`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Missing {
    texts: Vec<String>,
    pub numbers: Vec<f64>,
}

impl Missing {
    pub fn new(codes: &[String]) -> Self {
        let value = |code: &String| number(code, Decimal::Point).or(number(code, Decimal::Comma));
        Self { texts: codes.to_vec(), numbers: codes.iter().filter_map(value).collect() }
    }

    pub(super) fn has_text(&self, text: &str, decimal: Decimal) -> bool {
        let by_value = || number(text, decimal).is_some_and(|value| self.numbers.contains(&value));
        self.texts.iter().any(|code| code == text) || (!self.numbers.is_empty() && by_value())
    }
}

//! A table's columns by name, and errors that say where in it a fault lies.

use std::path::PathBuf;

use super::encoding::Decimal;
use crate::{Error, Result};

/// What is known of a table before its rows are read.
#[derive(Clone, Debug)]
pub(crate) struct Schema {
    /// What errors call it.
    pub source: PathBuf,
    /// Whether it was text, whose rows go by their lines.
    pub is_text: bool,
    /// Without a header, the columns are named `1`, `2`, ….
    pub names: Vec<String>,
    pub header: bool,
    pub decimal: Decimal,
}

pub(crate) fn same_name(a: &str, b: &str) -> bool {
    let folded = |name| crate::platform::nfc(name).to_lowercase();
    if a.is_ascii() && b.is_ascii() { a.eq_ignore_ascii_case(b) } else { folded(a) == folded(b) }
}

impl Schema {
    /// Of columns that have names and types of their own.
    pub fn typed(source: PathBuf, names: Vec<String>) -> Self {
        Self { source, is_text: false, names, header: true, decimal: Decimal::Point }
    }

    pub fn fault(&self, message: impl ToString) -> Error {
        Error::file(&self.source, message)
    }

    /// A fault at one of a block's places.
    pub fn fault_at(&self, place: u64, message: String) -> Error {
        match self.is_text {
            true => Error::File { path: self.source.clone(), line: Some(place), message },
            false => self.fault(format!("in row {place}, {message}")),
        }
    }

    /// The column of this name, in any letter case if none has it exactly.
    pub fn find(&self, name: &str) -> Option<usize> {
        let names = || self.names.iter();
        names()
            .position(|own| own == name)
            .or_else(|| names().position(|own| same_name(own, name.trim())))
    }

    /// The column that a user means: a name, or a position from 1.
    pub fn choose(&self, name: &str) -> Result<usize> {
        let position =
            || name.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < self.names.len());
        self.find(name).or_else(position).ok_or_else(|| self.no_column(name))
    }

    /// [`Self::choose`] for a list, which may be one name that was cut at its commas.
    pub fn choose_all(&self, names: &[String]) -> Result<Vec<usize>> {
        match self.find(&names.join(",")) {
            Some(whole) => Ok(vec![whole]),
            None => names.iter().map(|name| self.choose(name)).collect(),
        }
    }

    pub fn no_column(&self, name: &str) -> Error {
        let (count, shown) = (self.names.len(), &self.names[..self.names.len().min(40)]);
        self.fault(
            match self.header {
                _ if count == 1 && shown[0].contains(name) => format!(
                    "there is no column {name:?}, only {shown:?}\n  pass `delimiter` with the character between its cells"
                ),
                true => format!("there is no column {name:?}\n  its {count} columns are {shown:?}"),
                false => format!(
                    "there is no column {name:?}: the table has {count} columns and no header\n  if its first row holds names, pass `header` yes"
                ),
            },
        )
    }
}

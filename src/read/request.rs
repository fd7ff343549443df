//! What a table's reader is asked for.

use crate::table::DateOrder;

/// How a column is to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    /// As its type says, or as its text suggests. A text reader puts its guess in place of this.
    Any,
    Number,
    /// With the order of day and month to assume where the file shows none.
    Date(Option<DateOrder>),
    Category,
    /// To be copied: text stays as it was written, and none of it is missing.
    Verbatim,
    /// Not at all: every value comes back missing.
    Nothing,
}

/// Why it is read so, which decides the remedy for a cell that does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    NewInput,
    NewTarget,
    /// A trained model takes it, so no option can change its type.
    Trained,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub column: usize,
    pub reading: Reading,
    #[cfg_attr(not(feature = "table"), expect(dead_code))]
    pub role: Role,
}

/// Text that tells a header from data.
#[derive(Default)]
#[cfg_attr(not(feature = "table"), expect(dead_code))]
pub(super) struct Known<'a> {
    /// Names that a header would have.
    pub names: Vec<&'a str>,
    /// Categories that data would have.
    pub values: Vec<&'a str>,
}

/// The rows in a block, at most. The first block settles the kinds of a table's columns.
pub(super) const BLOCK_ROWS: usize = 8192;

impl Role {
    /// What to do about a word in a column of numbers or dates.
    pub fn remedies(self, name: &str, word: &str) -> String {
        let retype = match self {
            Self::NewInput => format!("`categorical` {name:?}, `drop` {name:?}, or "),
            Self::NewTarget => "`task` classification, or ".into(),
            Self::Trained => String::new(),
        };
        format!("correct the cell, or pass {retype}`gaps` {word:?} if it means a missing value")
    }
}

//! What a user may say about a table.

use crate::network::Task;
use crate::table::{DateOrder, Decimal};

/// How a table is written. Each `None` is worked out from the file.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The byte between cells.
    pub delimiter: Option<u8>,
    /// The mark before a number's fraction.
    pub decimal: Option<Decimal>,
    /// Whether the table starts with the names of its columns.
    pub header: Option<bool>,
    /// Lines to pass over before the table.
    pub skip_lines: Option<u64>,
    /// How to read dates such as `01/02/2024`.
    pub date_order: Option<DateOrder>,
    /// More cells that stand for a missing value, such as `-`. A number matches by its value.
    pub gaps: Vec<String>,
    /// The text encoding, such as `windows-1252`, if it is not UTF-8 and has no byte-order mark.
    pub encoding: Option<String>,
}

/// What to predict from a table, and any decisions about its columns that should not be left to it.
/// A column is given by its name, or by its position from 1.
#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    /// The column to predict, or several numeric ones.
    pub targets: Vec<String>,
    /// Whether the targets are classes or numbers.
    pub task: Option<Task>,
    /// For a new model: the labels of the classes, in order, if the rows may lack some. In an array,
    /// they are the names of 0, 1, ….
    pub classes: Vec<String>,
    /// Columns to leave out.
    pub drop: Vec<String>,
    /// Columns to take as numbers.
    pub numeric: Vec<String>,
    /// Columns to take as categories.
    pub categorical: Vec<String>,
    /// Columns to take as dates.
    pub dates: Vec<String>,
    /// For training: a column with each row's weight.
    pub weight: Option<String>,
    /// For training: a column whose equal values keep rows in one fold, such as a patient's number.
    pub group: Option<String>,
    /// For training: a column of dates or numbers. The score is then on the latest rows.
    pub time: Option<String>,
    /// How the file is written.
    pub read: ReadOptions,
}

impl TableOptions {
    /// The options that name columns: each one's name, its columns, and what it makes of them.
    pub(super) fn roles(&self) -> [(&'static str, &[String], &'static str); 5] {
        [
            ("targets", &self.targets, "target"),
            ("drop", &self.drop, "unused"),
            ("numeric", &self.numeric, "number"),
            ("categorical", &self.categorical, "category"),
            ("dates", &self.dates, "date"),
        ]
    }

    /// The first of the options that only training on a table takes, if any is given.
    pub(crate) fn row_role(&self) -> Option<&'static str> {
        let all = [("weight", &self.weight), ("group", &self.group), ("time", &self.time)];
        all.into_iter().find(|it| it.1.is_some()).map(|it| it.0)
    }

    /// Predicts this column, and leaves everything else to be worked out.
    pub fn target(column: &str) -> Self {
        Self { targets: vec![column.into()], ..Self::default() }
    }
}

//! One row of a text file.

use csv::StringRecord;

use crate::read::missing::is_missing;
use crate::read::number::is_number;

#[derive(Clone, Default)]
pub(super) struct Row {
    pub record: StringRecord,
    /// The line on which it ends.
    pub line: u64,
    /// Between it and the row before: rows of nothing but delimiters, and lines of nothing at all.
    pub empty_before: usize,
    pub blank_before: usize,
}

impl Row {
    #[inline]
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.record.get(column).unwrap_or_default();
        // Trimming decodes characters, and most cells plainly need none.
        match cell.as_bytes() {
            [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] => cell,
            _ => cell.trim(),
        }
    }

    /// A cell as it stands, which is quicker to get at.
    #[inline]
    pub fn bytes(&self, column: usize) -> &[u8] {
        self.record.as_byte_record().get(column).unwrap_or_default()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.record.iter().map(str::trim)
    }

    /// Whether a cell that spans lines is really several rows, between two stray quotes. Each line
    /// then has this row's number of cells, with numbers in the same places.
    pub fn swallows_rows(&self, delimiter: char) -> bool {
        let width = self.record.len();
        let numeric: Vec<bool> = self.cells().map(is_number).collect();
        let is_row = |line: &&str| {
            let cells: Vec<&str> = line.split(delimiter).map(str::trim).collect();
            let fits =
                |(cell, &numeric): (&&str, &bool)| !numeric || is_number(cell) || is_missing(cell);
            cells.len() == width && cells.iter().zip(&numeric).all(fits)
        };
        // Other cells may hold delimiters of their own, inside quotes that were meant.
        let own = |cell: &str| {
            if cell.contains('\n') { cell.into() } else { cell.replace(delimiter, "") }
        };
        let text =
            self.record.iter().map(own).collect::<Vec<String>>().join(&delimiter.to_string());
        let lines: Vec<&str> = text.lines().filter(|line| !line.is_empty()).collect();
        let is_telling = numeric.contains(&true) || lines.len() * (width - 1) >= 8;
        lines.len() > 1
            && is_telling
            && 4 * lines.iter().copied().filter(is_row).count() >= 3 * lines.len()
    }
}

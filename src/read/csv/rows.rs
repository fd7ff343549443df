//! A text file's rows, a block at a time, within the limits on their size.

use std::io::{Cursor, Read};

use super::dialect;
use super::row::Row;
use super::tidy::{LONGEST_ROW, Tidy};
use crate::read::options::ReadOptions;
use crate::read::request::BLOCK_ROWS;
use crate::read::stream::Stream;
use crate::table::Schema;
use crate::{Error, Result};

/// A block ends here if it has not reached [`BLOCK_ROWS`].
const BLOCK_BYTES: usize = 4 << 20;
/// How much of a file settles its delimiter.
const SNIFFED_BYTES: u64 = 1 << 20;
const LONGEST_CELL: usize = 4 << 20;

pub(super) struct Rows {
    parser: csv::Reader<Tidy<Box<dyn Read + Send>>>,
    pub delimiter: u8,
}

impl Rows {
    pub fn open(Stream { path, bytes, .. }: Stream, options: &ReadOptions) -> Result<Self> {
        let unknown = |label| {
            Error::Settings(format!(
                "unknown text encoding {label:?}: try windows-1252 or utf-16le"
            ))
        };
        let charset = options.encoding.as_ref().map(|label| {
            encoding_rs::Encoding::for_label(label.as_bytes()).ok_or_else(|| unknown(label))
        });
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        decoder
            .encoding(charset.transpose()?)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true);
        let (mut text, mut start) = (decoder.build(bytes), Vec::new());
        text.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start).map_err(Error::reading(&path))?;
        let delimiter = options.delimiter.unwrap_or_else(|| dialect::delimiter(&start));
        // Lines are counted by their endings, so the last one needs one too.
        let text: Box<dyn Read + Send> = Box::new(Cursor::new(start).chain(text).chain(&b"\n"[..]));
        Ok(Self { parser: dialect::parser(text, delimiter), delimiter })
    }

    /// How many bytes have been read.
    pub fn position(&self) -> u64 {
        self.parser.position().byte()
    }

    /// Reads rows that are not empty into `rows`, whose allocations it reuses. At the end of the
    /// file there are none.
    pub fn read(&mut self, rows: &mut Vec<Row>, schema: &Schema) -> Result<()> {
        let (mut count, mut bytes, mut empty, mut blank) = (0, 0, 0, 0);
        // The first block settles the columns' types, so it is large. Later ones stay in the cache.
        let is_first = self.position() == 0;
        let room = |count| if is_first || count < 1024 { BLOCK_BYTES } else { BLOCK_BYTES / 4 };
        while count < BLOCK_ROWS && bytes < room(count) {
            if count == rows.len() {
                rows.push(Row::default());
            }
            let row = &mut rows[count];
            let Some(passed_lines) = self.read_row(row, schema)? else { break };
            blank += passed_lines;
            // A table of one column writes a missing value as `""`.
            if row.cells().any(|cell| !cell.is_empty()) || row.record.iter().eq([""]) {
                (row.empty_before, row.blank_before) =
                    (std::mem::take(&mut empty), std::mem::take(&mut blank));
                (count, bytes) =
                    (count + 1, bytes + row.record.as_slice().len() + 8 * row.record.len());
            } else {
                *(if row.record.len() > 1 { &mut empty } else { &mut blank }) += 1;
            }
        }
        rows.truncate(count);
        Ok(())
    }

    /// Returns how many blank lines the parser has passed over before the row, if there is a row.
    fn read_row(&mut self, row: &mut Row, schema: &Schema) -> Result<Option<usize>> {
        let next_line = self.parser.position().line();
        let outcome = self.parser.read_record(&mut row.record);
        row.line = self.parser.position().line() - 1;
        let fault = |line, message: &str| Err(schema.fault_at(line, message.into()));
        match outcome.map_err(csv::Error::into_kind) {
            Ok(false) => return Ok(None),
            Ok(true) if self.parser.get_ref().ended_in_quote() => {
                return fault(next_line, "a quote opens here and never closes");
            }
            Ok(true) => {}
            Err(_) if self.parser.get_ref().is_too_long() => {
                let limit =
                    format!("the row is longer than the limit of {} MiB", LONGEST_ROW >> 20);
                return fault(
                    next_line,
                    &format!("{limit}, or a quote opens here and never closes"),
                );
            }
            Err(csv::ErrorKind::Io(cause)) => return Err(Error::reading(&schema.source)(cause)),
            Err(_) => {
                let remedy =
                    "save it as a UTF-8 CSV, or name its encoding, as in `encoding` windows-1252";
                return fault(row.line, &format!("the text is not UTF-8\n  {remedy}"));
            }
        }
        let text = row.record.as_slice();
        if text.len() > LONGEST_CELL && row.record.iter().any(|cell| cell.len() > LONGEST_CELL) {
            return fault(
                row.line,
                &format!("a cell is longer than the limit of {} MiB", LONGEST_CELL >> 20),
            );
        }
        let extra_lines = row.line.saturating_sub(next_line) as usize;
        let breaks = if extra_lines > 0 { text.matches('\n').count() } else { 0 };
        if breaks > 0 && row.swallows_rows(self.delimiter.into()) {
            let message = format!(
                "a quote opens here and closes on line {}, which makes one cell of the rows between\n  \
                 remove the stray quotes, or double them inside a quoted cell",
                row.line
            );
            return fault(row.line - breaks as u64, &message);
        }
        Ok(Some(extra_lines.saturating_sub(breaks)))
    }
}

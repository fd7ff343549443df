//! Two repairs that the `csv` crate needs made to its input. It counts lines by `\n` alone, so every
//! line ending becomes that; and it sees a quote only at the very start of a field, so spaces there
//! are dropped. It would also hold a row of any length, so that is limited here.

use std::io::Read;

/// The most bytes in a row.
pub(super) const LONGEST_ROW: usize = 16 << 20;

pub(super) struct Tidy<R> {
    source: R,
    delimiter: u8,
    place: Place,
    after_return: bool,
    ended: bool,
    /// Bytes since the last row ended.
    row_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    FieldStart,
    Plain,
    Quoted,
    AfterQuote,
}

impl<R: Read> Tidy<R> {
    pub fn new(source: R, delimiter: u8) -> Self {
        Self {
            source,
            delimiter,
            place: Place::FieldStart,
            after_return: false,
            ended: false,
            row_bytes: 0,
        }
    }

    /// Whether the input has ended inside a quote, which the `csv` crate takes as closed.
    pub fn ended_in_quote(&self) -> bool {
        self.ended && self.place == Place::Quoted
    }

    pub fn is_too_long(&self) -> bool {
        self.row_bytes > LONGEST_ROW
    }

    /// Repairs `bytes` in place, and returns how many are left.
    fn repair(&mut self, bytes: &mut [u8]) -> usize {
        let (mut at, mut kept) = (0, 0);
        while at < bytes.len() {
            // Up to a line's end, text without a quote needs nothing but to be moved up.
            let rest = &bytes[at..];
            let special = memchr::memchr3(b'"', b'\r', b'\n', rest).unwrap_or(rest.len());
            let ends_line = rest.get(special).is_some_and(|&byte| byte != b'"');
            if special > 0 && (ends_line || self.place == Place::Quoted) {
                if kept < at {
                    bytes.copy_within(at..at + special, kept);
                }
                (at, kept, self.row_bytes) =
                    (at + special, kept + special, self.row_bytes + special);
                self.after_return = false;
                self.place = if self.place == Place::Quoted { Place::Quoted } else { Place::Plain };
                continue;
            }
            let end = bytes.len().min(at + special + 1);
            for at in at..end {
                if let Some(byte) = self.repair_byte(bytes[at]) {
                    bytes[kept] = byte;
                    kept += 1;
                }
            }
            at = end;
        }
        kept
    }

    #[inline]
    fn repair_byte(&mut self, original: u8) -> Option<u8> {
        let after_return = std::mem::replace(&mut self.after_return, original == b'\r');
        let byte = if original == b'\r' { b'\n' } else { original };
        self.place = match (self.place, byte) {
            _ if after_return && original == b'\n' => return None,
            (Place::Quoted, b'"') => Place::AfterQuote,
            (Place::Quoted, _) | (Place::FieldStart | Place::AfterQuote, b'"') => Place::Quoted,
            _ if byte == self.delimiter || byte == b'\n' => Place::FieldStart,
            (Place::FieldStart, b' ') => return None,
            _ => Place::Plain,
        };
        let ends_row = byte == b'\n' && self.place == Place::FieldStart;
        self.row_bytes = if ends_row { 0 } else { self.row_bytes + 1 };
        Some(byte)
    }
}

impl<R: Read> Read for Tidy<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        loop {
            if self.is_too_long() {
                return Err(std::io::ErrorKind::InvalidData.into());
            }
            let count = self.source.read(buffer)?;
            let kept = self.repair(&mut buffer[..count]);
            self.ended = count == 0;
            if kept > 0 || self.ended {
                return Ok(kept);
            }
        }
    }
}

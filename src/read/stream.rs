//! Opening data as bytes: gzipped or not, `-` for standard input, and known by how it starts.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;

use crate::{Error, Result};

pub(super) const NPY_MAGIC: &[u8] = b"\x93NUMPY";
const BUFFER: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Text,
    Npy,
    Idx,
    Parquet,
    Picture,
}

pub(crate) struct Stream {
    /// What errors call it.
    pub(super) path: PathBuf,
    pub(super) bytes: Box<dyn BufRead + Send>,
    pub(super) format: Format,
    /// Its length on disk, if it is a file.
    pub(super) size: Option<u64>,
}

impl Stream {
    pub(super) fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::new("standard input".into(), Box::new(std::io::stdin()), None);
        }
        let file = File::open(path).map_err(Error::reading(path))?;
        let size = file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        Self::new(path.into(), Box::new(file), size)
    }

    pub(super) fn new(path: PathBuf, raw: Box<dyn Read + Send>, size: Option<u64>) -> Result<Self> {
        let (mut start, mut bytes) = peek(raw).map_err(Error::reading(&path))?;
        if start.starts_with(&[0x1f, 0x8b]) {
            (start, bytes) =
                peek(Box::new(MultiGzDecoder::new(bytes))).map_err(Error::reading(&path))?;
        }
        let format =
            format_of(&start).map_err(|what| Error::file(&path, format!("it is {what}")))?;
        Ok(Self { path, bytes, format, size })
    }
}

/// The first bytes, and a reader that starts with them again. A pipe cannot be opened twice.
fn peek(mut raw: Box<dyn Read + Send>) -> std::io::Result<(Vec<u8>, Box<dyn BufRead + Send>)> {
    let mut start = Vec::new();
    raw.by_ref().take(256).read_to_end(&mut start)?;
    Ok((
        start.clone(),
        Box::new(BufReader::with_capacity(BUFFER, std::io::Cursor::new(start).chain(raw))),
    ))
}

/// The error says what it is instead, and what to do.
fn format_of(start: &[u8]) -> std::result::Result<Format, &'static str> {
    match start {
        _ if start.starts_with(NPY_MAGIC) => Ok(Format::Npy),
        [b'P', b'A', b'R', b'1', ..=0x1f, ..] => Ok(Format::Parquet),
        [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, 0xff, ..] => Ok(Format::Picture),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..]
        | [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..]
        | [_, _, _, _, b'f', b't', b'y', b'p', b'h' | b'a', b'e' | b'v', b'i', ..]
        | [b'I', b'I', 42, 0, ..]
        | [b'M', b'M', 0, 42, ..]
        | [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => {
            Err("a GIF, WebP, HEIC, AVIF, TIFF or BMP picture\n  save it as PNG or JPEG")
        }
        [b'P', b'K', 3, 4, ..] => Err(
            "a workbook (.xlsx, .ods) or another zip archive\n  save the sheet as CSV, or unpack the archive",
        ),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Err("an Excel workbook (.xls)\n  save the sheet as CSV"),
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => {
            Err("an Arrow (Feather) file\n  save it as Parquet")
        }
        [0x89, b'H', b'D', b'F', ..] => {
            Err("an HDF5 file\n  save the table as Parquet, or the array as NPY")
        }
        [b'%', b'P', b'D', b'F', b'-', ..] => Err("a PDF document, not a table or an array"),
        [_, _, _, 0, 0, 0, 0, 0, b'{', ..] => {
            Err("a safetensors file, such as a model, and not data")
        }
        [0, 0, ..] => Ok(Format::Idx),
        _ => Ok(Format::Text),
    }
}

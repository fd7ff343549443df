//! Arrays of numbers, as IDX and NPY files hold them.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::array_header::{Element, Header};
use super::stream::{Format, Stream};
use super::{idx, npy};
use crate::network::{Architecture, Matrix, Targets, Task, check_finite};
use crate::{Error, Result};

/// The contents of an IDX or NPY file. The first axis is the rows; any others are flattened.
///
/// ```no_run
/// use wgpu_mlp::Dataset;
/// use wgpu_mlp::data::{Array, Split, mnist_files};
///
/// let (images, labels) = mnist_files("fashion-mnist", Split::Train)?;
/// let train = Dataset::new(Array::read(images)?.into_inputs(), Array::read(labels)?.into_targets(None)?)?;
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Array {
    path: PathBuf,
    matrix: Matrix,
    whole: bool,
    /// Whether it is IDX bytes, which as inputs stand for 0..1.
    pixels: bool,
}

impl Array {
    /// Whether a file starts like an IDX or NPY file, once any gzip is undone.
    pub fn recognizes(path: impl AsRef<Path>) -> Result<bool> {
        Ok(matches!(Stream::open(path.as_ref())?.format, Format::Npy | Format::Idx))
    }

    /// Reads a file, gzipped or not.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_stream(Stream::open(path.as_ref())?)
    }

    pub(super) fn from_stream(stream: Stream) -> Result<Self> {
        let Stream { path, bytes: mut source, format, size } = stream;
        let (path, is_npy, size) = (path.as_path(), format == Format::Npy, size.unwrap_or(0));
        if format == Format::Picture {
            return Err(Error::file(path, "it is a picture, not an array"));
        }
        let header = if is_npy { npy::header(&mut source) } else { idx::header(&mut source) };
        let header = header.map_err(|cause| Error::file(path, cause))?;
        let matrix =
            read_values(&mut source, &header, size).map_err(|cause| Error::file(path, cause))?;
        check_finite(matrix.values(), matrix.columns(), "values")
            .map_err(|cause| Error::file(path, cause))?;
        Ok(Self {
            path: path.into(),
            matrix,
            whole: !matches!(header.element, Element::Float(_)),
            pixels: !is_npy && header.element == Element::Unsigned(1),
        })
    }

    /// Whether [`Self::into_inputs`] gives values from 0 to 1 that stand for bytes.
    pub(super) fn is_pixels(&self) -> bool {
        self.pixels
    }

    /// The rows as inputs. IDX bytes are scaled to 0..1, and everything else is used as it is.
    pub fn into_inputs(mut self) -> Matrix {
        if self.pixels {
            self.matrix.values_mut().iter_mut().for_each(|value| *value /= 255.0);
        }
        self.matrix
    }

    /// The rows as targets. Unless `task` says otherwise, one column of integers means classes,
    /// numbered from 0, and anything else means values. Integers that hardly repeat are an error,
    /// since they may be either.
    pub fn into_targets(self, task: Option<Task>) -> Result<Targets> {
        let columns = self.matrix.columns();
        if !task.map_or(self.whole && columns == 1, |task| task == Task::Classification) {
            return Ok(Targets::Values(self.matrix));
        }
        if columns > 1 {
            return Err(Error::file(
                &self.path,
                format!("classes need one label a row, but the file has {columns} columns"),
            ));
        }
        let most = Architecture::MAX_WIDTH - 1;
        let label = |(row, &value): (usize, &f32)| match value.fract() == 0.0
            && (0.0..=most as f32).contains(&value)
        {
            true => Ok(value as u32),
            false => Err(Error::file(
                &self.path,
                format!(
                    "label {value} in row {} is out of range: classes are whole numbers from 0 to {most}\n  \
                 renumber them, or pass `task` regression",
                    row + 1
                ),
            )),
        };
        let labels: Vec<u32> =
            self.matrix.values().iter().enumerate().map(label).collect::<Result<_>>()?;
        let mut seen = vec![false; labels.iter().max().map_or(0, |&most| most as usize + 1)];
        labels.iter().for_each(|&label| seen[label as usize] = true);
        let (classes, distinct) = (seen.len(), seen.iter().filter(|&&seen| seen).count());
        if task.is_none()
            && classes > 20
            && (2 * distinct > labels.len() || 10 * distinct < classes)
        {
            return Err(Error::file(
                &self.path,
                format!(
                    "its {} whole numbers have {distinct} different values, up to {}, which is \
                     unlike class labels\n  pass `task` regression, or `task` classification",
                    labels.len(),
                    classes - 1
                ),
            ));
        }
        Ok(Targets::Classes(labels))
    }
}

fn read_values(
    source: &mut dyn Read,
    header: &Header,
    file_size: u64,
) -> std::result::Result<Matrix, String> {
    let (Element::Unsigned(size) | Element::Signed(size) | Element::Float(size)) = header.element;
    let shape = &header.shape;
    let count =
        shape.iter().try_fold(1usize, |count, &axis| count.checked_mul(axis.try_into().ok()?));
    let count = count.filter(|&count| count > 0 && !shape.is_empty());
    let count = count.ok_or_else(|| format!("an array of shape {shape:?} has no rows to use"))?;
    // The header may lie, so room is set aside only as far as the file's size makes plausible.
    let mut values: Vec<f32> = Vec::with_capacity(count.min(file_size as usize * 4));
    let mut bytes = Vec::new();
    while values.len() < count {
        let wanted = (count - values.len()).min(1 << 14) * size;
        bytes.clear();
        source
            .take(wanted as u64)
            .read_to_end(&mut bytes)
            .map_err(|cause| format!("it is truncated or damaged: {cause}"))?;
        if bytes.len() < wanted {
            let found = values.len() + bytes.len() / size;
            return Err(format!(
                "it is truncated: shape {shape:?} has {count} values, but the file ends after {found}"
            ));
        }
        decode(&mut bytes, header, size, &mut values)?;
    }
    // Reading to the end is also what makes gzip check its checksum.
    if source.read(&mut [0]).map_err(|cause| format!("it is truncated or damaged: {cause}"))? > 0 {
        return Err(format!("it holds more than the {count} values of shape {shape:?}"));
    }
    let columns = count / shape[0] as usize;
    if header.fortran {
        let position = |at: usize| {
            let reverse = |(rest, position), &axis| {
                (rest / axis as usize, position * axis as usize + rest % axis as usize)
            };
            shape.iter().rev().fold((at, 0), reverse).1
        };
        values = (0..count).map(|at| values[position(at)]).collect();
    }
    Matrix::new(values, columns).map_err(|cause| cause.to_string())
}

fn decode(
    bytes: &mut [u8],
    header: &Header,
    size: usize,
    values: &mut Vec<f32>,
) -> std::result::Result<(), String> {
    if header.big_endian && size > 1 {
        bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    macro_rules! extend {
        ($type:ty) => {
            values.extend(
                bytes.as_chunks().0.iter().map(|bytes| <$type>::from_le_bytes(*bytes) as f32),
            )
        };
    }
    match header.element {
        Element::Unsigned(1) => extend!(u8),
        Element::Unsigned(2) => extend!(u16),
        Element::Unsigned(4) => extend!(u32),
        Element::Unsigned(8) => extend!(u64),
        Element::Signed(1) => extend!(i8),
        Element::Signed(2) => extend!(i16),
        Element::Signed(4) => extend!(i32),
        Element::Signed(8) => extend!(i64),
        Element::Float(2) => values.extend(
            bytes.as_chunks().0.iter().map(|bytes| half::f16::from_le_bytes(*bytes).to_f32()),
        ),
        Element::Float(4) => {
            values.extend(bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)))
        }
        Element::Float(8) => extend!(f64),
        _ => return Err(format!("its numbers of {size} bytes are not supported")),
    }
    Ok(())
}

/// One half of an MNIST-style folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// The `train-*` pair.
    Train,
    /// The `t10k-*` pair.
    Test,
}

/// Finds the (images, labels) files of an MNIST-style folder, such as `train-images-idx3-ubyte.gz`.
pub fn mnist_files(folder: impl AsRef<Path>, split: Split) -> Result<(PathBuf, PathBuf)> {
    let folder = folder.as_ref();
    let entries = std::fs::read_dir(folder).map_err(Error::reading(folder))?;
    let mut files: Vec<PathBuf> =
        entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file()).collect();
    files.sort();
    let find = |kind: &str| {
        let prefix = format!("{}-{kind}", if split == Split::Train { "train" } else { "t10k" });
        let found = files.iter().find(|path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix))
        });
        found.cloned().ok_or_else(|| {
            Error::file(
                folder,
                format!("the folder has no {prefix}* file, as an MNIST-style folder does"),
            )
        })
    };
    Ok((find("images")?, find("labels")?))
}

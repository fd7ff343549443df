//! Whatever a user has to train on or to predict for.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::array::{Array, Split, mnist_files};
use super::options::TableOptions;
use super::picture::{Picture, Size};
use super::source::Unread;
use super::stream::{Format, Stream};
use crate::error::ensure;
use crate::network::{Dataset, Matrix, TargetUse, Task};
use crate::table::Frame;
use crate::{Error, Result};

/// Rows for a [`Job`](crate::Job) or a [`Model`](crate::Model): a file, a reader, or what is in
/// memory. A [`Frame`], a [`Dataset`], a [`Picture`] and a [`Matrix`] of inputs each convert to it.
///
/// ```
/// use wgpu_mlp::Data;
///
/// let table = Data::path("houses.csv").target("price");
/// let arrays = Data::path("x.npy").labels("y.npy");
/// let text = Data::reader(&b"kg,pet\n3.5,cat\n21.5,dog\n"[..]).target("pet");
/// ```
pub struct Data {
    contents: Contents,
    /// The IDX or NPY file that holds an array's targets.
    pub labels: Option<PathBuf>,
    /// A table's targets, the kinds of its columns, and how it is written. The task applies to
    /// arrays too.
    pub options: TableOptions,
}

enum Contents {
    /// Bytes, at a path or not. They bring their own readers, so that a program which opens no files,
    /// such as a web page, carries none.
    File(Option<PathBuf>, Box<Open>),
    Table(Unread),
    Dataset(Dataset),
    Inputs(Matrix),
    Picture(Picture),
}

/// Takes a half of an MNIST-style folder, and the path of an array's targets.
type Open = dyn FnOnce(Split, Option<PathBuf>) -> Result<Opened> + Send;

/// Data whose kind is known.
pub(crate) enum Opened {
    Table(Unread),
    Arrays(Arrays),
}

pub(crate) enum Arrays {
    Files { inputs: ArrayFile, labels: Option<ArrayFile> },
    Dataset(Dataset),
    Inputs(Matrix),
    Picture(Picture),
}

/// An IDX or NPY file that has not been read yet.
pub(crate) struct ArrayFile {
    path: PathBuf,
    read: Box<dyn FnOnce() -> Result<Array> + Send>,
}

impl Opened {
    fn from_stream(stream: Stream, labels: Option<PathBuf>) -> Result<Self> {
        Ok(match stream.format {
            Format::Text | Format::Parquet => Self::Table(Unread::Stream(stream)),
            Format::Picture => Self::Arrays(Arrays::Picture(Picture::from_stream(stream)?)),
            Format::Npy | Format::Idx => Self::arrays(stream, labels),
        })
    }

    fn arrays(inputs: Stream, labels: Option<PathBuf>) -> Self {
        Self::Arrays(Arrays::Files {
            inputs: ArrayFile {
                path: inputs.path.clone(),
                read: Box::new(|| Array::from_stream(inputs)),
            },
            labels: labels
                .map(|path| ArrayFile { path: path.clone(), read: Box::new(|| Array::read(path)) }),
        })
    }
}

impl Data {
    fn of(contents: Contents) -> Self {
        Self { contents, labels: None, options: TableOptions::default() }
    }

    /// A CSV, Parquet, NPY, IDX, PNG or JPEG file, gzipped or not; an MNIST-style folder; or `-` for standard
    /// input.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        let path: PathBuf = path.into();
        let known = Some(path.clone());
        let open = move |split, labels: Option<PathBuf>| {
            if !path.is_dir() {
                return Opened::from_stream(Stream::open(&path)?, labels);
            }
            let (inputs, own) = mnist_files(path, split)?;
            Ok(Opened::arrays(Stream::open(&inputs)?, labels.or(Some(own))))
        };
        Self::of(Contents::File(known, Box::new(open)))
    }

    /// The bytes of any such file.
    pub fn reader(reader: impl Read + Send + 'static) -> Self {
        let stream = || Stream::new("the data".into(), Box::new(reader), None);
        Self::of(Contents::File(None, Box::new(|_, labels| Opened::from_stream(stream()?, labels))))
    }

    /// A data frame's rows, in any number of batches. Its columns are typed as in a Parquet file,
    /// except that plain strings are read as the cells of a CSV file are. A dictionary's are not.
    #[cfg(feature = "arrow")]
    pub fn arrow(batches: Vec<arrow_array::RecordBatch>) -> Self {
        Self::of(Contents::Table(Unread::Arrow(batches)))
    }

    /// Names a table's column to predict. Several numeric ones may be named in turn.
    #[must_use]
    pub fn target(mut self, column: &str) -> Self {
        self.options.targets.push(column.into());
        self
    }

    /// Names the file that holds an array's targets.
    #[must_use]
    pub fn labels(self, path: impl Into<PathBuf>) -> Self {
        Self { labels: Some(path.into()), ..self }
    }

    /// Replaces all the options.
    #[must_use]
    pub fn with_options(self, options: TableOptions) -> Self {
        Self { options, ..self }
    }

    /// The files that it is read from, which an output must not replace.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(self.labels.clone());
        if let Contents::File(Some(path), _) = &self.contents {
            let pairs =
                [Split::Train, Split::Test].into_iter().flat_map(|it| mnist_files(path, it));
            files.extend(pairs.flat_map(<[PathBuf; 2]>::from).chain([path.clone()]));
        }
        files
    }

    /// `split` picks a half of an MNIST-style folder.
    pub(crate) fn open(self, split: Split) -> Result<(Opened, TableOptions)> {
        let Self { contents, labels, options } = self;
        let has_labels = labels.is_some();
        let opened = match contents {
            Contents::File(_, open) => open(split, labels)?,
            Contents::Table(table) => Opened::Table(table),
            Contents::Dataset(data) => Opened::Arrays(Arrays::Dataset(data)),
            Contents::Inputs(inputs) => Opened::Arrays(Arrays::Inputs(inputs)),
            Contents::Picture(picture) => Opened::Arrays(Arrays::Picture(picture)),
        };
        if let (Opened::Arrays(arrays), Some(option)) = (&opened, options.row_role()) {
            return Err(Error::Settings(format!(
                "`{option}` names a column, but {} is not a table",
                arrays.name()
            )));
        }
        match (&opened, options.roles().iter().find(|role| !role.1.is_empty())) {
            (Opened::Arrays(Arrays::Picture(_)), role) => {
                let classes = options.task == Some(Task::Classification);
                let others = [
                    has_labels.then_some("labels"),
                    classes.then_some("task"),
                    role.map(|it| it.0),
                ];
                if let Some(option) = others.into_iter().flatten().next() {
                    let fault = format!(
                        "the data is a picture, whose colours are its targets, so `{option}` does not apply"
                    );
                    return Err(Error::Settings(fault));
                }
            }
            (Opened::Arrays(arrays), Some((option, ..))) => {
                let name = arrays.name();
                let fault =
                    format!("`{option}` goes with a table, but {name} is an array (NPY or IDX)");
                return Err(Error::Settings(fault + "\n  its answers go in `labels`"));
            }
            (Opened::Table(_), _) => ensure!(
                !has_labels,
                Settings,
                "the data is neither an IDX nor an NPY file, which `labels` goes with\n  for a table, pass `targets`"
            ),
            _ => {}
        }
        Ok((opened, options))
    }
}

impl Arrays {
    pub fn name(&self) -> String {
        match self {
            Self::Files { inputs, .. } => inputs.path.display().to_string(),
            _ => "the data".into(),
        }
    }

    pub fn picture_size(&self) -> Option<Size> {
        if let Self::Picture(picture) = self { Some(picture.size()) } else { None }
    }

    pub fn inputs(self) -> Result<Matrix> {
        match self {
            Self::Files { inputs, .. } => Ok((inputs.read)()?.into_inputs()),
            Self::Dataset(data) => Matrix::new(
                (0..data.rows()).flat_map(|row| data.input(row)).copied().collect(),
                data.columns(),
            ),
            Self::Inputs(inputs) => Ok(inputs),
            Self::Picture(picture) => picture.inputs(),
        }
    }

    /// The rows with their targets, and whether the inputs have been scaled to 0..1.
    pub fn labelled(self, task: Option<Task>) -> Result<(Dataset, bool)> {
        match self {
            Self::Files { inputs, labels: Some(labels) } => {
                let both = format!("{} and {}", inputs.path.display(), labels.path.display());
                let (targets, inputs) = ((labels.read)()?.into_targets(task)?, (inputs.read)()?);
                let pixels = inputs.is_pixels();
                let data = Dataset::new(inputs.into_inputs(), targets);
                Ok((data.map_err(|cause| Error::Shape(format!("{both}: {cause}")))?, pixels))
            }
            Self::Dataset(data) => {
                ensure!(
                    data.storage.target_use == TargetUse::Every,
                    Settings,
                    "supplied gradients and chosen outputs go to a Trainer"
                );
                Ok((data, false))
            }
            Self::Picture(picture) => Ok((picture.dataset()?, true)),
            other => Err(Error::Settings(format!(
                "{} is an array (NPY or IDX) that holds only inputs\n  pass its answers with `labels`",
                other.name()
            ))),
        }
    }
}

macro_rules! conversions {
    ($($type:ty => $make:expr,)+) => {$(
        impl From<$type> for Data {
            fn from(value: $type) -> Self {
                $make(value)
            }
        }
    )+};
}

conversions! {
    Frame => |it| Self::of(Contents::Table(Unread::Frame(it))),
    Dataset => |it| Self::of(Contents::Dataset(it)),
    Matrix => |it| Self::of(Contents::Inputs(it)),
    Picture => |it| Self::of(Contents::Picture(it)),
    &Path => Self::path,
    &str => Self::path,
}

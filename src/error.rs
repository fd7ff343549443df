//! The one error type of the library.

use std::path::{Path, PathBuf};

/// A result whose error is this library's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong. Each message names the cause and, where there is one, the remedy.
///
/// A remedy names a setting by its field in backticks, such as `` `date_order` ``, and so do notes.
/// A front may put its own word for that in its place, as the command does with its flags.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Sizes that do not fit together.
    #[error("{0}")]
    Shape(String),
    /// A value that cannot be trained on, such as a NaN or a label out of range.
    #[error("{0}")]
    Data(String),
    /// An option out of range, or options that contradict each other.
    #[error("{0}")]
    Settings(String),
    /// A file whose contents are damaged, foreign or ambiguous.
    #[error("{}{}: {message}", path.display(), line.map_or(String::new(), |n| format!(", line {n}")))]
    File {
        /// The file.
        path: PathBuf,
        /// The line, from 1, in a text file.
        line: Option<u64>,
        /// What is wrong with it.
        message: String,
    },
    /// A file that the operating system would not read or write.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// `"read"` or `"write"`.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The operating system's reason.
        cause: std::io::Error,
    },
    /// No device matches the request, or the device lacks a feature.
    #[error("{0}")]
    Device(String),
    /// A network past a limit of the library or of the device.
    #[error("{0}")]
    TooLarge(String),
    /// The device ran out of memory.
    #[error(
        "the GPU ran out of memory\n  try a smaller batch or network, close other programs that \
         use the GPU, or run on the CPU"
    )]
    OutOfMemory,
    /// The device was reset, removed or destroyed.
    #[error(
        "the GPU was lost: {0}\n  its driver may have reset it; try a smaller batch or another \
         device, and resume from a checkpoint if there is one"
    )]
    DeviceLost(String),
    /// A GPU's result differs from the CPU's by more than rounding can explain.
    #[error(
        "{adapter} gave a wrong result: in the first step, {symptom}\n  update its driver, try \
         {}, or run on the CPU; and please report this",
        crate::platform::ANOTHER_BACKEND
    )]
    WrongResult {
        /// The adapter and its driver.
        adapter: String,
        /// What differs.
        symptom: String,
    },
    /// The loss or the weights grew without bound.
    #[error("training diverged {when}: {symptom}\n  lower the learning rate, or clip gradients")]
    Diverged {
        /// The epoch or step at which it was seen.
        when: String,
        /// What was seen.
        symptom: String,
    },
}

impl Error {
    pub(crate) fn file(path: &Path, message: impl ToString) -> Self {
        Self::File { path: path.into(), line: None, message: message.to_string() }
    }

    /// The first line of its message: the cause, without the remedy.
    pub(crate) fn headline(&self) -> String {
        self.to_string().lines().next().unwrap_or_default().into()
    }

    pub(crate) fn lost(symptom: &str) -> Self {
        Self::DeviceLost(symptom.into())
    }

    pub(crate) fn reading(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { action: "read", path: path.into(), cause }
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { action: "write", path: path.into(), cause }
    }
}

/// Returns the named variant of [`Error`], with a formatted message, unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $variant:ident, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::$variant(format!($($message)+)));
        }
    }};
}
pub(crate) use ensure;

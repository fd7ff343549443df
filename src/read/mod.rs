//! CSV, Parquet, NPY, IDX and pictures into typed columns or matrices. All guessing about text is here.

mod array;
mod array_header;
#[cfg(feature = "arrow")]
mod arrow;
#[cfg(feature = "table")]
mod csv;
mod data;
mod encoder;
mod idx;
mod labelled;
mod missing;
mod npy;
mod number;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod picture;
mod plain;
mod request;
mod row_roles;
mod source;
mod spelling;
mod stream;
mod target;
mod training;
mod typed;

pub use array::{Array, Split, mnist_files};
pub use data::Data;
pub(crate) use data::Opened;
pub use encoder::Encoder;
pub use number::spreadsheet_safe;
pub use options::{ReadOptions, TableOptions};
pub use picture::{Picture, Size};
pub(crate) use plain::read_numbers;
pub use plain::read_plain;
#[cfg(feature = "onnx")]
pub(crate) use {missing::Missing, spelling::respellings};

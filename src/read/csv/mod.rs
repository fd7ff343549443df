//! CSV files as people save them.

mod cells;
mod date;
mod dialect;
mod infer;
mod reader;
mod row;
mod rows;
#[cfg(feature = "arrow")]
mod strings;
mod tidy;

pub(super) use infer::are_numbers;
pub(super) use reader::Csv;
#[cfg(feature = "arrow")]
pub(super) use strings::Strings;

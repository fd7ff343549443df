//! Typed columns into a network's inputs, and its outputs into a table's units. Nothing here reads
//! a file or guesses at text.

mod cells;
mod encoding;
mod fit;
mod frame;
mod inputs;
mod schema;
mod target_scale;
mod training;

pub(crate) use cells::{Cells, Dictionary};
pub(crate) use encoding::Coding;
#[cfg(any(feature = "table", feature = "onnx"))]
pub(crate) use encoding::MISSING;
pub use encoding::{DateOrder, Decimal, Encoding};
#[cfg(feature = "onnx")]
pub(crate) use encoding::{Feature, Scale};
pub(crate) use fit::Consumer;
pub(crate) use frame::{Block, LARGEST};
pub use frame::{Column, Frame};
pub(crate) use inputs::Oddities;
pub(crate) use schema::Schema;
#[cfg(feature = "table")]
pub(crate) use schema::same_name;
pub(crate) use target_scale::{Outliers, Units};
pub(crate) use training::TargetValues;
pub(crate) use training::Ties;
pub use training::{EncodedTable, Table};

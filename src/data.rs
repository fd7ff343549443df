//! Data: files of arrays, tables and pictures, typed columns in memory, and generated samples.
//!
//! [`Data`](crate::Data) takes any of them to a [`Job`](crate::Job) or a [`Model`](crate::Model).

pub use crate::network::Task;
pub use crate::network::samples::{noise, spirals};
pub use crate::read::{Array, Picture, Size, Split, mnist_files};

pub mod table {
    //! Tables: typed columns, from CSV, Parquet or memory, and the encoding that turns them into inputs.
    //!
    //! A [`Job`](crate::Job) does all of the following in one call. [`Table`] reads a training file
    //! and decides what each column is. Encoding it fits an [`Encoding`] on its training rows.
    //! [`Encoder`] streams any later file through that encoding.
    //!
    //! CSV needs the `table` feature, and Parquet the `parquet` feature. A [`Frame`] needs neither.

    pub use crate::read::{Encoder, ReadOptions, TableOptions, read_plain, spreadsheet_safe};
    pub use crate::table::{Column, DateOrder, Decimal, EncodedTable, Encoding, Frame, Table};
}

//! Flags that several commands share.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::data::Task;
use crate::data::table::{DateOrder, Decimal, ReadOptions, TableOptions};
use crate::{Choice, Data, Device, DeviceOptions, Precision, Workload};
use anyhow::Result;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};

use crate::command::print;

/// Parses one of a library enum's names, and lists them in the help.
pub fn one_of<T>(all: &'static [T], name: fn(T) -> &'static str) -> impl TypedValueParser<Value = T>
where
    T: Copy + FromStr<Err = crate::Error> + Send + Sync,
{
    PossibleValuesParser::new(all.iter().map(|&one| name(one))).try_map(|text| text.parse())
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Device")]
pub struct DeviceFlags {
    /// auto (the best hardware GPU, or the CPU for a small job), cpu, gpu, reference, or part of an adapter's name
    #[arg(long)]
    pub device: Option<String>,
    /// How a GPU stores the operands of its products
    #[arg(long, default_value = "f32", value_parser = one_of(Precision::ALL, Precision::name))]
    pub precision: Precision,
    /// Threads for the CPU, and for reading [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

impl DeviceFlags {
    pub fn options(&self) -> DeviceOptions {
        let name = self.device.clone().unwrap_or_else(|| "auto".into());
        DeviceOptions { name, precision: self.precision, threads: self.threads }
    }

    /// Opens the device for a job, and says why `auto` chose as it did.
    pub fn open(&self, workload: Option<&Workload<'_>>) -> Result<Device> {
        let Choice { device, notes } = self.options().open(workload)?;
        print::notes(&notes);
        Ok(device)
    }

    pub fn on(&self, device: &str, precision: Precision) -> Self {
        Self { device: Some(device.into()), precision, ..self.clone() }
    }
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Data")]
pub struct DataFlags {
    /// The labels or target values of an IDX or NPY file
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// The table's column to predict, or several numeric ones: names, or positions from 1
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    pub target: Vec<String>,
    /// Whether the targets are classes or numbers [default: from their values]
    #[arg(long, value_parser = one_of(Task::ALL, Task::name))]
    pub task: Option<Task>,
    /// Columns to leave out
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    drop: Vec<String>,
    /// Columns to take as numbers
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    numeric: Vec<String>,
    /// Columns to take as categories
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    categorical: Vec<String>,
    /// Columns to take as dates
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    date: Vec<String>,
    /// The character between cells, or `tab` [default: from the file]
    #[arg(long, value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The mark before a number's fraction [default: from the file]
    #[arg(long, value_parser = one_of(Decimal::ALL, Decimal::name))]
    decimal: Option<Decimal>,
    /// How to read dates such as 01/02/2024 [default: from the file]
    #[arg(long, value_parser = one_of(DateOrder::ALL, DateOrder::name))]
    date_order: Option<DateOrder>,
    /// Whether the table starts with the names of its columns [default: from the file]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,
    /// Lines to pass over before the table
    #[arg(long, value_name = "N")]
    skip_lines: Option<u64>,
    /// More cells that stand for a missing value, such as `unknown`. The model remembers them
    #[arg(
        long,
        visible_alias = "missing",
        value_name = "TEXTS",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    gaps: Vec<String>,
    /// The table's text encoding, such as windows-1252 [default: UTF-8]
    #[arg(long)]
    encoding: Option<String>,
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err("give one ASCII character, or `tab`"),
    }
}

impl DataFlags {
    /// The data at a path, to be read as these flags say.
    pub fn data(&self, path: &Path) -> Data {
        let Self {
            target,
            task,
            drop,
            numeric,
            categorical,
            date,
            delimiter,
            decimal,
            date_order,
            header,
            skip_lines,
            gaps,
            encoding,
            ..
        } = self.clone();
        let read =
            ReadOptions { delimiter, decimal, header, skip_lines, date_order, gaps, encoding };
        let options = TableOptions {
            targets: target,
            task,
            drop,
            numeric,
            categorical,
            dates: date,
            read,
            ..Default::default()
        };
        let mut data = Data::path(path).with_options(options);
        data.labels.clone_from(&self.labels);
        data
    }
}

//! Answers as CSV or as JSON lines.

use std::fmt::Write as _;
use std::io::Write;

use crate::data::Task;
use crate::data::table::{Column, spreadsheet_safe};
use crate::{Matrix, Model};
use anyhow::Result;

/// What is written for each row, before any columns that are kept.
pub enum Contents {
    Answers {
        /// For classes: whether each one's probability follows, and where the second of two begins.
        probabilities: bool,
        threshold: Option<f64>,
        /// For numbers: how far each target's interval reaches, if it has one.
        margins: Vec<f64>,
    },
    Outputs,
}

#[derive(Clone, Copy)]
pub enum Style {
    Delimited(u8),
    Json,
}

enum Sink<W: Write> {
    Csv(Box<csv::Writer<W>>),
    Json(W, serde_json::Map<String, serde_json::Value>),
}

pub struct Sheet<'a, W: Write> {
    contents: &'a Contents,
    names: Vec<String>,
    sink: Sink<W>,
    digits: String,
}

impl<'a, W: Write> Sheet<'a, W> {
    pub fn new(
        model: &Model,
        kept: &[String],
        contents: &'a Contents,
        style: Style,
        out: W,
    ) -> Result<Self> {
        let outputs = model.mlp.architecture().outputs();
        let mut names: Vec<String> = match contents {
            Contents::Outputs => (0..outputs).map(|output| format!("output_{output}")).collect(),
            Contents::Answers { probabilities, margins, .. } => {
                let stems =
                    &["prediction", "lower", "upper"][..if margins.is_empty() { 1 } else { 3 }];
                let endings = match model.task() == Task::Regression && outputs > 1 {
                    true => model.target_names().iter().map(|name| format!("_{name}")).collect(),
                    false => vec![String::new()],
                };
                let answers = endings
                    .iter()
                    .flat_map(|ending| stems.iter().map(move |stem| format!("{stem}{ending}")));
                let classes = model.classes.iter().filter(|_| *probabilities);
                answers.chain(classes.map(|label| format!("p_{label}"))).collect()
            }
        };
        for mut name in kept.iter().cloned() {
            while names.contains(&name) {
                name.push('_');
            }
            names.push(name);
        }
        let sink = match style {
            Style::Json => Sink::Json(out, serde_json::Map::new()),
            Style::Delimited(delimiter) => {
                let mut csv = csv::WriterBuilder::new().delimiter(delimiter).from_writer(out);
                csv.write_record(names.iter().map(|name| spreadsheet_safe(name).into_owned()))?;
                Sink::Csv(Box::new(csv))
            }
        };
        Ok(Self { contents, names, sink, digits: String::new() })
    }

    pub fn write(&mut self, model: &Model, outputs: &Matrix, kept: &[Column]) -> Result<()> {
        for (row, outputs) in outputs.iter().enumerate() {
            self.answer(model, outputs)?;
            kept.iter().try_for_each(|column| self.cell(column, row))?;
            match &mut self.sink {
                Sink::Csv(csv) => csv.write_record(None::<&[u8]>)?,
                Sink::Json(out, object) => {
                    writeln!(out, "{}", serde_json::Value::from(std::mem::take(object)))?
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        match self.sink {
            Sink::Csv(mut csv) => Ok(csv.flush()?),
            Sink::Json(..) => Ok(()),
        }
    }

    fn answer(&mut self, model: &Model, outputs: &[f32]) -> Result<()> {
        let Contents::Answers { probabilities, threshold, margins } = self.contents else {
            return outputs.iter().try_for_each(|output| self.number(output));
        };
        if model.task() == Task::Regression {
            return model.values(outputs).enumerate().try_for_each(|(target, value)| {
                // An f32 has all the digits that the network knows, unless the target's values
                // are far larger than their differences.
                let unit = model.in_units(target, 1.0) - model.in_units(target, 0.0);
                let is_large = model.encoding.is_some() && value.abs() > (100.0 * unit).min(1e38);
                let ends = margins
                    .get(target)
                    .into_iter()
                    .flat_map(|margin| [value - margin, value + margin]);
                [value].into_iter().chain(ends).try_for_each(|it| {
                    if is_large { self.number(it) } else { self.number(it as f32) }
                })
            });
        }
        self.text(model.class_at(outputs, *threshold))?;
        let probabilities = probabilities.then(|| model.loss.probabilities(outputs)).flatten();
        probabilities.into_iter().flatten().try_for_each(|it| self.number(it as f32))
    }

    fn cell(&mut self, column: &Column, row: usize) -> Result<()> {
        match column {
            Column::Categories { labels, codes } => {
                self.text(codes[row].map_or("", |it| &labels[it as usize]))
            }
            Column::Numbers(values) if values[row].is_finite() => match values[row] as f32 {
                short if f64::from(short) == values[row] && short.fract() != 0.0 => {
                    self.number(short)
                }
                _ => self.number(values[row]),
            },
            Column::Dates(days) if days[row].is_finite() => {
                let moment = jiff::Timestamp::from_millisecond((days[row] * 864e5).round() as i64)?;
                self.text(moment.to_string().trim_end_matches('Z').trim_end_matches("T00:00:00"))
            }
            _ => self.text(""),
        }
    }

    fn text(&mut self, text: &str) -> Result<()> {
        match &mut self.sink {
            Sink::Csv(csv) => csv.write_field(spreadsheet_safe(text).as_bytes())?,
            Sink::Json(_, object) => {
                drop(object.insert(self.names[object.len()].clone(), text.into()))
            }
        }
        Ok(())
    }

    /// Writes the shortest digits that read back as the same float.
    fn number(&mut self, number: impl std::fmt::Debug) -> Result<()> {
        self.digits.clear();
        write!(self.digits, "{number:?}")?;
        match &mut self.sink {
            Sink::Csv(csv) => csv.write_field(&self.digits)?,
            Sink::Json(_, object) => {
                drop(object.insert(self.names[object.len()].clone(), self.digits.parse()?))
            }
        }
        Ok(())
    }
}

//! How a table's columns become a network's inputs, and its outputs a table's units.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::target_scale::Units;
use crate::network::{Embedding, EmbeddingLevel};

/// The cells of a text file that stand for a missing value.
#[cfg(any(feature = "table", feature = "onnx"))]
pub(crate) const MISSING: [&str; 13] =
    ["", "?", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "Null", "NULL"];

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// `1234.5` or `1,234.5`
    Point,
    /// `1234,5` or `1.234,5`
    Comma,
}

crate::named::named!(Decimal, "decimal mark", Point = "point", Comma = "comma");

/// How to read a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// The first of February.
    DayFirst,
    /// The second of January.
    MonthFirst,
}

crate::named::named!(DateOrder, "date order", DayFirst = "day-first", MonthFirst = "month-first");

/// What was fitted on a table's training rows. It is stored in the model file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Encoding {
    /// Every column of the training file. Without a header, they are named `1`, `2`, ….
    pub(crate) columns: Vec<String>,
    pub(crate) header: bool,
    pub(crate) decimal: Decimal,
    /// The columns in use, in the order of their inputs.
    pub(crate) features: Vec<Feature>,
    pub(crate) targets: Vec<TargetColumn>,
    /// The training file's own codes for a missing value, and its character set if that was named.
    #[serde(default)]
    pub(crate) missing_codes: Vec<String>,
    #[serde(default)]
    pub(crate) charset: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Feature {
    pub column: String,
    #[serde(flatten)]
    pub coding: Coding,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TargetColumn {
    pub column: String,
    /// Classes leave these as they are.
    #[serde(flatten)]
    pub units: Units,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum Coding {
    Number {
        scale: Scale,
    },
    /// Days since 1970 as a number, then a sine and a cosine for each period, in days.
    Date {
        scale: Scale,
        periods: Vec<f64>,
        order: Option<DateOrder>,
    },
    /// An input for each label, and one for missing values if training had any. Any other value
    /// sets none of them. If it is `embedded`, one input holds the number of that one, from 1, or 0.
    Category {
        #[serde(rename = "levels")]
        labels: Vec<String>,
        #[serde(rename = "gap")]
        has_missing: bool,
        #[serde(default)]
        embedded: bool,
    },
}

/// A number's inputs: itself, scaled and softly clipped; a ramp between each two knots; and, if
/// training had missing values, whether it is missing. A missing number counts as `center`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scale {
    /// Taken off in f64 first, for numbers whose differences an f32 would lose.
    pub origin: f64,
    pub center: f32,
    pub spread: f32,
    /// The value that the scaled number approaches but never reaches.
    pub limit: f32,
    pub knots: Vec<f32>,
    #[serde(rename = "gap")]
    pub has_missing: bool,
    /// The lowest and the highest value in training, which format version 1 did not keep.
    #[serde(default)]
    pub range: Option<[f32; 2]>,
    /// Whether one input for an embedding takes the place of the number and its ramps. It is the ramps'
    /// mean, from 0 to 1, and so about the share of the training rows that lie below the number.
    #[serde(default)]
    pub embedded: bool,
}

impl Scale {
    fn width(&self) -> usize {
        (if self.embedded { 0 } else { self.knots.len().max(1) }) + usize::from(self.has_missing)
    }

    fn is_sound(&self) -> bool {
        self.spread > 0.0
            && self.limit > 0.0
            && self.knots.is_sorted_by(|a, b| a < b)
            && (!self.embedded || self.knots.len() > 1)
    }

    fn rank(&self, value: f32) -> f32 {
        let (value, ramps) =
            (if value.is_nan() { self.center } else { value }, self.knots.len() - 1);
        let passed = self.knots[1..ramps].partition_point(|&knot| knot <= value);
        let (start, end) = (self.knots[passed], self.knots[passed + 1]);
        (passed as f32 + ((value - start) / (end - start)).clamp(0.0, 1.0)) / ramps as f32
    }

    fn encode(&self, values: &[f32], inputs: &mut [f32], stride: usize) {
        if self.has_missing {
            fill(values, &mut inputs[self.width() - 1..], stride, |value| value.is_nan().into());
        }
        if self.embedded {
            return;
        }
        let Self { center, spread, limit, .. } = *self;
        let or_center = |value: f32| if value.is_nan() { center } else { value };
        fill(values, inputs, stride, |value| {
            let scaled = ((or_center(value) - center) / spread).clamp(-1e9, 1e9);
            scaled * limit / (limit * limit + scaled * scaled).sqrt()
        });
        for (at, knots) in self.knots.windows(2).enumerate() {
            let (start, length) = (knots[0], knots[1] - knots[0]);
            let ramp = |value| ((or_center(value) - start) / length).clamp(0.0, 1.0) - 0.5;
            fill(values, &mut inputs[1 + at..], stride, ramp);
        }
    }
}

/// The most rows that are encoded at once.
const CHUNK_ROWS: usize = 64;

/// How many rows of this many inputs to encode at once, such that they stay in the L1 cache.
pub(super) fn chunk_rows(width: usize) -> usize {
    (6000 / width).clamp(8, CHUNK_ROWS) / 8 * 8
}

/// Sets one input of each row. The arithmetic has a loop to itself, so that it vectorises.
#[inline(always)]
fn fill(values: &[f32], inputs: &mut [f32], stride: usize, input: impl Fn(f32) -> f32) {
    let mut column = [0.0; CHUNK_ROWS];
    column.iter_mut().zip(values).for_each(|(slot, &value)| *slot = input(value));
    column[..values.len()]
        .iter()
        .enumerate()
        .for_each(|(row, &value)| inputs[row * stride] = value);
}

/// In place of a label's index, for a value that is none of a column's labels.
pub(super) const UNKNOWN: f32 = -1.0;

/// Where a column's inputs lie in a row. Those for an embedding come before all others.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub embedded: Option<usize>,
    pub plain: Range<usize>,
}

/// The place of each of a table's codings.
pub(super) fn places<'a>(codings: impl Iterator<Item = &'a Coding> + Clone) -> Vec<Place> {
    let (mut next, mut end) = (0.., codings.clone().filter(|it| it.is_embedded()).count());
    let place = |coding: &Coding| {
        end += coding.width();
        Place {
            embedded: coding.is_embedded().then(|| next.next()).flatten(),
            plain: end - coding.width()..end,
        }
    };
    codings.map(place).collect()
}

impl Coding {
    pub fn is_embedded(&self) -> bool {
        match self {
            Self::Number { scale } | Self::Date { scale, .. } => scale.embedded,
            Self::Category { embedded, .. } => *embedded,
        }
    }

    /// The cells of each level that embeds it. A category gets more levels, and so more features,
    /// as it has more labels. A number gets a straight line for its trend, and a fine level for its steps.
    fn level_cells(&self) -> Vec<usize> {
        match self {
            Self::Category { labels, has_missing, .. } => {
                let count = labels.len() + usize::from(*has_missing);
                vec![
                    count;
                    if count <= 4 {
                        1
                    } else if count <= 32 {
                        2
                    } else {
                        4
                    }
                ]
            }
            Self::Number { scale } | Self::Date { scale, .. } => vec![1, scale.knots.len() - 1],
        }
    }

    /// How many inputs it has, beside any for an embedding.
    fn width(&self) -> usize {
        match self {
            Self::Number { scale } => scale.width(),
            Self::Date { scale, periods, .. } => scale.width() + 2 * periods.len(),
            Self::Category { embedded: true, .. } => 0,
            Self::Category { labels, has_missing, .. } => labels.len() + usize::from(*has_missing),
        }
    }

    /// Sets its inputs in at most [`chunk_rows`] rows, which lie `stride` apart from the start of
    /// `inputs`. A value is a number less its origin, or the index of a label. NaN is a missing
    /// value, and [`UNKNOWN`] a category that has no input.
    pub fn encode(&self, values: &[f32], inputs: &mut [f32], stride: usize, place: &Place) {
        match (self, place.embedded) {
            (_, None) => {}
            (Self::Number { scale } | Self::Date { scale, .. }, Some(at)) => {
                fill(values, &mut inputs[at..], stride, |value| scale.rank(value));
            }
            (Self::Category { labels, has_missing, .. }, Some(at)) => {
                let missing = if *has_missing { labels.len() as f32 } else { UNKNOWN };
                let number = |value: f32| 1.0 + if value.is_nan() { missing } else { value };
                return fill(values, &mut inputs[at..], stride, number);
            }
        }
        let (width, rows, inputs) =
            (self.width(), values.iter().enumerate(), &mut inputs[place.plain.start..]);
        match self {
            Self::Number { scale } => scale.encode(values, inputs, stride),
            Self::Date { scale, periods, .. } => {
                scale.encode(values, inputs, stride);
                for (row, &value) in rows {
                    let (day, cycles) = (
                        scale.origin + f64::from(value),
                        &mut inputs[row * stride..][scale.width()..width],
                    );
                    for (pair, period) in cycles.as_chunks_mut::<2>().0.iter_mut().zip(periods) {
                        let (sine, cosine) = (day / period * std::f64::consts::TAU).sin_cos();
                        pair.copy_from_slice(&if value.is_nan() {
                            [0.0; 2]
                        } else {
                            [sine as f32, cosine as f32]
                        });
                    }
                }
            }
            Self::Category { labels, has_missing, .. } => {
                for (row, &value) in rows {
                    let own = &mut inputs[row * stride..][..width];
                    own.fill(0.0);
                    if value >= 0.0 {
                        own[value as usize] = 1.0;
                    } else if value.is_nan() && *has_missing {
                        own[labels.len()] = 1.0;
                    }
                }
            }
        }
    }
}

impl std::fmt::Display for Coding {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (kind, has_missing) = match self {
            Self::Number { scale } => ("number".into(), scale.has_missing),
            Self::Date { scale, .. } => ("date".into(), scale.has_missing),
            Self::Category { labels, has_missing, .. } => {
                (format!("category of {}", labels.len()), *has_missing)
            }
        };
        write!(formatter, "{kind}{}", if has_missing { ", with missing values" } else { "" })
    }
}

impl Encoding {
    /// How many inputs a row becomes.
    pub fn width(&self) -> usize {
        self.features
            .iter()
            .map(|it| it.coding.width() + usize::from(it.coding.is_embedded()))
            .sum()
    }

    /// Where each feature's inputs lie.
    pub(crate) fn places(&self) -> Vec<Place> {
        places(self.features.iter().map(|feature| &feature.coding))
    }

    /// What a network needs for the first inputs, if any are for an embedding.
    pub fn embedding(&self) -> Option<Embedding> {
        let codings = self.features.iter().map(|it| &it.coding).filter(|it| it.is_embedded());
        let levels = codings.enumerate().flat_map(|(input, coding)| {
            let is_category = matches!(coding, Coding::Category { .. });
            coding.level_cells().into_iter().map(move |cells| EmbeddingLevel {
                input,
                cells,
                is_category,
            })
        });
        Some(Embedding { features: 4, levels: levels.collect() }).filter(|it| !it.levels.is_empty())
    }

    /// The names of the target columns.
    pub fn targets(&self) -> impl Iterator<Item = &str> {
        self.targets.iter().map(|target| target.column.as_str())
    }

    /// The names of all the training table's columns, used or not.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// Whether those names are the table's own. If not, columns are matched by position.
    pub fn has_header(&self) -> bool {
        self.header
    }

    /// The names of the columns that are taken as dates.
    pub fn dates(&self) -> impl Iterator<Item = &str> {
        let dates = self.features.iter().filter(|it| matches!(it.coding, Coding::Date { .. }));
        dates.map(|feature| feature.column.as_str())
    }

    /// Each column in use, with what it is taken as.
    pub fn features(&self) -> impl Iterator<Item = (&str, String)> {
        self.features.iter().map(|feature| (feature.column.as_str(), feature.coding.to_string()))
    }

    /// Whether it can be applied, which a file cannot be trusted to ensure.
    pub(crate) fn is_sound(&self) -> bool {
        let sound = |feature: &Feature| match &feature.coding {
            Coding::Number { scale } => scale.is_sound(),
            Coding::Date { scale, periods, .. } => {
                scale.is_sound() && periods.iter().all(|&period| period > 0.0)
            }
            Coding::Category { .. } => true,
        };
        self.features.iter().all(sound)
            && self.targets.iter().all(|target| target.units.spread > 0.0)
    }
}

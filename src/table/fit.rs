//! Fitting one column's coding on the training rows.

use super::cells::{Dictionary, Kind};
use super::encoding::{Coding, Scale, UNKNOWN};

/// Rows from which quantiles are taken: so many for each ramp, and at least for four.
const SAMPLE_PER_RAMP: usize = 625;
/// In interquartile ranges from the median, where a number's soft clipping levels off.
const LIMIT: f32 = 3.0;
/// The same for a linear model: so far out that nothing is clipped.
const NO_LIMIT: f32 = 1e15;

/// What a pass over all of a column's training rows has found.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub low: f32,
    pub high: f32,
    pub has_missing: bool,
}

impl Extent {
    pub const EMPTY: Self = Self { low: f32::MAX, high: f32::MIN, has_missing: false };

    #[inline]
    pub fn of(value: f32) -> Self {
        Self { low: value, high: value, has_missing: value.is_nan() }
    }

    /// A NaN in `other` leaves the range as it is.
    #[inline]
    pub fn join(self, other: Self) -> Self {
        Self {
            low: if other.low < self.low { other.low } else { self.low },
            high: if other.high > self.high { other.high } else { self.high },
            has_missing: self.has_missing | other.has_missing,
        }
    }
}

/// The kind of network that a table is encoded for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Consumer {
    /// Layers alone.
    Plain,
    /// Layers after an embedding.
    Embedding,
    /// One in which each number must stay a straight line of itself. It may embed categories.
    Linear { embeds: bool },
}

/// How finely a column is encoded. Without an embedding, that shrinks as a table grows, so that
/// memory stays bounded.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    ramps: usize,
    labels: usize,
    linear: bool,
    embeds: bool,
}

impl Budget {
    pub fn new(rows: usize, columns: usize, consumer: Consumer) -> Self {
        let (affordable, columns) = ((16 << 20) / (rows * columns).max(1), columns.max(1));
        let linear = matches!(consumer, Consumer::Linear { .. });
        let embeds = matches!(consumer, Consumer::Embedding | Consumer::Linear { embeds: true });
        let ramps = match embeds {
            _ if linear => 0,
            true if columns > 500 => 0,
            true => (rows / 80).clamp(4, 128),
            false => (rows / 160).clamp(4, 32).min(affordable).min(1024 / columns),
        };
        let labels = if embeds { usize::MAX } else { affordable.clamp(64, 256) };
        Self { ramps: if ramps < 2 { 0 } else { ramps }, labels, linear, embeds }
    }
}

/// A column's coding, and for a category, the index among its labels that each code becomes.
pub(super) struct Fitted {
    pub coding: Coding,
    pub indices: Vec<f32>,
    /// How many rarer labels there was no room for.
    pub dropped: usize,
}

/// `value` gives each of the training rows. An error says why the column is left out.
pub(super) fn fit(
    kind: &Kind,
    rows: usize,
    value: impl Fn(usize) -> f32,
    extent: Extent,
    budget: Budget,
) -> Result<Fitted, &'static str> {
    let coding = match kind {
        Kind::Blank => return Err("empty"),
        Kind::LeftOut(reason) => return Err(reason),
        Kind::Category(dictionary) => {
            return category(dictionary, (0..rows).map(value), extent.has_missing, budget);
        }
        Kind::Number { origin } => Coding::Number {
            scale: scale(*origin, &sorted_sample(rows, value, budget), extent, budget)?,
        },
        Kind::Date { origin } => {
            let days = sorted_sample(rows, value, budget);
            let scale = scale(*origin, &days, extent, budget)?;
            // A cycle is of use only if the rows go round a good part of it.
            let (span, timed) = (
                f64::from(days[days.len() - 1] - days[0]),
                days.iter().any(|day| day.fract() != 0.0),
            );
            let periods = [
                (365.2425, span > 180.0),
                (30.436875, span > 60.0),
                (7.0, span > 7.0),
                (3.5, span > 7.0),
                (1.0, timed),
                (0.5, timed),
            ];
            Coding::Date {
                scale,
                periods: periods.iter().filter(|it| it.1).map(|it| it.0).collect(),
                order: None,
            }
        }
    };
    Ok(Fitted { coding, indices: Vec::new(), dropped: 0 })
}

/// Evenly spaced values, or all of them if those show no variation.
fn sorted_sample(rows: usize, value: impl Fn(usize) -> f32, budget: Budget) -> Vec<f32> {
    let take = |step: usize| {
        let mut sample: Vec<f32> =
            (0..rows).step_by(step).map(&value).filter(|value| !value.is_nan()).collect();
        sample.sort_unstable_by_key(|&value| sort_key(value));
        sample
    };
    // The step is odd because rows often come in pairs, and an even one would see only one of each.
    let mut sample = Vec::new();
    for size in [SAMPLE_PER_RAMP * budget.ramps.clamp(4, 32), SAMPLE_PER_RAMP * 32, rows + 1] {
        sample = take((rows / size) | 1);
        // A column that is mostly one value needs a closer look for its others.
        let varied = sample.get(sample.len() / 4) != sample.get(3 * sample.len() / 4);
        if varied || (size >= SAMPLE_PER_RAMP * 32 && sample.first() != sample.last()) {
            break;
        }
    }
    sample
}

/// An integer that sorts as the float does, and faster.
fn sort_key(value: f32) -> i32 {
    let bits = value.to_bits() as i32;
    bits ^ ((bits >> 31) & i32::MAX)
}

fn scale(
    origin: f64,
    sorted: &[f32],
    extent: Extent,
    budget: Budget,
) -> Result<Scale, &'static str> {
    let (&low, &high) = sorted.first().zip(sorted.last()).ok_or("empty")?;
    if low == high && !extent.has_missing {
        return Err("constant");
    }
    let quantile =
        |sorted: &[f32], share: f64| sorted[((sorted.len() - 1) as f64 * share).round() as usize];
    let center = quantile(sorted, 0.5);
    let usual = match budget.linear {
        // With nothing to clip a long tail, the spread has to allow for it.
        true => {
            let squares = sorted.iter().map(|&value| f64::from(value - center).powi(2));
            (squares.sum::<f64>() / sorted.len() as f64).sqrt() as f32
        }
        false => quantile(sorted, 0.75) - quantile(sorted, 0.25),
    };
    let spreads = [usual, (high - low) / 2.0];
    let spread = spreads.into_iter().find(|spread| spread.is_normal()).unwrap_or(1.0);

    // Knots lie at quantiles. A value that fills many of them, as the 0 of a sparse column does,
    // is first thinned to one bin's share, so that the rest of the column is still resolved.
    let mut thinned: Vec<f32> = sorted.to_vec();
    for _ in 0..3 {
        let cap = (thinned.len() / budget.ramps.max(1)).max(1);
        thinned = thinned
            .chunk_by(|a, b| a == b)
            .flat_map(|run| &run[..run.len().min(cap)])
            .copied()
            .collect();
    }
    let mut knots: Vec<f32> = (0..=budget.ramps)
        .map(|knot| quantile(&thinned, knot as f64 / budget.ramps.max(1) as f64))
        .collect();
    knots.dedup();
    if knots.len() < 3 {
        knots.clear();
    }
    let (limit, range) =
        (if budget.linear { NO_LIMIT } else { LIMIT }, Some([extent.low, extent.high]));
    let embedded = budget.embeds && !knots.is_empty();
    Ok(Scale {
        embedded,
        origin,
        center,
        spread,
        limit,
        knots,
        has_missing: extent.has_missing,
        range,
    })
}

fn category(
    dictionary: &Dictionary,
    values: impl Iterator<Item = f32>,
    has_missing: bool,
    budget: Budget,
) -> Result<Fitted, &'static str> {
    let texts = &dictionary.labels;
    let mut counts = vec![0usize; texts.len()];
    values.filter(|&value| value >= 0.0).for_each(|value| counts[value as usize] += 1);
    let mut kept: Vec<usize> = (0..texts.len()).filter(|&number| counts[number] > 0).collect();
    if kept.len() + usize::from(has_missing) < 2 {
        return Err("constant");
    }
    kept.sort_by_key(|&number| (std::cmp::Reverse(counts[number]), &texts[number]));
    let dropped = kept.len().saturating_sub(budget.labels);
    kept.truncate(budget.labels);
    let mut indices = vec![UNKNOWN; texts.len()];
    kept.iter().enumerate().for_each(|(index, &number)| indices[number] = index as f32);
    Ok(Fitted {
        coding: Coding::Category {
            labels: kept.iter().map(|&number| texts[number].clone()).collect(),
            has_missing,
            // Two values are one number's worth of information.
            embedded: budget.embeds && kept.len() + usize::from(has_missing) > 2,
        },
        indices,
        dropped,
    })
}

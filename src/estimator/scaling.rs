//! Standardising arrays for a run, and folding that into the network's first and last layer, so
//! that the model takes and gives raw values.

use crate::network::{Activation, Architecture, Dataset, Matrix, Parameters, Targets};
use crate::table::{Outliers, Units};
use crate::{Error, Result};

/// The units of each input column and of each target. Either list is empty if those stay as they are.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Scaling {
    inputs: Vec<Units>,
    pub targets: Vec<Units>,
    /// How many inputs a lookup takes as they are, and how many features it gives for them.
    looked_up: (usize, usize),
}

impl Scaling {
    /// Fits the rows `train` of `data`. Targets are scaled if `outliers` says how.
    pub fn fit(
        data: &Dataset,
        train: &[usize],
        network: &Architecture,
        scales_inputs: bool,
        outliers: Option<Outliers>,
    ) -> Result<Self> {
        let mut scaling = Self { looked_up: network.looked_up(), ..Self::default() };
        // Only what is linear can be folded in, and neither a sine nor a final activation is.
        if scales_inputs && network.frequencies() == 0 && scaling.looked_up.0 < data.columns() {
            scaling.inputs = input_units(data, train);
            scaling.inputs[..scaling.looked_up.0].fill(Units::SAME);
        }
        let is_bare =
            network.layers().last().is_some_and(|it| it.activation == Activation::Identity);
        if let (Targets::Values(values), Some(outliers), true) = (data.targets(), outliers, is_bare)
        {
            for target in 0..values.columns() {
                let column: Vec<f64> = values.iter().map(|row| row[target].into()).collect();
                // Among many targets, such as a picture's pixels, some are bound to look odd.
                let outliers = if values.columns() > 16 { Outliers::Include } else { outliers };
                scaling.targets.push(Units::fit(&column, train, outliers).map_err(
                    |(row, fault)| {
                        let remedy = "correct it, or name a `loss` if it is real";
                        Error::Data(format!("in row {}, the target {fault}\n  {remedy}", row + 1))
                    },
                )?);
            }
        }
        Ok(scaling)
    }

    /// Whether it can be applied to a network's rows, which a file cannot be trusted to ensure.
    pub fn suits(&self, network: &Architecture) -> bool {
        let fits = |units: &[Units], count: usize| {
            [0, count].contains(&units.len()) && units.iter().all(|it| it.spread > 0.0)
        };
        self.looked_up == network.looked_up()
            && fits(&self.inputs, network.inputs())
            && fits(&self.targets, network.outputs())
    }

    pub fn is_on(&self) -> bool {
        !(self.inputs.is_empty() && self.targets.is_empty())
    }

    pub fn apply(&self, data: Dataset) -> Result<Dataset> {
        if !self.is_on() {
            return Ok(data);
        }
        let scale = |matrix: &mut Matrix, units: &[Units]| {
            let rows = matrix
                .values_mut()
                .chunks_exact_mut(units.len().max(1))
                .filter(|_| !units.is_empty());
            for row in rows {
                row.iter_mut()
                    .zip(units)
                    .for_each(|(value, units)| *value = units.scale((*value).into()) as f32);
            }
        };
        data.transformed(|inputs, targets| {
            scale(inputs, &self.inputs);
            if let Targets::Values(values) = targets {
                scale(values, &self.targets);
            }
        })
    }

    /// The units of what the first layer sees.
    fn features(&self) -> Vec<Units> {
        let (taken, given) = self.looked_up;
        self.inputs
            .get(taken..)
            .map_or(Vec::new(), |passed| [&vec![Units::SAME; given], passed].concat())
    }

    /// From weights for scaled values to weights for raw ones.
    pub fn fold(&self, parameters: &Parameters) -> Parameters {
        compose(parameters, &inverse(&self.features()), &self.targets)
    }

    /// The other way: the same answers, from scaled values.
    pub fn unfold(&self, parameters: &Parameters) -> Parameters {
        compose(parameters, &self.features(), &inverse(&self.targets))
    }
}

/// Units whose `unscale` is the `scale` of these.
fn inverse(units: &[Units]) -> Vec<Units> {
    units
        .iter()
        .map(|it| Units { center: -it.center / it.spread, spread: it.spread.recip() })
        .collect()
}

/// The network that unscales its inputs by `before`, runs this one, and unscales its outputs by `after`.
fn compose(parameters: &Parameters, before: &[Units], after: &[Units]) -> Parameters {
    let (mut composed, last) = (parameters.clone(), parameters.shapes().len() - 1);
    for (layer, &(units, inputs)) in parameters.shapes().iter().enumerate() {
        let before = if layer == 0 { before } else { &[] };
        let after = if layer == last { after } else { &[] };
        for unit in (0..units).filter(|_| !(before.is_empty() && after.is_empty())) {
            let (output, mut bias) =
                (after.get(unit).unwrap_or(&Units::SAME), f64::from(parameters.bias(layer)[unit]));
            for (at, weight) in
                composed.weights_mut(layer)[unit * inputs..][..inputs].iter_mut().enumerate()
            {
                let input = before.get(at).unwrap_or(&Units::SAME);
                bias += f64::from(*weight) * input.center;
                *weight = (f64::from(*weight) * input.spread * output.spread) as f32;
            }
            composed.bias_mut(layer)[unit] = output.unscale(bias) as f32;
        }
    }
    composed
}

/// Each column's mean and deviation; or one pair for all, if the columns are on one scale already.
fn input_units(data: &Dataset, train: &[usize]) -> Vec<Units> {
    // Sums are taken from the first row, or a large offset would cancel the deviation.
    let (first, count) = (data.input(train[0]), train.len() as f64);
    let (mut sums, mut squares) = (vec![0.0; first.len()], vec![0.0; first.len()]);
    let (mut lows, mut highs) = (first.to_vec(), first.to_vec());
    for row in train.iter().map(|&row| data.input(row)) {
        for at in 0..first.len() {
            let offset = f64::from(row[at] - first[at]);
            (sums[at], squares[at]) = (sums[at] + offset, squares[at] + offset * offset);
            (lows[at], highs[at]) = (lows[at].min(row[at]), highs[at].max(row[at]));
        }
    }
    let moments = |at: usize| {
        let mean = sums[at] / count;
        (f64::from(first[at]) + mean, (squares[at] / count - mean * mean).max(0.0))
    };
    let mut moments: Vec<(f64, f64)> = (0..first.len()).map(moments).collect();
    // As with pixels, most columns may span the whole range. The others are then nearly constant
    // because they matter little, and scaling each up would magnify noise.
    let (low, high) = (
        lows.iter().copied().fold(f32::MAX, f32::min),
        highs.iter().copied().fold(f32::MIN, f32::max),
    );
    let spanning = lows.iter().zip(&highs).filter(|&(&a, &b)| b - a >= 0.9 * (high - low)).count();
    if first.len() >= 16 && 2 * spanning > first.len() {
        let variance = moments.iter().map(|it| it.1).sum::<f64>() / first.len() as f64;
        moments.iter_mut().for_each(|it| it.1 = variance);
    }
    let units = |(center, variance): (f64, f64)| {
        // A constant column gets a spread that keeps its folded weight harmless.
        let spread = variance.sqrt();
        Units {
            center,
            spread: if spread > 1e-6 * center.abs() { spread } else { center.abs().max(1.0) },
        }
    };
    moments.into_iter().map(units).collect()
}

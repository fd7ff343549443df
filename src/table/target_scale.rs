//! Standardising numeric targets, and noticing a value that would swamp the others.

use serde::{Deserialize, Serialize};

/// A scaled value `y` stands for `center + spread·y`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Units {
    pub center: f64,
    pub spread: f64,
}

/// What to do about a few values that lie far beyond all the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outliers {
    /// They are most likely a slip, or a code for a missing value.
    Refuse,
    /// They count like any others.
    Include,
    /// They are trained on, by a loss that is robust to them, but do not decide the scale.
    Ignore,
}

impl Units {
    pub const SAME: Self = Self { center: 0.0, spread: 1.0 };

    pub fn scale(self, value: f64) -> f64 {
        (value - self.center) / self.spread
    }

    pub fn unscale(self, scaled: f64) -> f64 {
        self.center + self.spread * scaled
    }

    /// The mean and the deviation of the rows `train`; a constant gets a deviation of 1. The error
    /// is the row of an outlier, and what is wrong with it.
    pub fn fit(
        values: &[f64],
        train: &[usize],
        outliers: Outliers,
    ) -> Result<Self, (usize, String)> {
        let (middle, reach) = bulk(values);
        let is_usual = |&row: &usize| (values[row] - middle).abs() <= reach;
        if outliers == Outliers::Refuse
            && let Some(row) = (0..values.len()).find(|row| !is_usual(row))
        {
            let usual = (0..values.len()).filter(is_usual).map(|row| values[row]);
            let (low, high) = (usual.clone().fold(middle, f64::min), usual.fold(middle, f64::max));
            let value = values[row];
            return Err((
                row,
                format!("holds {value}, but its other values lie from {low} to {high}"),
            ));
        }
        let rows = || train.iter().filter(|row| outliers == Outliers::Include || is_usual(row));
        let count = rows().count().max(1) as f64;
        let center = rows().map(|&row| values[row]).sum::<f64>() / count;
        let spread =
            (rows().map(|&row| (values[row] - center).powi(2)).sum::<f64>() / count).sqrt();
        Ok(Self { center, spread: if spread > 0.0 { spread } else { 1.0 } })
    }
}

/// The median, and how far from it the values lie that are not outliers.
///
/// Outliers are at most three different values beyond a wide empty stretch. A heavy tail has no
/// such stretch: each of its largest values is within a few times the next.
fn bulk(values: &[f64]) -> (f64, f64) {
    let middle = *values.to_vec().select_nth_unstable_by(values.len() / 2, f64::total_cmp).1;
    let distance = |value: f64| (value - middle).abs();
    // The different values that lie furthest out, furthest first.
    let mut furthest: Vec<f64> = Vec::new();
    for &value in values {
        if furthest.get(12).is_none_or(|&last| distance(value) > distance(last))
            && !furthest.contains(&value)
        {
            furthest.insert(furthest.partition_point(|&it| distance(it) >= distance(value)), value);
            furthest.truncate(13);
        }
    }
    let is_cut = |&count: &usize| {
        let (outer, others) = (furthest[count - 1], furthest.len() - count);
        let ratio = distance(outer) / distance(furthest[count]);
        // 999 and -9999 are the usual codes, so less is asked of them.
        let nines =
            outer.abs() > 90.0 && outer.abs().to_string().chars().all(|it| "9.".contains(it));
        (ratio > 50.0 && others >= 10) || (nines && ratio > 10.0 && others >= 3)
    };
    let cut = (1..furthest.len().min(4)).rev().find(is_cut);
    (middle, cut.map_or(f64::INFINITY, |count| distance(furthest[count])))
}

#[test]
fn a_code_is_an_outlier_but_a_heavy_tail_is_not() {
    let refused =
        |values: Vec<f64>| Units::fit(&values, &[0, 1], Outliers::Refuse).err().map(|it| it.0);
    let with = |count: u32, extra: f64| (0..count).map(f64::from).chain([extra]).collect();
    assert_eq!(refused(with(100, 1e6)), Some(100));
    assert_eq!(refused(with(5, -999.0)), Some(5));
    assert_eq!(refused(with(100, 999.0 / 2.0)), None);
    assert_eq!(refused((1..2000).map(|rank| 1e7 / f64::from(rank * rank)).collect()), None);
    assert_eq!(refused([0.0; 500].into_iter().chain([1e4, 3e4]).collect()), None);
}

//! Scores that look at how sure a classifier is, and not only at its answer.

use serde::Serialize;

/// The thresholds that get a line in the table, and the most points in a curve.
const THRESHOLDS: [f64; 11] = [0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9];
const CURVE_POINTS: usize = 200;

/// How well rows of the second of two classes are ranked above those of the first.
#[derive(Clone, Debug, PartialEq)]
pub struct Ranking {
    /// The probability that a row of the second is above a row of the first, with ties counting half.
    pub roc_auc: f64,
    /// The mean, over rows of the second, of the precision among the rows at least as high.
    pub average_precision: f64,
    /// (recall, precision), from the highest rows down.
    pub curve: Vec<(f64, f64)>,
    /// What some thresholds give, if the outputs are the logits of probabilities.
    pub thresholds: Vec<Threshold>,
}

/// What comes of answering the second class wherever its probability reaches a threshold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Threshold {
    /// The probability.
    pub threshold: f64,
    /// The rows that reach it.
    pub rows: usize,
    /// The share of those that belong to the class, unless there are none.
    pub precision: Option<f64>,
    /// The share of the class's rows that are among them.
    pub recall: f64,
}

impl Ranking {
    /// From each row's margin for the second class, and whether it belongs to it. Both must occur.
    pub(super) fn new(mut rows: Vec<(f32, bool)>, are_logits: bool) -> Self {
        rows.sort_by(|a, b| b.0.total_cmp(&a.0));
        let hits = |rows: &[(f32, bool)]| rows.iter().filter(|row| row.1).count() as f64;
        let (all, mut curve) = (hits(&rows), Vec::new());
        let (mut found, mut passed, mut in_order, mut precisions) = (0.0, 0.0, 0.0, 0.0);
        for tied in rows.chunk_by(|a, b| a.0 == b.0) {
            let own = hits(tied);
            in_order += (tied.len() as f64 - own) * (found + own / 2.0);
            (found, passed) = (found + own, passed + tied.len() as f64);
            precisions += own * found / passed;
            curve.extend((own > 0.0).then_some((found / all, found / passed)));
        }
        let at = |threshold: f64| {
            let reached = &rows[..rows
                .partition_point(|row| f64::from(row.0) >= (threshold / (1.0 - threshold)).ln())];
            let precision = (!reached.is_empty()).then(|| hits(reached) / reached.len() as f64);
            Threshold { threshold, rows: reached.len(), precision, recall: hits(reached) / all }
        };
        Self {
            roc_auc: in_order / (all * (passed - all)),
            average_precision: precisions / all,
            curve: curve
                .iter()
                .rev()
                .step_by(curve.len() / CURVE_POINTS + 1)
                .rev()
                .copied()
                .collect(),
            thresholds: THRESHOLDS.into_iter().filter(|_| are_logits).map(at).collect(),
        }
    }
}

/// (probability given, share that came true) for ten bins of probability, where a bin has rows
/// enough to tell. It takes each row's probability, and whether it came true.
pub(super) fn reliability(rows: impl Iterator<Item = (f64, bool)>) -> Vec<(f64, f64)> {
    let mut bins = [(0.0, 0.0, 0.0); 10];
    for (probability, is_true) in rows {
        let bin = &mut bins[((10.0 * probability) as usize).min(9)];
        *bin = (bin.0 + 1.0, bin.1 + probability, bin.2 + f64::from(is_true));
    }
    bins.iter()
        .filter(|bin| bin.0 >= 5.0)
        .map(|(rows, given, came)| (given / rows, came / rows))
        .collect()
}

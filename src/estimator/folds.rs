//! Sharing rows out among the folds of a cross-validation.

use std::cmp::Reverse;

use rand::seq::SliceRandom;

use crate::Result;
use crate::error::ensure;
use crate::network::random::{Purpose, generator};
use crate::network::{Dataset, Targets};
use crate::table::Ties;

/// For each of `count` folds: all other rows, and its own.
pub(super) fn split(
    data: &Dataset,
    ties: &Ties,
    count: usize,
    seed: u64,
) -> Result<Vec<(Dataset, Dataset)>> {
    let mut rows: Vec<usize> = (0..data.rows()).collect();
    rows.shuffle(&mut generator(seed, Purpose::Split));
    let mut folds = vec![0; rows.len()];
    let (parts, noun) = match ties {
        Ties::None => {
            // Dealt out in the order of their targets, the rows give each fold the same mixture.
            match data.targets() {
                Targets::Classes(labels) => rows.sort_by_key(|&row| labels[row]),
                Targets::Values(values) => {
                    rows.sort_by(|&a, &b| values.row(a)[0].total_cmp(&values.row(b)[0]))
                }
            }
            rows.iter().enumerate().for_each(|(at, &row)| folds[row] = at % count);
            (rows.len(), "rows")
        }
        Ties::Groups(groups) => {
            rows.sort_by_key(|&row| groups[row]);
            let mut members: Vec<&[usize]> =
                rows.chunk_by(|&a, &b| groups[a] == groups[b]).collect();
            members.shuffle(&mut generator(seed, Purpose::Split));
            members.sort_by_key(|rows| Reverse(rows.len()));
            let mut sizes = vec![0; count];
            for rows in &members {
                let smallest = (0..count).min_by_key(|&fold| sizes[fold]).unwrap_or(0);
                rows.iter().for_each(|&row| folds[row] = smallest);
                sizes[smallest] += rows.len();
            }
            (members.len(), "groups")
        }
        Ties::Times(times) => {
            rows.sort_by(|&a, &b| times[a].total_cmp(&times[b]));
            let moments: Vec<&[usize]> = rows.chunk_by(|&a, &b| times[a] == times[b]).collect();
            // Stretches of about equal length, each with at least one moment. The last is the latest.
            let (mut fold, mut passed) = (0, 0);
            for (at, own) in moments.iter().enumerate() {
                let is_due =
                    passed * count >= (fold + 1) * rows.len() || moments.len() - at < count - fold;
                fold += usize::from(at > 0 && fold + 1 < count && is_due);
                own.iter().for_each(|&row| folds[row] = fold);
                passed += own.len();
            }
            (moments.len(), "different times")
        }
    };
    ensure!(
        parts >= count,
        Data,
        "{count} folds need as many {noun}, and there are {parts}\n  lower `folds`"
    );
    let side = |fold: usize, own: bool| {
        data.select((0..folds.len()).filter(|&row| (folds[row] == fold) == own))
    };
    (0..count).map(|fold| Ok((side(fold, false)?, side(fold, true)?))).collect()
}

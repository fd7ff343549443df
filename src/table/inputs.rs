//! Putting new rows through an encoding, and counting what training never saw.

use crate::platform::parallel::*;

use super::encoding::{Coding, Encoding, UNKNOWN, chunk_rows};
use super::frame::Column;
use crate::network::Matrix;

/// What one column has held that its training rows did not.
#[derive(Clone, Debug, Default)]
pub(crate) struct Oddities {
    /// Categories that have no input, and the first of them.
    pub unknown: usize,
    pub example: Option<String>,
    /// Values that lie outside the training range by more than its width.
    pub far: usize,
    /// Missing values, where training had none.
    pub missing: usize,
}

impl Encoding {
    /// The inputs for a column of each feature, whose labels are spelled as the encoding's are.
    pub(crate) fn encode(&self, columns: &[Column], oddities: &mut [Oddities]) -> Matrix {
        let each = self.features.par_iter().zip(columns).zip(oddities);
        let cells: Vec<Vec<f32>> =
            each.map(|((it, column), odd)| cells(&it.coding, column, odd)).collect();
        let mut inputs = Matrix::zeros(columns[0].rows(), self.width());
        let (width, chunk) = (self.width(), chunk_rows(self.width()));
        let places = self.places();
        inputs.values_mut().par_chunks_mut(chunk * width).enumerate().for_each(
            |(index, inputs)| {
                let rows = index * chunk..index * chunk + inputs.len() / width;
                for ((feature, cells), place) in self.features.iter().zip(&cells).zip(&places) {
                    feature.coding.encode(&cells[rows.clone()], inputs, width, place);
                }
            },
        );
        inputs
    }

    /// What a user should know of the rows that have been encoded.
    pub(crate) fn describe(&self, oddities: &[Oddities]) -> Vec<String> {
        const MOST: usize = 30;
        let mut notes = Vec::new();
        for (feature, Oddities { unknown, example, far, missing }) in
            self.features.iter().zip(oddities)
        {
            let mut note =
                |text: String| notes.push(format!("column {:?}: {text}", feature.column));
            if let Some(example) = example {
                note(format!(
                    "the model has no category for {unknown} of its cells, such as {example:?}"
                ));
            }
            if *far > 0 {
                note(format!("{far} of its values lie far outside the training range"));
            }
            if *missing > 0 {
                note(format!("{missing} of its values are missing, and none was in training"));
            }
        }
        if notes.len() > MOST + 1 {
            let more = notes.split_off(MOST).len();
            notes.push(format!("and {more} more notes like these"));
        }
        notes
    }
}

/// A column as [`Coding::encode`] takes it.
fn cells(coding: &Coding, column: &Column, oddities: &mut Oddities) -> Vec<f32> {
    let (cells, had_missing): (Vec<f32>, bool) = match (coding, column) {
        (Coding::Number { scale }, Column::Numbers(values))
        | (Coding::Date { scale, .. }, Column::Dates(values)) => {
            let cells: Vec<f32> =
                values.iter().map(|value| (value - scale.origin) as f32).collect();
            let knots =
                scale.knots.first().zip(scale.knots.last()).map(|(&low, &high)| [low, high]);
            if let Some([low, high]) = scale.range.or(knots) {
                let is_far = |&&cell: &&f32| cell < 2.0 * low - high || cell > 2.0 * high - low;
                oddities.far += cells.iter().filter(is_far).count();
            }
            (cells, scale.has_missing)
        }
        (
            Coding::Category { labels: known, has_missing, .. },
            Column::Categories { labels, codes },
        ) => {
            let known: std::collections::HashMap<_, _> = known.iter().zip(0u32..).collect();
            let index = |label| known.get(label).map_or(UNKNOWN, |&index| index as f32);
            let indices: Vec<f32> = labels.iter().map(index).collect();
            let mut unknown =
                codes.iter().flatten().filter(|&&code| indices[code as usize] == UNKNOWN);
            if let Some(&first) = unknown.next() {
                oddities.unknown += 1 + unknown.count();
                oddities.example.get_or_insert_with(|| labels[first as usize].clone());
            }
            let cell = |code: &Option<u32>| code.map_or(f32::NAN, |code| indices[code as usize]);
            (codes.iter().map(cell).collect(), *has_missing)
        }
        _ => unreachable!("a reader gives each column the type that is asked of it"),
    };
    if !had_missing {
        oddities.missing += cells.iter().filter(|cell| cell.is_nan()).count();
    }
    cells
}

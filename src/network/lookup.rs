//! Trainable inputs. A row's first inputs pick some entries from each level of a table of
//! parameters, and the first layer sees their weighted sums. The backward pass scatters into the
//! same entries, and the optimizer moves only those.

use super::level::{Level, Span, corner_weight};
use super::real::Real;

/// A network's trainable inputs as the backends see them. Without any, it has no levels.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lookup {
    pub levels: Vec<Level>,
    /// The coordinates that each level reads.
    pub dimensions: usize,
    /// The numbers in an entry.
    pub features: usize,
}

/// One corner of the cell that a row lies in.
pub(crate) struct Corner<'a, T> {
    /// Where its entry's numbers start in the table, and where their sums start in layer 0.
    pub parameter: usize,
    pub feature: usize,
    /// The inputs that chose it start here.
    pub input: usize,
    cell: &'a [Span<T>],
    number: usize,
}

impl<T: Real> Corner<'_, T> {
    /// As [`corner_weight`].
    #[inline(always)]
    pub fn weight(&self, by: Option<usize>) -> T {
        corner_weight(self.cell, self.number, by)
    }
}

impl Lookup {
    pub fn is_on(&self) -> bool {
        !self.levels.is_empty()
    }

    /// How many of a row's inputs it takes.
    pub fn inputs(&self) -> usize {
        self.levels.last().map_or(0, |last| last.input as usize + self.dimensions)
    }

    /// How many features it gives the first layer.
    pub fn width(&self) -> usize {
        self.levels.len() * self.features
    }

    pub fn entries(&self) -> usize {
        self.levels.iter().map(|level| level.entries as usize).sum()
    }

    /// The entries that a row reads.
    pub fn corners(&self) -> usize {
        self.levels.len() << self.dimensions
    }

    /// Calls `visit` with each of those.
    #[inline(always)]
    pub fn each_corner<T: Real>(&self, row: &[f32], mut visit: impl FnMut(Corner<'_, T>)) {
        for (index, level) in self.levels.iter().enumerate() {
            let (input, last) = (level.input as usize, self.dimensions - 1);
            let spans =
                [0, 1, 2, 3].map(|axis| level.span(axis.min(last), row[input + axis.min(last)]));
            let (cell, feature) = (&spans[..self.dimensions], index * self.features);
            for number in 0..1 << self.dimensions {
                let parameter = (level.start + level.entry(cell, number)) as usize * self.features;
                visit(Corner { parameter, feature, input, cell, number });
            }
        }
    }

    /// Turns the derivative by layer 0 into that by a row's inputs: back through the table for
    /// the first ones, and through any frequency encoding for the others.
    #[inline(always)]
    pub fn input_gradient<T: Real>(
        &self,
        table: &[f32],
        row: &[f32],
        by_feature: &[T],
        by_input: &mut [T],
    ) {
        let (taken, passed) = by_input.split_at_mut(self.inputs());
        taken.fill(T::ZERO);
        self.each_corner(row, |corner: Corner<'_, T>| {
            let terms = table[corner.parameter..][..self.features]
                .iter()
                .zip(&by_feature[corner.feature..]);
            let by_weight = terms.fold(T::ZERO, |sum, (&entry, &by)| sum + by * entry.into());
            for (axis, sum) in taken[corner.input..][..self.dimensions].iter_mut().enumerate() {
                *sum = *sum + by_weight * corner.weight(Some(axis));
            }
        });
        super::frequency::input_gradient(
            &row[self.inputs()..],
            &by_feature[self.width()..],
            passed,
        );
    }
}

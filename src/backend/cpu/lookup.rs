//! Trainable inputs on the CPU. Rows go through one level at a time, so that its entries stay in
//! cache, and sixteen at a time, so that finding their corners vectorises.
//!
//! On the way back a thread takes whole levels. Each is summed in the order of the rows, so the
//! result does not depend on the threads.

use crate::platform::parallel::*;

use super::elementwise::vectorized;
use super::worker::Worker;
use crate::network::level::{Level, Span, corner_weight};
use crate::network::real::choose;
use crate::network::{Lookup, Update};

pub(super) const LANES: usize = 16;

/// Calls a function that is generic over a lookup's dimensions and features.
macro_rules! specialized {
    ($lookup:expr, $function:ident $arguments:tt) => {
        match $lookup.dimensions {
            1 => specialized!($lookup, 1, $function $arguments),
            2 => specialized!($lookup, 2, $function $arguments),
            3 => specialized!($lookup, 3, $function $arguments),
            _ => specialized!($lookup, 4, $function $arguments),
        }
    };
    ($lookup:expr, $dimensions:literal, $function:ident $arguments:tt) => {
        match $lookup.features {
            1 => vectorized!($function::<$dimensions, 1> $arguments),
            2 => vectorized!($function::<$dimensions, 2> $arguments),
            4 => vectorized!($function::<$dimensions, 4> $arguments),
            _ => vectorized!($function::<$dimensions, 8> $arguments),
        }
    };
}

/// The inputs that some rows look up, and the derivatives by the features that they get.
#[derive(Default)]
pub(super) struct Points {
    rows: usize,
    /// [input, row], with each input's rows padded to whole vectors.
    coordinates: Vec<[f32; LANES]>,
    /// [level, row, feature]
    deltas: Vec<f32>,
}

impl Points {
    pub fn set<'a>(&mut self, lookup: &Lookup, rows: impl ExactSizeIterator<Item = &'a [f32]>) {
        self.rows = rows.len();
        let vectors = self.rows.div_ceil(LANES);
        self.coordinates.resize(vectors * lookup.inputs(), [0.0; LANES]);
        for (at, row) in rows.enumerate() {
            for (input, &value) in row[..lookup.inputs()].iter().enumerate() {
                self.coordinates[input * vectors + at / LANES][at % LANES] = value;
            }
        }
    }

    /// Writes the features of the rows from `first` on, which is a multiple of [`LANES`], to the
    /// start of each row of `block`.
    pub fn look_up(
        &self,
        lookup: &Lookup,
        entries: &[f32],
        first: usize,
        block: &mut [f32],
        width: usize,
    ) {
        specialized!(lookup, gather(self, lookup, entries, first, block, width));
    }

    /// Keeps the derivatives by those features, for [`scatter`].
    pub fn keep_deltas(&mut self, lookup: &Lookup, first: usize, block: &[f32], width: usize) {
        self.deltas.resize(self.rows * lookup.width(), 0.0);
        specialized!(lookup, transpose(self, first, block, width));
    }

    /// The entry and the weight of each corner, for each row of one vector.
    #[inline(always)]
    fn corners<const D: usize>(&self, level: &Level, vector: usize, corners: &mut Corners) {
        let vectors = self.rows.div_ceil(LANES);
        let mut coordinates = [[0.0; LANES]; D];
        for (axis, lanes) in coordinates.iter_mut().enumerate() {
            *lanes = self.coordinates[(level.input as usize + axis) * vectors + vector];
        }
        let level = *level;
        for lane in 0..LANES {
            let mut cell = [Span { corner: 0, fraction: 0.0, derivative: 0.0 }; D];
            for axis in 0..D {
                cell[axis] = level.span(axis, coordinates[axis][lane]);
            }
            for corner in 0..1 << D {
                corners.entries[corner][lane] = level.entry(&cell, corner);
                corners.weights[corner][lane] = corner_weight(&cell, corner, None);
            }
        }
    }
}

/// [corner, row]
#[derive(Default)]
struct Corners {
    entries: [[u32; LANES]; 16],
    weights: [[f32; LANES]; 16],
}

#[inline(always)]
fn gather<const D: usize, const F: usize>(
    points: &Points,
    lookup: &Lookup,
    entries: &[f32],
    first: usize,
    block: &mut [f32],
    width: usize,
) {
    let mut corners = Corners::default();
    for (index, level) in lookup.levels.iter().enumerate() {
        let entries = &entries.as_chunks::<F>().0[level.start as usize..];
        for (vector, rows) in block.chunks_mut(LANES * width).enumerate() {
            points.corners::<D>(level, first / LANES + vector, &mut corners);
            for (lane, row) in (0..LANES).zip(rows.chunks_exact_mut(width)) {
                let mut sums = [0.0; F];
                for corner in 0..1 << D {
                    let entry = entries[corners.entries[corner][lane] as usize];
                    for n in 0..F {
                        sums[n] += corners.weights[corner][lane] * entry[n];
                    }
                }
                row[index * F..][..F].copy_from_slice(&sums);
            }
        }
    }
}

#[inline(always)]
fn transpose<const D: usize, const F: usize>(
    points: &mut Points,
    first: usize,
    block: &[f32],
    width: usize,
) {
    for (level, deltas) in points.deltas.as_chunks_mut::<F>().0.chunks_mut(points.rows).enumerate()
    {
        for (kept, row) in deltas[first..].iter_mut().zip(block.chunks_exact(width)) {
            kept.copy_from_slice(&row[level * F..][..F]);
        }
    }
}

/// Adds the rows' deltas to the gradient of level number `index`.
#[inline(always)]
fn add<const D: usize, const F: usize>(
    points: &Points,
    level: &Level,
    index: usize,
    gradient: &mut [f32],
) {
    let (mut corners, gradient) = (Corners::default(), gradient.as_chunks_mut::<F>().0);
    let deltas = &points.deltas.as_chunks::<F>().0[index * points.rows..][..points.rows];
    for (vector, deltas) in deltas.chunks(LANES).enumerate() {
        points.corners::<D>(level, vector, &mut corners);
        for (lane, &delta) in (0..LANES).zip(deltas) {
            for corner in 0..1 << D {
                let sums = &mut gradient[corners.entries[corner][lane] as usize];
                let (weight, mut sum) = (corners.weights[corner][lane], *sums);
                for n in 0..F {
                    sum[n] += weight * delta[n];
                }
                *sums = sum;
            }
        }
    }
}

/// Some entries, with their gradient and their running averages, of which there may be none.
pub(super) struct Entries<'a> {
    pub gradient: &'a mut [f32],
    pub values: &'a mut [f32],
    pub moments: [&'a mut [f32]; 2],
}

/// The optimizer's constants, and clipping's factor.
pub(super) type Descent = (Update<f32>, f32);

impl Entries<'_> {
    fn split_at(self, at: usize) -> (Self, Self) {
        let (gradient, values) = (self.gradient.split_at_mut(at), self.values.split_at_mut(at));
        let [means, squares] = self.moments.map(|it| it.split_at_mut(at.min(it.len())));
        (
            Self { gradient: gradient.0, values: values.0, moments: [means.0, squares.0] },
            Self { gradient: gradient.1, values: values.1, moments: [means.1, squares.1] },
        )
    }

    /// Moves those of `count` numbers whose gradient is not zero, and makes it zero again.
    #[inline(always)]
    fn descend(&mut self, descent: Descent, start: usize, count: usize) {
        let (gradient, values) =
            (&mut self.gradient[start..][..count], &mut self.values[start..][..count]);
        match &mut self.moments {
            [[], _] => descend(descent, gradient, values, []),
            [velocity, []] => descend(descent, gradient, values, [&mut velocity[start..][..count]]),
            [mean, square] => descend(
                descent,
                gradient,
                values,
                [&mut mean[start..][..count], &mut square[start..][..count]],
            ),
        }
    }
}

#[inline(always)]
fn descend<const N: usize>(
    (update, factor): Descent,
    gradient: &mut [f32],
    values: &mut [f32],
    mut moments: [&mut [f32]; N],
) {
    for at in 0..values.len() {
        let (own, mut kept) = (std::mem::take(&mut gradient[at]), [0.0; N]);
        (0..N).for_each(|n| kept[n] = moments[n][at]);
        let mut moved = kept;
        let value = update.apply(values[at], own * factor, &mut moved);
        values[at] = choose(own == 0.0, values[at], value);
        (0..N).for_each(|n| moments[n][at] = choose(own == 0.0, kept[n], moved[n]));
    }
}

/// Finds the entries to move by way of the rows. One that is met again has no gradient left.
#[inline(always)]
fn descend_by_rows<const D: usize, const F: usize>(
    points: &Points,
    level: &Level,
    entries: &mut Entries<'_>,
    descent: Descent,
) {
    let mut corners = Corners::default();
    for vector in 0..points.rows.div_ceil(LANES) {
        points.corners::<D>(level, vector, &mut corners);
        for &entry in corners.entries[..1 << D].as_flattened() {
            entries.descend(descent, entry as usize * F, F);
        }
    }
}

/// Adds the workers' deltas to the entries' gradient and then, with a `descent`, steps along it.
pub(super) fn scatter(
    lookup: &Lookup,
    workers: &[Worker],
    entries: Entries<'_>,
    descent: Option<Descent>,
    is_serial: bool,
) {
    /// A vectorised sweep passes about this many numbers in the time that one entry takes alone.
    const SWEEP: usize = 32;
    let corners = workers.iter().map(|it| it.points.rows).sum::<usize>() << lookup.dimensions;
    let mut levels = Vec::with_capacity(lookup.levels.len());
    lookup.levels.iter().enumerate().fold(entries, |rest, (index, level)| {
        let (own, rest) = rest.split_at(level.entries as usize * lookup.features);
        levels.push((index, level, own));
        rest
    });
    let share = if is_serial { levels.len().max(1) } else { 1 };
    levels.par_chunks_mut(share).for_each(|levels| {
        for &mut (index, level, ref mut own) in levels {
            let count = own.values.len();
            for worker in workers {
                specialized!(lookup, add(&worker.points, level, index, own.gradient));
            }
            match descent {
                Some(descent) if count <= SWEEP * corners => {
                    vectorized!(own.descend(descent, 0, count))
                }
                Some(descent) => workers.iter().for_each(|worker| {
                    specialized!(lookup, descend_by_rows(&worker.points, level, own, descent));
                }),
                None => {}
            }
        }
    });
}

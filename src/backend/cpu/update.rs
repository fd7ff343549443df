//! The second phase of a step: the workers' gradients are added, and the optimizer applied, in one
//! pass over chunks that fit the L1 cache.

use crate::platform::parallel::*;

use super::buffer::Buffer;
use super::elementwise::vectorized;
use super::worker::Worker;
use crate::network::Update;

const CHUNK: usize = 2048;
/// The fewest chunks that are worth another thread.
const CHUNKS_PER_TASK: usize = 4;

/// What has yet to be done to the first worker's gradient.
pub(super) struct Sum<'a> {
    /// The other workers, whose gradients join it.
    pub others: &'a [Worker],
    pub l2: f32,
    /// How many of the parameters are weights, and so bear the penalty.
    pub weight_count: usize,
    /// Clipping's factor.
    pub factor: f32,
    /// Whether to keep to one thread, since the others have networks of their own.
    pub is_serial: bool,
}

impl Sum<'_> {
    fn chunks_per_task(&self) -> usize {
        if self.is_serial { usize::MAX } else { CHUNKS_PER_TASK }
    }

    #[inline(always)]
    fn chunk(&self, index: usize, gradient: &mut [f32], weights: &[f32]) {
        let start = index * CHUNK;
        for worker in self.others {
            gradient.iter_mut().zip(&worker.gradient[start..]).for_each(|(sum, part)| *sum += part);
        }
        if self.l2 > 0.0 {
            let penalized = &weights[..self.weight_count.saturating_sub(start).min(weights.len())];
            gradient.iter_mut().zip(penalized).for_each(|(sum, weight)| *sum += self.l2 * weight);
        }
    }

    /// Completes `gradient`, and returns its squared norm. `squares` is room for each chunk's part
    /// of that, since the grouping of a parallel sum would vary from run to run.
    pub fn finish(&self, gradient: &mut [f32], weights: &[f32], squares: &mut Vec<f64>) -> f64 {
        let chunks = gradient.par_chunks_mut(CHUNK).zip(weights.par_chunks(CHUNK)).enumerate();
        let parts =
            chunks.with_min_len(self.chunks_per_task()).map(|(index, (gradient, weights))| {
                vectorized!({
                    self.chunk(index, gradient, weights);
                    let mut strands = [0.0; 16];
                    for values in gradient.chunks(16) {
                        strands
                            .iter_mut()
                            .zip(values)
                            .for_each(|(sum, &value)| *sum += f64::from(value).powi(2));
                    }
                    strands.iter().sum::<f64>()
                })
            });
        squares.clear();
        squares.par_extend(parts);
        squares.iter().sum()
    }

    /// Completes `gradient` and takes a step along it.
    pub fn apply(
        &self,
        update: &Update<f32>,
        gradient: &mut [f32],
        weights: &mut [f32],
        moments: &mut [Buffer],
    ) {
        let chunks = gradient.par_chunks_mut(CHUNK).zip(weights.par_chunks_mut(CHUNK)).enumerate();
        let chunks = chunks.with_min_len(self.chunks_per_task());
        match moments {
            [mean, square] => chunks
                .zip(mean.par_chunks_mut(CHUNK).zip(square.par_chunks_mut(CHUNK)))
                .for_each(|(chunk, (mean, square))| self.step(update, chunk, [mean, square])),
            [velocity] => chunks
                .zip(velocity.par_chunks_mut(CHUNK))
                .for_each(|(chunk, velocity)| self.step(update, chunk, [velocity])),
            _ => chunks.for_each(|chunk| self.step(update, chunk, [])),
        }
    }

    fn step<const N: usize>(
        &self,
        update: &Update<f32>,
        (index, (gradient, weights)): (usize, (&mut [f32], &mut [f32])),
        moments: [&mut [f32]; N],
    ) {
        vectorized!({
            self.chunk(index, gradient, weights);
            let (update, factor, length) = (*update, self.factor, weights.len());
            let (gradient, mut moments) =
                (&gradient[..length], moments.map(|moment| &mut moment[..length]));
            for at in 0..length {
                let mut own: [f32; N] = std::array::from_fn(|moment| moments[moment][at]);
                weights[at] = update.apply(weights[at], gradient[at] * factor, &mut own);
                moments.iter_mut().zip(own).for_each(|(moment, value)| moment[at] = value);
            }
        });
    }
}

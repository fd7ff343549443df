//! One level of a lookup: which entries a point reads, and with what weights. `shaders/level.wgsl`
//! is the same for the GPU.

use bytemuck::{Pod, Zeroable};
use serde::Serialize;

use super::real::{Real, choose};

/// The most cells along an axis. An f32 counts them exactly, and still has a fraction left.
pub(crate) const MOST_CELLS: usize = 1 << 22;

/// A lattice over one to four inputs, with an entry for each corner. The arrays have a value for
/// each axis.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Serialize, Pod, Zeroable)]
pub(crate) struct Level {
    /// A coordinate x lies (x - low)·scale cells from the first corner.
    pub low: [f32; 4],
    pub scale: [f32; 4],
    pub cells: [u32; 4],
    /// A corner's entry is its coordinates times these, added up or, if `hashed`, joined by xor.
    pub strides: [u32; 4],
    /// The input that is its first coordinate.
    pub input: u32,
    /// Where its entries start among those of all levels, and how many it has.
    pub start: u32,
    pub entries: u32,
    pub hashed: u32,
}

/// Where a point lies along one axis of a level.
#[derive(Clone, Copy)]
pub(crate) struct Span<T> {
    /// The corner before it.
    pub corner: u32,
    /// How far it is from there to the next corner, and the derivative of that by the coordinate.
    pub fraction: T,
    pub derivative: T,
}

impl Level {
    /// Any coordinate gives a cell that exists, even a NaN.
    #[inline(always)]
    pub fn span<T: Real>(&self, axis: usize, coordinate: f32) -> Span<T> {
        let (scale, cells) = (T::from(self.scale[axis]), T::from(self.cells[axis] as f32));
        let free = (T::from(coordinate) - self.low[axis].into()) * scale;
        let position = choose(free > T::ZERO, choose(free < cells, free, cells), T::ZERO);
        let corner = choose(position < cells, position.floor(), cells - T::ONE);
        let derivative = choose(free == position, scale, T::ZERO);
        Span { corner: corner.whole(), fraction: position - corner, derivative }
    }

    /// The entry of a corner of a cell, within this level. Bit n of `corner` is set for the far
    /// side along axis n.
    #[inline(always)]
    pub fn entry<T>(&self, cell: &[Span<T>], corner: usize) -> u32 {
        let (mut sum, mut hash) = (0u32, 0);
        for (axis, span) in cell.iter().enumerate() {
            let term = (span.corner + (corner >> axis & 1) as u32).wrapping_mul(self.strides[axis]);
            (sum, hash) = (sum.wrapping_add(term), hash ^ term);
        }
        choose(self.hashed == 1, hash & (self.entries - 1), sum)
    }
}

/// A corner's share of the point's features or, with `by`, the derivative of that by a coordinate.
#[inline(always)]
pub(crate) fn corner_weight<T: Real>(cell: &[Span<T>], corner: usize, by: Option<usize>) -> T {
    let mut weight = T::ONE;
    for (axis, span) in cell.iter().enumerate() {
        let is_far = corner >> axis & 1 == 1;
        weight = weight
            * match by == Some(axis) {
                true => choose(is_far, span.derivative, -span.derivative),
                false => choose(is_far, span.fraction, T::ONE - span.fraction),
            };
    }
    weight
}

//! Room for floats.

use aligned_vec::AVec;

/// Floats that start on a cache line, so that no SIMD load straddles two.
pub(super) type Buffer = AVec<f32>;

pub(super) fn zeros(length: usize) -> Buffer {
    aligned_vec::avec![0.0; length]
}

/// The first `length` floats of a buffer, which grows if it must.
pub(super) fn room(buffer: &mut Buffer, length: usize) -> &mut [f32] {
    if buffer.len() < length {
        *buffer = zeros(length);
    }
    &mut buffer[..length]
}

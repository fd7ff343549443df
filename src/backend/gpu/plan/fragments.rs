//! The weights of a narrow network, packed for `fused_cooperative.wgsl`.
//!
//! A fragment loads fastest if it is contiguous, with consecutive elements along k. So each matrix
//! follows the plain f16 copy twice, padded with zeros to whole fragments of size F:
//!
//! ```text
//! forward    [in / F, out, in % F]
//! backward   [out / F, in, out % F]
//! ```
//!
//! `shaders/half_weights.wgsl` keeps them up to date on the device.

use half::f16;

use super::Capabilities;
use crate::backend::layout::Layout;

/// The maximum width of layer 0, and of any other layer.
const MAX_INPUT_WIDTH: usize = 256;
const MAX_WIDTH: usize = 128;
/// The f32 gradient of this many weights fills 160 KiB of a compute unit's registers.
pub(super) const MAX_WEIGHT_COUNT: usize = 40 << 10;

/// Offsets and counts are in f16 elements.
#[derive(Clone, Debug)]
pub(in crate::backend::gpu) struct FragmentLayout {
    pub size: usize,
    /// Each layer's width, padded to whole fragments.
    pub widths: Vec<usize>,
    /// The (forward, backward) offsets of the matrix that leads to each layer. Layer 0 has none.
    pub offsets: Vec<(usize, usize)>,
    /// Including the plain copy.
    pub total_count: usize,
}

impl FragmentLayout {
    /// `None` if the device has no cooperative matrices, or the network is too large to fuse. It
    /// does not depend on the tuning, which may change while the weights stay on the device.
    pub fn new(layout: &Layout, capabilities: &Capabilities) -> Option<Self> {
        let size = capabilities.fragment.filter(|_| capabilities.half)?.size;
        let widths =
            Vec::from_iter(layout.strides.iter().map(|width| width.next_multiple_of(size)));
        if widths[0] > MAX_INPUT_WIDTH || widths[1..].iter().any(|&width| width > MAX_WIDTH) {
            return None;
        }
        let start = layout.layer_count().next_multiple_of(size * size);
        let (mut offsets, mut end) = (vec![(0, 0)], start);
        for [input_width, output_width] in widths.array_windows() {
            offsets.push((end, end + input_width * output_width));
            end += 2 * input_width * output_width;
        }
        (end - start <= 2 * MAX_WEIGHT_COUNT).then_some(Self {
            size,
            widths,
            offsets,
            total_count: end,
        })
    }

    /// Appends the fragments to `values`, which holds the plain copy.
    pub fn append_to(&self, values: &mut Vec<f16>, layout: &Layout) {
        let size = self.size;
        values.resize(self.total_count, f16::ZERO);
        for (layer, weights) in layout.weights.iter().enumerate() {
            let (input_width, output_width) = (self.widths[layer], self.widths[layer + 1]);
            let ((forward, backward), stride) =
                (self.offsets[layer + 1], layout.strides[layer + 1]);
            for index in 0..weights.len() {
                let (input, output) = (index / stride, index % stride);
                let value = values[weights.start + index];
                values[forward + (input / size * output_width + output) * size + input % size] =
                    value;
                values[backward + (output / size * input_width + input) * size + output % size] =
                    value;
            }
        }
    }
}

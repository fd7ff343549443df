//! How the fast backends arrange parameters in memory.
//!
//! Every layer's weights come first, transposed to `[in, out]` so that neighbouring outputs are
//! neighbours in memory, and then every bias. Widths are padded with zeros to a multiple of an
//! alignment. With the biases together, the L2 penalty applies to one range. A lookup's entries come
//! last, as they are.

use std::ops::Range;

use crate::network::{Architecture, Lookup, Parameters};

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub architecture: Architecture,
    /// The padded width of each layer.
    pub strides: Vec<usize>,
    /// Where each layer's weights lie.
    pub weights: Vec<Range<usize>>,
    /// Where each layer's bias lies.
    pub biases: Vec<Range<usize>>,
    pub lookup: Lookup,
    /// Where its entries lie.
    pub entries: Range<usize>,
}

impl Layout {
    pub fn new(architecture: &Architecture, alignment: usize) -> Self {
        let strides: Vec<usize> =
            architecture.widths().map(|width| width.next_multiple_of(alignment)).collect();
        let mut end = 0;
        let mut take = |length: usize| {
            end += length;
            end - length..end
        };
        let weights = strides.windows(2).map(|pair| take(pair[0] * pair[1])).collect();
        let biases = strides[1..].iter().map(|&stride| take(stride)).collect();
        let lookup = architecture.lookup();
        let entries = take((lookup.entries() * lookup.features).next_multiple_of(alignment));
        Self { architecture: architecture.clone(), strides, weights, biases, lookup, entries }
    }

    /// With every width padded to whole vec4s.
    pub fn for_gpu(architecture: &Architecture) -> Self {
        Self::new(architecture, 4)
    }

    pub fn depth(&self) -> usize {
        self.weights.len()
    }

    /// How many values are weights, padding included.
    pub fn weight_count(&self) -> usize {
        self.biases[0].start
    }

    /// How many belong to the layers.
    pub fn layer_count(&self) -> usize {
        self.entries.start
    }

    /// How many there are in all.
    pub fn count(&self) -> usize {
        self.entries.end
    }

    pub fn pack(&self, parameters: &Parameters) -> Vec<f32> {
        let mut packed = vec![0.0; self.count()];
        self.pair(|plain, at| packed[at] = parameters.values()[plain]);
        packed[self.entries.start..][..parameters.lookup().len()]
            .copy_from_slice(parameters.lookup());
        packed
    }

    /// `packed` may end with the layers, which leaves the entries zero.
    pub fn unpack(&self, packed: &[f32]) -> Parameters {
        let mut parameters = Parameters::zeros(&self.architecture);
        self.pair(|plain, at| parameters.values_mut()[plain] = packed[at]);
        let entries = parameters.lookup_mut().iter_mut().zip(&packed[self.entries.start..]);
        entries.for_each(|(entry, &value)| *entry = value);
        parameters
    }

    /// Calls `visit` with each layer parameter's position in [`Parameters`] and in this layout.
    fn pair(&self, mut visit: impl FnMut(usize, usize)) {
        // Bands of units keep both sides of the transposition in cache.
        const BAND: usize = 16;
        let mut start = 0;
        for (layer, (outputs, inputs)) in self.architecture.shapes().enumerate() {
            let (weights, stride) = (self.weights[layer].start, self.strides[layer + 1]);
            for band in (0..outputs).step_by(BAND) {
                for input in 0..inputs {
                    for unit in band..outputs.min(band + BAND) {
                        visit(start + unit * inputs + input, weights + input * stride + unit);
                    }
                }
            }
            start += outputs * inputs;
            (0..outputs).for_each(|unit| visit(start + unit, self.biases[layer].start + unit));
            start += outputs;
        }
    }
}

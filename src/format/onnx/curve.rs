//! Recognising an activation among element-wise nodes.
//!
//! Exporters spell one activation in many ways: GELU is one node or five, depending on the opset.
//! So the nodes are evaluated at a set of probe points, and the result compared with each of ours.

use super::proto::Node;
use crate::network::Activation;

/// An element-wise function's values at the probe points.
#[derive(Clone)]
pub(super) struct Curve(Vec<f64>);

impl Curve {
    /// The points themselves: 0, and sizes from 1e-4 to 1e4 with both signs.
    pub fn identity() -> Self {
        let sizes = (-80..=80).map(|step| 10f64.powf(f64::from(step) / 20.0));
        Self(sizes.flat_map(|size| [size, -size]).chain([0.0]).collect())
    }

    pub fn constant(value: f64) -> Self {
        Self(vec![value; Self::identity().0.len()])
    }

    /// Applies a node, unless its operator is not an element-wise one that is known here.
    pub fn apply(node: &Node, inputs: &[Self]) -> Option<Self> {
        use Activation::*;
        let exact = node.get("approximate").is_none_or(|attribute| attribute.s == b"none");
        let at = |point: usize| {
            let arguments: Vec<f64> = inputs.iter().map(|input| input.0[point]).collect();
            Some(match (node.op_type.as_str(), &arguments[..]) {
                ("Relu", &[x]) => Relu.apply(x),
                ("LeakyRelu", &[x]) => {
                    x.max(0.0) + f64::from(node.float("alpha", 0.01)) * x.min(0.0)
                }
                ("Sigmoid", &[x]) => Sigmoid.apply(x),
                ("Tanh", &[x]) => x.tanh(),
                ("Gelu", &[x]) if exact => Gelu.apply(x),
                ("Swish", &[x]) => x * Sigmoid.apply(f64::from(node.float("alpha", 1.0)) * x),
                ("Softplus", &[x]) => Softplus.apply(x),
                ("Sin", &[x]) => x.sin(),
                ("Erf", &[x]) => libm::erf(x),
                ("Add", &[a, b]) => a + b,
                ("Sub", &[a, b]) => a - b,
                ("Mul", &[a, b]) => a * b,
                ("Div", &[a, b]) => a / b,
                ("Greater", &[a, b]) => f64::from(a > b),
                ("Where", &[condition, a, b]) => {
                    if condition > 0.0 {
                        a
                    } else {
                        b
                    }
                }
                _ => return None,
            })
        };
        (0..inputs.first()?.0.len()).map(at).collect::<Option<_>>().map(Self)
    }

    /// Whether it and `other` add up to 1.
    pub fn complements(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| (a + b - 1.0).abs() <= 1e-7)
    }

    /// The activation that has these values, to within the rounding of an f32 constant.
    pub fn recognize(&self) -> Option<Activation> {
        let points = Self::identity().0;
        Activation::ALL.iter().copied().find(|activation| {
            let exact = points.iter().map(|&point| activation.apply(point));
            exact
                .zip(&self.0)
                .all(|(exact, value)| (value - exact).abs() <= 1e-7 * (1.0 + exact.abs()))
        })
    }
}

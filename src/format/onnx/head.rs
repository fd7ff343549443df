//! What may follow a network's last layer in an ONNX file: reshaping, a softmax, and labels.

use super::proto::{self, Node, Tensor};

/// What a value after the last layer holds.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Head {
    /// The last layer's outputs, in another shape.
    Reshaped,
    /// The probability of each class: a softmax of the outputs, or `1 - p` and `p` for a sigmoid.
    Softmax,
    Pair,
    /// The likeliest class, with the classes' labels if they have been looked up.
    Class(Vec<String>),
}

/// Operators that change only a value's shape or type.
pub(super) fn rearranges(node: &Node) -> bool {
    matches!(node.op_type.as_str(), "Reshape" | "Squeeze" | "Flatten" | "Identity" | "Cast")
}

/// Whether an operator with an `axis` works along each row.
pub(super) fn is_along_rows(node: &Node, default: i64) -> bool {
    matches!(node.int("axis", default), 1 | -1)
}

impl Head {
    /// What a node makes of it, if that is still the network's answer. `labels` are those of the
    /// node's constant input, if it has one.
    pub fn through(&self, node: &Node, labels: Option<&[String]>) -> Option<Self> {
        match (self, node.op_type.as_str(), labels) {
            _ if rearranges(node) => Some(self.clone()),
            (Self::Softmax | Self::Pair, "ZipMap", _) => Some(self.clone()),
            (Self::Softmax | Self::Pair, "ArgMax", _) if is_along_rows(node, 0) => {
                Some(Self::Class(Vec::new()))
            }
            (Self::Class(_), "ArrayFeatureExtractor" | "Gather", Some(labels)) => {
                Some(Self::Class(labels.to_vec()))
            }
            _ => None,
        }
    }
}

/// A tensor of strings or integers, as labels.
pub(super) fn labels(tensor: &Tensor) -> Vec<String> {
    let texts = tensor.string_data.iter().map(|bytes| String::from_utf8_lossy(bytes).into());
    let raw: Vec<i64> = match tensor.data_type {
        proto::INT64 => {
            tensor.raw_data.as_chunks().0.iter().map(|&it| i64::from_le_bytes(it)).collect()
        }
        _ => {
            tensor.raw_data.as_chunks().0.iter().map(|&it| i32::from_le_bytes(it).into()).collect()
        }
    };
    let numbers =
        tensor.int32_data.iter().map(|&it| i64::from(it)).chain(tensor.int64_data.iter().copied());
    texts.chain(numbers.chain(raw).map(|number| number.to_string())).collect()
}

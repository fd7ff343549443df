//! Reading an MLP from ONNX: a chain of products, with element-wise nodes between them.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path};

use prost::Message;
use safetensors::Dtype;

use super::curve::Curve;
use super::head::{self, Head};
use super::proto::{self, Extent, Graph, ModelProto, Node, Tensor};
use crate::estimator::Model;
use crate::format::tensors;
use crate::network::{Activation, Architecture, Loss, Mlp, Parameters};
use crate::{Error, Result};

type Outcome<T> = std::result::Result<T, String>;

#[derive(Clone)]
enum Value {
    Constant(Constant),
    /// A shape, or anything else made of integers or strings, with a constant's values as labels.
    Integers(Vec<String>),
    /// What comes after the last of `depth` layers, which has been given its activation.
    Head {
        depth: usize,
        head: Head,
        /// The node that it began with.
        first: String,
    },
    /// The rows, as a function of the sums of the last of `depth` layers.
    Rows {
        depth: usize,
        curve: Curve,
        through: Vec<String>,
    },
}

#[derive(Clone)]
struct Constant {
    shape: Vec<usize>,
    values: Vec<f32>,
}

impl Constant {
    fn transposed(&self) -> Option<Self> {
        let &[rows, columns] = &self.shape[..] else { return None };
        let values =
            (0..rows * columns).map(|at| self.values[at % rows * columns + at / rows]).collect();
        Some(Self { shape: vec![columns, rows], values })
    }

    /// A value for each of `width` units, if this is a row of them or a single one.
    fn per_unit(&self, width: usize) -> Option<Vec<f32>> {
        let row = self.values.len() == width && self.shape.last() == Some(&width);
        if let [only] = self.values[..] {
            Some(vec![only; width])
        } else {
            row.then(|| self.values.clone())
        }
    }
}

struct Linear {
    /// `[out, in]`
    weights: Constant,
    bias: Vec<f32>,
    activation: Activation,
}

impl Model {
    /// Reads an MLP from an ONNX file, as PyTorch's exporters write them: `Gemm`, or `MatMul` and
    /// `Add`, with weights in the file or beside it. Any node that an [`Mlp`] cannot stand for is
    /// refused by name. A final softmax, and labels as skl2onnx writes them, make it a model of
    /// classes. Other outputs are taken as in [`Self::import_state_dict`].
    pub fn import_onnx(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(Error::reading(path))?;
        let graph = ModelProto::decode(&bytes[..]).ok().and_then(|model| model.graph);
        let graph =
            graph.ok_or_else(|| Error::file(path, "it is not an ONNX file, or is truncated"))?;
        let mut walk = Walk {
            folder: path.parent().unwrap_or(Path::new("")),
            values: HashMap::new(),
            uses: HashMap::new(),
            layers: Vec::new(),
            flattened: None,
        };
        let (loss, labels) = walk.follow(&graph).map_err(|cause| Error::file(path, cause))?;

        let start = Architecture::new(walk.layers[0].weights.shape[1]);
        let architecture = walk
            .layers
            .iter()
            .fold(start, |network, layer| network.layer(layer.bias.len(), layer.activation));
        architecture.validate().map_err(|cause| Error::file(path, cause))?;
        let values = walk
            .layers
            .into_iter()
            .flat_map(|layer| [layer.weights.values, layer.bias])
            .flatten()
            .collect();
        let parameters = Parameters::from_values(&architecture, values);
        let mut model = Self::imported(Mlp::from_parts(architecture, parameters));
        if let Some(loss) = loss {
            model.set_loss(loss);
            if !labels.is_empty() {
                model.classes = labels;
            }
        }
        model.validate().map_err(|cause| Error::file(path, cause))?;
        Ok(model)
    }
}

struct Walk<'a> {
    folder: &'a Path,
    values: HashMap<&'a str, Value>,
    /// How many nodes take each value.
    uses: HashMap<&'a str, usize>,
    layers: Vec<Linear>,
    /// The node that reshapes the input, if one does.
    flattened: Option<String>,
}

impl<'a> Walk<'a> {
    /// Returns the loss and the labels that the graph's end shows, if it does.
    fn follow(&mut self, graph: &'a Graph) -> Outcome<(Option<Loss>, Vec<String>)> {
        for tensor in &graph.initializer {
            self.values.insert(&tensor.name, self.constant(tensor)?);
        }
        let inputs: Vec<_> = graph
            .input
            .iter()
            .filter(|input| !self.values.contains_key(input.name.as_str()))
            .collect();
        let ([input], [_] | [_, _]) = (&inputs[..], &graph.output[..]) else {
            return Err(format!(
                "the graph has {} inputs and {} outputs, where an MLP has one of each",
                inputs.len(),
                graph.output.len()
            ));
        };
        self.values.insert(&input.name, self.sums());
        graph
            .node
            .iter()
            .flat_map(|node| &node.input)
            .for_each(|name| *self.uses.entry(name).or_default() += 1);
        for node in &graph.node {
            let value = self.step(node)?.ok_or_else(|| {
                let advice =
                    "an MLP is a chain of Linear layers, each followed by at most one activation";
                format!(
                    "the {} node {:?} cannot be represented\n  {advice}",
                    node.op_type, node.name
                )
            })?;
            self.values.insert(node.output.first().map_or("", String::as_str), value);
        }
        let (mut loss, mut labels) = (None, Vec::new());
        for output in &graph.output {
            match self
                .values
                .get(output.name.as_str())
                .cloned()
                .ok_or("no node gives the graph's output")?
            {
                Value::Head { depth, .. } if depth != self.layers.len() => {
                    return Err("the graph branches, where an MLP is one chain".into());
                }
                Value::Head { head: Head::Reshaped, .. } => {}
                Value::Head { head: Head::Pair, .. } => loss = Some(Loss::BinaryCrossEntropy),
                Value::Head { head, .. } => {
                    let single = self.layers.last().is_some_and(|last| last.bias.len() == 1);
                    loss = Some(if single { Loss::BinaryCrossEntropy } else { Loss::CrossEntropy });
                    if let Head::Class(own) = head {
                        labels = own;
                    }
                }
                rows => self.close(&rows)?,
            }
        }
        if graph.output.len() > 1 && loss.is_none() {
            return Err(
                "the graph has two outputs that are not a class and its probabilities".into()
            );
        }

        // Reshapes are passed over, which is right only if they do no more than flatten each row.
        let width = self.layers.first().ok_or("the graph has no Gemm or MatMul node")?.weights.shape
            [1] as i64;
        let shape = input
            .kind
            .iter()
            .flat_map(|kind| &kind.tensor_type)
            .flat_map(|tensor| &tensor.shape)
            .flat_map(|shape| &shape.dim);
        let row = shape.skip(1).try_fold(1i64, |size, axis| match axis.extent {
            Some(Extent::Fixed(length)) => size.checked_mul(length),
            _ => None,
        });
        match &self.flattened {
            Some(node) if row != Some(width) => {
                Err(format!("the {node} does more than flatten each row"))
            }
            _ => Ok((loss, labels)),
        }
    }

    /// The sums of the last layer so far, or the graph's input before any.
    fn sums(&self) -> Value {
        Value::Rows { depth: self.layers.len(), curve: Curve::identity(), through: Vec::new() }
    }

    /// A node's output, or `None` if it has no place in an MLP.
    fn step(&mut self, node: &Node) -> Outcome<Option<Value>> {
        let lookup = |name: &String| {
            self.values
                .get(name.as_str())
                .cloned()
                .ok_or_else(|| format!("nothing gives the value {name:?}"))
        };
        let inputs = node
            .input
            .iter()
            .filter(|name| !name.is_empty())
            .map(lookup)
            .collect::<Outcome<Vec<_>>>()?;
        let to_float = [proto::FLOAT, proto::DOUBLE].map(i64::from).contains(&node.int("to", 0));
        let swaps = node.get("perm").is_none_or(|perm| perm.ints == [1, 0]);
        Ok(match (node.op_type.as_str(), &inputs[..]) {
            _ if !matches!(node.domain.as_str(), "" | "ai.onnx" | "ai.onnx.ml") => None,
            (_, [Value::Head { depth, head, first }, ..])
            | (_, [Value::Integers(_), Value::Head { depth, head, first }]) => {
                let labels =
                    if let Value::Integers(labels) = &inputs[0] { Some(&labels[..]) } else { None };
                if node.op_type == "Shape" {
                    return Ok(Some(Value::Integers(Vec::new())));
                }
                let late = || {
                    format!(
                        "the {first} cannot be represented, since the {} node {:?} follows it",
                        node.op_type, node.name
                    )
                };
                Some(Value::Head {
                    depth: *depth,
                    head: head.through(node, labels).ok_or_else(late)?,
                    first: first.clone(),
                })
            }
            ("Constant", []) => {
                match (node.get("value").and_then(|it| it.t.as_ref()), node.get("value_float")) {
                    (Some(tensor), _) => Some(self.constant(tensor)?),
                    (_, Some(float)) => Some(Value::Constant(Constant {
                        shape: Vec::new(),
                        values: vec![float.f.unwrap_or(0.0)],
                    })),
                    _ => Some(Value::Integers(Vec::new())),
                }
            }
            ("Identity" | "Dropout" | "CastLike", [value, ..]) => Some(value.clone()),
            ("Cast", [value]) if to_float => Some(value.clone()),
            ("Reshape" | "Flatten", [rows @ Value::Rows { depth: 0, .. }, ..]) => {
                self.flattened = Some(format!("{} node {:?}", node.op_type, node.name));
                Some(rows.clone())
            }
            // `.squeeze(-1)` often comes before a final sigmoid, and changes no row.
            ("Squeeze", [rows @ Value::Rows { .. }, ..])
                if self.layers.last().is_some_and(|last| last.bias.len() == 1) =>
            {
                Some(rows.clone())
            }
            ("Reshape" | "Squeeze" | "Flatten", [rows @ Value::Rows { .. }, ..]) => {
                self.end(node, rows, Head::Reshaped)?
            }
            ("Softmax" | "LogSoftmax", [rows @ Value::Rows { .. }])
                if head::is_along_rows(node, -1) =>
            {
                self.end(node, rows, Head::Softmax)?
            }
            ("ArgMax", [rows @ Value::Rows { .. }]) if head::is_along_rows(node, 0) => {
                self.end(node, rows, Head::Class(Vec::new()))?
            }
            ("Concat", [Value::Rows { curve: other, .. }, rows @ Value::Rows { curve, .. }])
                if curve.recognize() == Some(Activation::Sigmoid)
                    && other.complements(curve)
                    && self.layers.last().is_some_and(|last| last.bias.len() == 1) =>
            {
                self.end(node, rows, Head::Pair)?
            }
            ("Shape", _) => Some(Value::Integers(Vec::new())),
            (_, [_, ..]) if inputs.iter().all(|input| matches!(input, Value::Integers(_))) => {
                Some(Value::Integers(Vec::new()))
            }
            ("Transpose", [Value::Constant(matrix)]) if swaps => {
                matrix.transposed().map(Value::Constant)
            }
            (
                "Gemm" | "MatMul",
                [rows @ Value::Rows { .. }, Value::Constant(matrix), rest @ ..],
            ) if node.int("transA", 0) == 0 => {
                self.close(rows)?;
                self.product(node, matrix, rest.first())
            }
            _ => self.fold(node, &inputs).or_else(|| self.elementwise(node, &inputs)),
        })
    }

    /// Begins what follows the last layer.
    fn end(&mut self, node: &Node, rows: &Value, head: Head) -> Outcome<Option<Value>> {
        self.close(rows)?;
        let first = format!("{} node {:?}", node.op_type, node.name);
        Ok(Some(Value::Head { depth: self.layers.len(), head, first }))
    }

    /// Gives the last layer the activation that leads from its sums to `rows`.
    fn close(&mut self, rows: &Value) -> Outcome<()> {
        let Value::Rows { depth, curve, through } = rows else {
            return Err("the graph's output is a constant".into());
        };
        if *depth != self.layers.len() {
            return Err("the graph branches, where an MLP is one chain".into());
        }
        match (curve.recognize(), self.layers.last_mut()) {
            (Some(activation), Some(layer)) => layer.activation = activation,
            (Some(Activation::Identity), None) => {}
            (_, None) => {
                return Err(format!(
                    "the nodes {through:?} before the first layer cannot be represented"
                ));
            }
            (None, _) => {
                let known: Vec<_> =
                    Activation::ALL.iter().map(|activation| activation.name()).collect();
                return Err(format!(
                    "the nodes {through:?} after layer {depth} make an activation that is none of {}",
                    known.join(", ")
                ));
            }
        }
        Ok(())
    }

    fn product(&mut self, node: &Node, matrix: &Constant, bias: Option<&Value>) -> Option<Value> {
        let transposed = matrix.transposed().filter(|it| !it.values.is_empty())?;
        let mut weights = if node.int("transB", 0) == 0 { transposed } else { matrix.clone() };
        if self.layers.last().is_some_and(|before| before.bias.len() != weights.shape[1]) {
            return None;
        }
        let mut bias = match bias {
            Some(Value::Constant(bias)) => bias.per_unit(weights.shape[0])?,
            Some(_) => return None,
            None => vec![0.0; weights.shape[0]],
        };
        weights.values.iter_mut().for_each(|weight| *weight *= node.float("alpha", 1.0));
        bias.iter_mut().for_each(|bias| *bias *= node.float("beta", 1.0));
        self.layers.push(Linear { weights, bias, activation: Activation::Identity });
        Some(self.sums())
    }

    /// Takes a constant that is added to a layer's bare sums, or that scales them, into the layer.
    /// That covers the bias after a `MatMul`, and the frequency of a SIREN.
    fn fold(&mut self, node: &Node, inputs: &[Value]) -> Option<Value> {
        let ([Value::Rows { depth, through, .. }, Value::Constant(constant)]
        | [Value::Constant(constant), Value::Rows { depth, through, .. }]) = inputs
        else {
            return None;
        };
        // Sums that another node takes too, as in a GELU that is spelled out, must stay as they are.
        let sums = &node.input[usize::from(matches!(inputs[0], Value::Constant(_)))];
        let bare = *depth == self.layers.len()
            && through.is_empty()
            && self.uses.get(sums.as_str()) == Some(&1);
        let layer = self.layers.last_mut().filter(|_| bare)?;
        let (values, columns) = (constant.per_unit(layer.bias.len())?, layer.weights.shape[1]);
        match node.op_type.as_str() {
            "Add" => layer.bias.iter_mut().zip(values).for_each(|(bias, value)| *bias += value),
            "Mul" => {
                for ((weights, bias), factor) in
                    layer.weights.values.chunks_mut(columns).zip(&mut layer.bias).zip(values)
                {
                    weights.iter_mut().chain([bias]).for_each(|value| *value *= factor);
                }
            }
            _ => return None,
        }
        Some(self.sums())
    }

    fn elementwise(&self, node: &Node, inputs: &[Value]) -> Option<Value> {
        let (mut curves, mut path) = (Vec::new(), Vec::new());
        for input in inputs {
            curves.push(match input {
                Value::Constant(Constant { values, .. }) if values.len() == 1 => {
                    Curve::constant(values[0].into())
                }
                Value::Rows { depth, curve, through } if *depth == self.layers.len() => {
                    path = std::cmp::max_by_key(path, through.clone(), Vec::len);
                    curve.clone()
                }
                _ => return None,
            });
        }
        path.push(node.op_type.clone());
        Some(Value::Rows {
            depth: self.layers.len(),
            curve: Curve::apply(node, &curves)?,
            through: path,
        })
    }

    fn constant(&self, tensor: &Tensor) -> Outcome<Value> {
        let kind = match tensor.data_type {
            proto::FLOAT => Dtype::F32,
            proto::DOUBLE => Dtype::F64,
            proto::FLOAT16 => Dtype::F16,
            proto::BFLOAT16 => Dtype::BF16,
            _ => return Ok(Value::Integers(head::labels(tensor))),
        };
        let mut bytes = if tensor.external_data.is_empty() {
            tensor.raw_data.clone()
        } else {
            self.external(tensor)?
        };
        bytes.extend(tensor.float_data.iter().flat_map(|value| value.to_le_bytes()));
        bytes.extend(tensor.double_data.iter().flat_map(|value| value.to_le_bytes()));
        bytes.extend(tensor.int32_data.iter().flat_map(|&bits| (bits as u16).to_le_bytes()));
        let (values, shape) = (
            tensors::floats(kind, &bytes).unwrap_or_default(),
            tensor.dims.iter().map(|&axis| axis as usize).collect::<Vec<_>>(),
        );
        match shape.iter().try_fold(1usize, |count, &axis| count.checked_mul(axis))
            == Some(values.len())
        {
            true => Ok(Value::Constant(Constant { shape, values })),
            false => Err(format!(
                "the tensor {:?} has {} values for the shape {:?}",
                tensor.name,
                values.len(),
                tensor.dims
            )),
        }
    }

    /// A tensor's bytes from another file, which must lie in the model's folder or below it.
    fn external(&self, tensor: &Tensor) -> Outcome<Vec<u8>> {
        let field = |key: &str| {
            tensor
                .external_data
                .iter()
                .find(|entry| entry.key == key)
                .map(|entry| entry.value.as_str())
        };
        let number = |key: &str| field(key).and_then(|text| text.parse::<u64>().ok());
        let location = Path::new(field("location").unwrap_or_default());
        if !location
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(format!(
                "the tensor {:?} is stored in {location:?}, outside the model's folder",
                tensor.name
            ));
        }
        let mut bytes = Vec::new();
        let read = std::fs::File::open(self.folder.join(location)).and_then(|mut file| {
            let size = file.metadata()?.len();
            file.seek(SeekFrom::Start(number("offset").unwrap_or(0)))?;
            file.take(number("length").unwrap_or(size).min(size)).read_to_end(&mut bytes)
        });
        read.map(|_| bytes).map_err(|cause| format!("cannot read its weights from {location:?}: {cause}\n  keep that file beside the model"))
    }
}

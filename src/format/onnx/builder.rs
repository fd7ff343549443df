//! Building an ONNX graph, a node at a time. A value is its name.

use std::collections::HashSet;

use super::proto::{
    self, Attribute, Dimension, Extent, Graph, Node, Shape, Tensor, TensorType, Type, ValueInfo,
};

#[derive(Default)]
pub(super) struct Builder {
    pub graph: Graph,
    taken: HashSet<String>,
}

impl Builder {
    /// `wanted`, or the nearest free name: columns are named by users, and may be called anything.
    fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_string();
        while !self.taken.insert(name.clone()) {
            name.push('_');
        }
        name
    }

    fn fresh(&mut self, stem: &str) -> String {
        self.claim(&format!("/{stem}_{}", self.taken.len()))
    }

    /// A value with a dynamic batch axis, followed by `width` if there is one.
    fn describe(&mut self, name: &str, elem_type: i32, width: Option<usize>) -> ValueInfo {
        let extents =
            [Some(Extent::Named("batch".into())), width.map(|width| Extent::Fixed(width as i64))];
        let dim = extents
            .into_iter()
            .flatten()
            .map(|extent| Dimension { extent: Some(extent) })
            .collect();
        let tensor_type = Some(TensorType { elem_type, shape: Some(Shape { dim }) });
        ValueInfo { name: self.claim(name), kind: Some(Type { tensor_type }) }
    }

    pub fn input(&mut self, name: &str, elem_type: i32, width: usize) -> String {
        let input = self.describe(name, elem_type, Some(width));
        self.graph.input.push(input.clone());
        input.name
    }

    pub fn output(&mut self, name: &str, value: &str, elem_type: i32, width: Option<usize>) {
        let output = self.describe(name, elem_type, width);
        self.push("Identity", &[value], Vec::new(), &output.name);
        self.graph.output.push(output);
    }

    fn push(&mut self, operator: &str, inputs: &[&str], attribute: Vec<Attribute>, output: &str) {
        self.graph.node.push(Node {
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![output.into()],
            name: output.into(),
            op_type: operator.into(),
            attribute,
            domain: if operator == "LabelEncoder" { "ai.onnx.ml".into() } else { String::new() },
        });
    }

    pub fn apply_with(
        &mut self,
        operator: &str,
        inputs: &[&str],
        attributes: Vec<Attribute>,
    ) -> String {
        let output = self.fresh(operator);
        self.push(operator, inputs, attributes, &output);
        output
    }

    pub fn apply(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.apply_with(operator, inputs, Vec::new())
    }

    /// `value` combined with a row of constants, or with a single one.
    pub fn combine(&mut self, value: &str, operator: &str, constants: &[f32]) -> String {
        let constants = self.floats(&[constants.len()], constants);
        self.apply(operator, &[value, &constants])
    }

    pub fn cast(&mut self, value: &str, to: i32) -> String {
        self.apply_with("Cast", &[value], vec![Attribute::int("to", to.into())])
    }

    pub fn clip(&mut self, value: &str, low: f32, high: f32) -> String {
        let (low, high) = (self.floats(&[], &[low]), self.floats(&[], &[high]));
        self.apply("Clip", &[value, &low, &high])
    }

    /// Values side by side.
    pub fn join(&mut self, values: &[String]) -> String {
        let values: Vec<&str> = values.iter().map(String::as_str).collect();
        self.apply_with("Concat", &values, vec![Attribute::int("axis", 1)])
    }

    fn constant(&mut self, shape: &[usize], tensor: Tensor) -> String {
        let (name, dims) =
            (self.fresh("constant"), shape.iter().map(|&axis| axis as i64).collect());
        self.graph.initializer.push(Tensor { name: name.clone(), dims, ..tensor });
        name
    }

    pub fn numbers<T: bytemuck::Pod>(
        &mut self,
        data_type: i32,
        shape: &[usize],
        values: &[T],
    ) -> String {
        self.constant(
            shape,
            Tensor {
                data_type,
                raw_data: bytemuck::cast_slice(values).to_vec(),
                ..Tensor::default()
            },
        )
    }

    pub fn floats(&mut self, shape: &[usize], values: &[f32]) -> String {
        self.numbers(proto::FLOAT, shape, values)
    }

    pub fn strings(&mut self, texts: &[String]) -> String {
        let string_data = texts.iter().map(|text| text.clone().into_bytes()).collect();
        self.constant(
            &[texts.len()],
            Tensor { data_type: proto::STRING, string_data, ..Tensor::default() },
        )
    }
}

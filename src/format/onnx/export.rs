//! Writing a model as ONNX.

use prost::Message;

use super::builder::Builder;
use super::columns;
use super::proto::{Attribute, DOUBLE, Entry, FLOAT, INT64, ModelProto, OperatorSet, STRING};
use crate::Result;
use crate::error::ensure;
use crate::estimator::Model;
use crate::network::level::Level;
use crate::network::{Activation, Lookup, Loss, Mlp};

impl Model {
    /// The model as an ONNX file (opset 17) with a dynamic batch axis.
    ///
    /// A plain model maps `input` to `output`, the last layer's values. A table model takes one
    /// input for each column and gives `prediction`, in the original labels or units, then
    /// `probabilities` if it has them, then `output`.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        self.validate()?;
        let architecture = self.mlp.architecture();
        ensure!(
            architecture.grid().is_none(),
            Settings,
            "the model has a hash grid, which the ONNX export cannot hold\n  export it as WGSL"
        );
        let mut graph = Builder::default();
        let inputs = match &self.encoding {
            Some(encoding) => columns::encode(&mut graph, encoding),
            None => graph.input("input", FLOAT, architecture.inputs()),
        };
        let outputs: Vec<String> =
            self.members().iter().map(|mlp| network(&mut graph, mlp, &inputs)).collect();
        let value = match &outputs[..] {
            [only] => only.clone(),
            all => graph.apply("Mean", &all.iter().map(String::as_str).collect::<Vec<_>>()),
        };
        if self.encoding.is_some() {
            self.add_answers(&mut graph, &value);
        }
        graph.output("output", &value, FLOAT, Some(architecture.outputs()));
        graph.graph.name = "mlp".into();

        let domains = [("", 17), ("ai.onnx.ml", 2)]
            .into_iter()
            .take(1 + usize::from(self.encoding.is_some()));
        let classes =
            Entry { key: "classes".into(), value: serde_json::json!(self.classes).to_string() };
        let model = ModelProto {
            ir_version: 8,
            producer_name: "wgpu-mlp".into(),
            graph: Some(graph.graph),
            opset_import: domains
                .map(|(domain, version)| OperatorSet { domain: domain.into(), version })
                .collect(),
            metadata_props: vec![classes],
        };
        Ok(model.encode_to_vec())
    }

    fn add_answers(&self, graph: &mut Builder, outputs: &str) {
        let width = self.mlp.architecture().outputs();
        let to_probabilities = match self.loss {
            Loss::CrossEntropy => Some("Softmax"),
            Loss::BinaryCrossEntropy => Some("Sigmoid"),
            _ => None,
        };
        if self.classes.is_empty() {
            let targets = self.encoding.iter().flat_map(|it| &it.targets).map(|it| it.units);
            // An f32 would lose the differences of values that are far larger than those.
            let kind = if targets.clone().any(|it| it.center.abs() > 100.0 * it.spread) {
                DOUBLE
            } else {
                FLOAT
            };
            let (spreads, centers): (Vec<f32>, Vec<f64>) =
                targets.map(|it| (it.spread as f32, it.center)).unzip();
            let outputs = to_probabilities
                .map_or(outputs.into(), |operator| graph.apply(operator, &[outputs]));
            let scaled = graph.combine(&outputs, "Mul", &spreads);
            let (scaled, centers) =
                (graph.cast(&scaled, DOUBLE), graph.numbers(DOUBLE, &[width], &centers));
            let values = graph.apply("Add", &[&scaled, &centers]);
            let values = graph.cast(&values, kind);
            return graph.output("prediction", &values, kind, Some(width));
        }
        // A single output y for two classes becomes the pair (boundary - y, y - boundary).
        let mut scores = outputs.to_string();
        if width < self.classes.len() {
            let margin = graph.combine(outputs, "Sub", &[self.loss.boundary()]);
            scores = graph.combine(&margin, "Mul", &[-1.0, 1.0]);
        }
        let class = graph.apply_with(
            "ArgMax",
            &[&scores],
            vec![Attribute::int("axis", 1), Attribute::int("keepdims", 0)],
        );
        let labels = graph.strings(&self.classes);
        let label = graph.apply("Gather", &[&labels, &class]);
        graph.output("prediction", &label, STRING, None);
        let Some(operator) = to_probabilities else { return };
        let probabilities = graph.apply(operator, &[&scores]);
        graph.output("probabilities", &probabilities, FLOAT, Some(self.classes.len()));
    }
}

fn network(graph: &mut Builder, mlp: &Mlp, inputs: &str) -> String {
    let (architecture, parameters) = (mlp.architecture(), mlp.parameters());
    let (lookup, mut value) = (architecture.lookup(), inputs.to_string());
    let passes = lookup.inputs() < architecture.inputs();
    if lookup.is_on() && passes {
        value = pick(graph, inputs, lookup.inputs()..architecture.inputs());
    }
    if architecture.frequencies() > 0 {
        value = frequencies(graph, value, architecture.frequencies());
    }
    if lookup.is_on() {
        let features = embed(graph, inputs, &lookup, parameters.lookup());
        value = if passes { graph.join(&[features, value]) } else { features };
    }
    for (index, (rows, columns)) in architecture.shapes().enumerate() {
        let weights = graph.floats(&[rows, columns], parameters.weights(index));
        let bias = graph.floats(&[rows], parameters.bias(index));
        let z =
            graph.apply_with("Gemm", &[&value, &weights, &bias], vec![Attribute::int("transB", 1)]);
        value = activate(graph, z, architecture.layers()[index].activation);
    }
    value
}

/// These columns of a value.
fn pick(graph: &mut Builder, value: &str, columns: impl Iterator<Item = usize>) -> String {
    let columns: Vec<i64> = columns.map(|column| column as i64).collect();
    let columns = graph.numbers(INT64, &[columns.len()], &columns);
    graph.apply_with("Gather", &[value, &columns], vec![Attribute::int("axis", 1)])
}

/// An embedding, for all its levels at once. Values have the shape [batch, level] until the entries
/// add an axis.
fn embed(graph: &mut Builder, inputs: &str, lookup: &Lookup, entries: &[f32]) -> String {
    let each = |field: fn(&Level) -> f32| lookup.levels.iter().map(field).collect::<Vec<_>>();
    let points = pick(graph, inputs, lookup.levels.iter().map(|level| level.input as usize));
    let position = graph.combine(&points, "Mul", &each(|level| level.scale[0]));
    let position = graph.combine(&position, "Max", &[0.0]);
    let position = graph.combine(&position, "Min", &each(|level| level.cells[0] as f32));
    let corner = graph.apply("Floor", &[&position]);
    let corner = graph.combine(&corner, "Min", &each(|level| level.cells[0] as f32 - 1.0));
    let (fraction, axis) =
        (graph.apply("Sub", &[&position, &corner]), graph.numbers(INT64, &[1], &[2i64]));
    let fraction = graph.apply("Unsqueeze", &[&fraction, &axis]);
    let (corner, table) =
        (graph.cast(&corner, INT64), graph.floats(&[lookup.entries(), lookup.features], entries));
    let [near, far] = [0, 1].map(|side| {
        let starts: Vec<i64> =
            lookup.levels.iter().map(|level| i64::from(level.start) + side).collect();
        let starts = graph.numbers(INT64, &[starts.len()], &starts);
        let rows = graph.apply("Add", &[&corner, &starts]);
        graph.apply("Gather", &[&table, &rows])
    });
    let rise = graph.apply("Sub", &[&far, &near]);
    let rise = graph.apply("Mul", &[&rise, &fraction]);
    let features = graph.apply("Add", &[&near, &rise]);
    graph.apply("Flatten", &[&features])
}

fn frequencies(graph: &mut Builder, inputs: String, octaves: usize) -> String {
    let mut blocks = vec![inputs];
    for octave in 0..octaves {
        let turns = graph.combine(&blocks[0], "Mul", &[2f32.powi(octave as i32 - 1)]);
        let whole = graph.apply("Round", &[&turns]);
        let part = graph.apply("Sub", &[&turns, &whole]);
        let angle = graph.combine(&part, "Mul", &[std::f32::consts::TAU]);
        blocks.extend(["Sin", "Cos"].map(|wave| graph.apply(wave, &[&angle])));
    }
    graph.join(&blocks)
}

fn activate(graph: &mut Builder, z: String, activation: Activation) -> String {
    match activation {
        Activation::Identity => z,
        Activation::Relu => graph.apply("Relu", &[&z]),
        Activation::LeakyRelu => {
            graph.apply_with("LeakyRelu", &[&z], vec![Attribute::float("alpha", 0.01)])
        }
        Activation::Sigmoid => graph.apply("Sigmoid", &[&z]),
        Activation::Tanh => graph.apply("Tanh", &[&z]),
        Activation::Softplus => graph.apply("Softplus", &[&z]),
        Activation::Sine => graph.apply("Sin", &[&z]),
        Activation::Silu => {
            let gate = graph.apply("Sigmoid", &[&z]);
            graph.apply("Mul", &[&z, &gate])
        }
        Activation::Gelu => {
            let scaled = graph.combine(&z, "Div", &[std::f32::consts::SQRT_2]);
            let erf = graph.apply("Erf", &[&scaled]);
            let twice = graph.combine(&erf, "Add", &[1.0]);
            let twice = graph.apply("Mul", &[&z, &twice]);
            graph.combine(&twice, "Mul", &[0.5])
        }
    }
}

//! A network as WGSL functions for other people's shaders.

use serde::Serialize;

use super::shader::{ActivationFunction, LookupShape, render_template};
use crate::Result;
use crate::backend::layout::Layout;
use crate::error::ensure;
use crate::network::{Architecture, Mlp};
use crate::platform::wgsl_words::{BUILTIN_IDENTIFIERS, RESERVED};

/// Shader compilers take minutes, or give up, on much more.
const MAX_PARAMETER_COUNT: usize = 1_000_000;

/// How a network is written as WGSL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WgslOptions {
    /// The function's name. Every other name starts with it and an underscore, or with it and a
    /// capital first letter, so that several networks can share a shader.
    pub prefix: String,
    /// Whether to add `fn PREFIX_gradient(input, grad_output)`: the gradient, with respect to the
    /// inputs, of the dot product of the outputs and `grad_output`.
    pub gradient: bool,
    /// The `@group` and `@binding` of the storage buffer of parameters, if the text reads one.
    pub binding: (u32, u32),
}

impl Default for WgslOptions {
    fn default() -> Self {
        Self { prefix: "mlp".into(), gradient: false, binding: (0, 0) }
    }
}

#[derive(Serialize)]
struct Settings {
    input_count: usize,
    feature_count: usize,
    octave_count: usize,
    output_count: usize,
    lookup: Option<LookupShape>,
    levels: Vec<serde_json::Value>,
    layers: Vec<Layer>,
    gradient: bool,
    binding: Option<(u32, u32)>,
    /// In the buffer: all of them, and those before the lookup's entries.
    vec4_count: usize,
    layer_vec4_count: usize,
}

/// Weights as WGSL expressions.
#[derive(Serialize)]
struct Layer {
    activation: ActivationFunction,
    /// For each vec4 of units, its biases.
    biases: Vec<String>,
    /// For each vec4 of units and each vec4 of inputs, a matrix.
    blocks: Vec<Vec<String>>,
}

/// The parameters in a GPU's layout.
pub(crate) fn pack_parameters(mlp: &Mlp) -> Vec<f32> {
    Layout::for_gpu(mlp.architecture()).pack(mlp.parameters())
}

/// With `weights`, from [`pack_parameters`], the layers are written into the text. Without, they are read
/// from the binding, as a lookup's entries always are.
pub(crate) fn to_wgsl(
    architecture: &Architecture,
    weights: Option<&[f32]>,
    options: &WgslOptions,
) -> Result<String> {
    let (layout, prefix) = (Layout::for_gpu(architecture), options.prefix.as_str());
    check_prefix(prefix)?;
    let count = architecture.shapes().map(|(rows, columns)| rows * (columns + 1)).sum::<usize>();
    ensure!(
        count <= MAX_PARAMETER_COUNT,
        TooLarge,
        "the layers have {count} parameters, and a shader can hold {MAX_PARAMETER_COUNT}\n  run the network with GpuMlp instead"
    );
    let format_list = |values: &[f32]| {
        values.iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(", ")
    };
    let format_vec4 = |offset: usize| match weights {
        Some(weights) => format!("vec4f({})", format_list(&weights[offset..offset + 4])),
        None => format!("mlp_parameters[{}]", offset / 4),
    };
    let layers = architecture.layers().iter().enumerate().map(|(index, layer)| {
        let (inputs, stride) = (layout.strides[index], layout.strides[index + 1]);
        let block = |unit: usize, input: usize| {
            let offset = layout.weights[index].start + input * stride + unit;
            format!(
                "mat4x4f({})",
                [0, 1, 2, 3].map(|line| format_vec4(offset + line * stride)).join(", ")
            )
        };
        let blocks = |unit| (0..inputs).step_by(4).map(|input| block(unit, input)).collect();
        Layer {
            activation: layer.activation.into(),
            biases: layout.biases[index].clone().step_by(4).map(format_vec4).collect(),
            blocks: (0..stride).step_by(4).map(blocks).collect(),
        }
    });
    let levels = layout.lookup.levels.iter().map(|level| {
        let mut fields = serde_json::json!(level);
        (fields["low"], fields["scale"]) =
            (format_list(&level.low).into(), format_list(&level.scale).into());
        fields
    });
    let settings = Settings {
        input_count: architecture.inputs(),
        feature_count: architecture.width(0),
        octave_count: architecture.frequencies(),
        output_count: architecture.outputs(),
        lookup: LookupShape::new(&layout.lookup),
        levels: levels.collect(),
        layers: layers.collect(),
        gradient: options.gradient,
        binding: (weights.is_none() || layout.lookup.is_on()).then_some(options.binding),
        vec4_count: layout.count() / 4,
        layer_vec4_count: layout.layer_count() / 4,
    };
    let capital = prefix[..1].to_uppercase() + &prefix[1..];
    let text = render_template("export.wgsl", &settings);
    Ok(text.split("mlp").map(|part| part.replace("Mlp", &capital)).collect::<Vec<_>>().join(prefix))
}

fn check_prefix(prefix: &str) -> Result<()> {
    ensure!(
        prefix.starts_with(|first: char| first.is_ascii_alphabetic())
            && prefix.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_'),
        Settings,
        "`prefix` must be a letter and then letters, digits or underscores, not {prefix:?}"
    );
    ensure!(
        !(RESERVED.contains(&prefix) || BUILTIN_IDENTIFIERS.contains(&prefix)),
        Settings,
        "`prefix` cannot be {prefix:?}, which has a meaning in WGSL"
    );
    Ok(())
}

//! Renders the templates in `shaders/` to WGSL. This is the only way in which shaders are specialised.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value};
use serde::Serialize;

use super::plan::{CooperativeFusion, Fragment, FusedMemory, Grid};
use crate::network::{Activation, Lookup, Loss, OptimizerKind};

macro_rules! templates {
    ($($name:literal)+) => {
        [$((concat!($name, ".wgsl"), crate::platform::shader_text!(include_str!(concat!("../../../shaders/", $name, ".wgsl"))))),+]
    };
}

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::empty();
    // Only the built-ins that the shaders use. The full set would enlarge a browser's download.
    environment.add_function("range", |first: i64, end: Option<i64>, step: Option<usize>| {
        Vec::from_iter(end.map_or(0..first, |end| first..end).step_by(step.unwrap_or(1)))
    });
    environment.add_filter("length", |list: &Value| list.len());
    environment.add_filter("reverse", |list: &Value| list.reverse());
    environment.add_filter("max", |list: Vec<i64>| list.into_iter().max());
    environment.add_filter("join", |list: Vec<i64>, separator: &str| {
        Vec::from_iter(list.iter().map(i64::to_string)).join(separator)
    });
    environment.add_filter("upper", |text: &str| text.to_ascii_uppercase());
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the delimiters are the default ones"));
    let sources = templates! {
        "activation" "average" "bindings" "blocks" "clip" "completion" "cooperative" "count_rows"
        "direct" "dropout" "embedding_common" "embedding_forward" "export" "features" "feed_common"
        "fixed_point" "fragment_memory" "fragments" "fused" "fused_cooperative" "gather"
        "gather_chunk" "gradient" "half_weights" "hash" "input_gradient" "layer" "level" "loss"
        "matmul" "normalize" "operands" "optimizer" "outputs" "partials" "reduce" "rows" "scatter"
        "scatter_range" "scatter_shift" "score" "shuffle" "staged" "unroll" "update"
        "workgroup_reduce"
    };
    for (name, source) in sources {
        environment.add_template(name, source).expect("built-in templates parse");
    }
    environment
});

pub(super) fn render_template(name: &str, settings: &impl Serialize) -> String {
    let template = TEMPLATES.get_template(name);
    template
        .and_then(|template| template.render(Serde(settings)))
        .expect("built-in templates render")
}

/// A kernel in `shaders/` that a plan can dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(super) enum Template {
    Gather,
    #[default]
    Direct,
    Staged,
    Cooperative,
    Fused,
    FusedCooperative,
    Score,
    InputGradient,
    Reduce,
    Clip,
    Optimizer,
    Completion,
    EmbeddingForward,
    ScatterRange,
    ScatterShift,
    Scatter,
    CountRows,
    Average,
}

impl Template {
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Gather => "gather.wgsl",
            Self::Direct => "direct.wgsl",
            Self::Staged => "staged.wgsl",
            Self::Cooperative => "cooperative.wgsl",
            Self::Fused => "fused.wgsl",
            Self::FusedCooperative => "fused_cooperative.wgsl",
            Self::Score => "score.wgsl",
            Self::InputGradient => "input_gradient.wgsl",
            Self::Reduce => "reduce.wgsl",
            Self::Clip => "clip.wgsl",
            Self::Optimizer => "optimizer.wgsl",
            Self::Completion => "completion.wgsl",
            Self::EmbeddingForward => "embedding_forward.wgsl",
            Self::ScatterRange => "scatter_range.wgsl",
            Self::ScatterShift => "scatter_shift.wgsl",
            Self::Scatter => "scatter.wgsl",
            Self::CountRows => "count_rows.wgsl",
            Self::Average => "average.wgsl",
        }
    }
}

/// One of a layer's three matmuls: see `shaders/matmul.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Matmul {
    Forward,
    Backward,
    Gradient,
}

/// The source of the gradient with respect to the outputs.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Criterion {
    /// The caller, who computes a custom loss.
    Supplied,
    #[serde(untagged)]
    Loss(Loss),
}

/// Any kind of tile, as the templates see it. A field that a kernel does not use is 0.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct TileShape {
    pub row_count: usize,
    pub column_count: usize,
    /// In vec4s.
    pub tile_k: usize,
    /// The grid of invocations or, with cooperative matrices, of subgroups.
    pub workgroup_rows: usize,
    pub workgroup_columns: usize,
    /// As in [`Tile`](super::Tile).
    pub row_blocks: usize,
    pub column_blocks: usize,
    pub split_count: usize,
    /// The length of the kernel's f32 array in workgroup memory.
    pub scratch_vec4_count: usize,
    /// For a plan's listing.
    #[serde(skip)]
    pub description: String,
}

/// A [`Lookup`], as the templates see it.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct LookupShape {
    dimensions: usize,
    feature_count: usize,
    /// The features of an entry that are loaded at once.
    vector_width: usize,
    input_count: usize,
    width: usize,
}

impl LookupShape {
    pub fn new(lookup: &Lookup) -> Option<Self> {
        lookup.is_on().then(|| Self {
            dimensions: lookup.dimensions,
            feature_count: lookup.features,
            vector_width: lookup.features.min(4),
            input_count: lookup.inputs(),
            width: lookup.width(),
        })
    }
}

/// The plan that `count_rows.wgsl` sizes.
#[derive(Clone, Debug, Serialize)]
pub(super) struct RowCounting {
    pub capacity: usize,
    pub grids: Vec<Grid>,
    pub update_start: usize,
    /// Whether the loss is a mean over rows.
    pub is_mean: bool,
}

/// A buffer that kernels bind. `shaders/bindings.wgsl` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Resource {
    Inputs,
    Targets,
    Order,
    RowWeights,
    LiveRowCount,
    ClassWeights,
    Outputs,
    InputGradients,
    Weights,
    MasterWeights,
    FirstMoment,
    SecondMoment,
    HalfWeights,
    SourceWeights,
    Entries,
    Levels,
    EntryGradients,
    Arena,
    Partials,
    Norms,
    Totals,
    Status,
    MicroBatches,
    IndirectArguments,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Access {
    Read,
    ReadWrite,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Binding {
    pub slot: u32,
    pub access: Access,
}

/// An activation, as the templates see it.
#[derive(Clone, Debug, Serialize)]
pub(super) struct ActivationFunction {
    id: u32,
    name: String,
}

impl From<Activation> for ActivationFunction {
    fn from(activation: Activation) -> Self {
        Self { id: activation as u32, name: activation.name().replace('-', "_") }
    }
}

/// A template with its settings. Sizes and constants that need not be in the source are in the
/// `network` uniform instead, so that layers, batch sizes and runs share pipelines.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Shader {
    pub template: Template,
    pub bindings: BTreeMap<Resource, Binding>,
    /// The maximum workgroup count along x.
    pub grid_width: u32,
    pub bounds_checks: bool,
    pub workgroup_size: usize,
    /// Invocations that share a row's loss, or a norm.
    pub lane_count: usize,
    pub half: bool,
    pub member_count: usize,

    pub depth: usize,
    pub input_count: usize,
    /// The width of layer 0: the inputs after their encoding.
    pub feature_count: usize,
    pub octave_count: usize,
    pub lookup: Option<LookupShape>,
    pub output_count: usize,
    /// These five describe the whole plan: see [`Pass`](super::plan::Pass).
    pub predicting: bool,
    pub has_backward_pass: bool,
    pub computes_weight_gradient: bool,
    pub checks_finite: bool,
    pub weighted: bool,

    pub matmul: Option<Matmul>,
    pub tile: Option<TileShape>,
    pub fragment: Option<Fragment>,
    pub fused: Option<FusedMemory>,
    pub fused_cooperative: Option<CooperativeFusion>,

    /// Whether this kernel reads the caller's rows.
    pub gathers: bool,
    /// Those that it applies, and whether any of their layers has dropout or stores its derivatives.
    pub activations: Vec<ActivationFunction>,
    pub dropout: bool,
    pub stored_derivatives: bool,
    /// Whether it computes deltas, and whether those of layer 0 are required.
    pub backward: bool,
    pub reaches_inputs: bool,

    pub loss: Option<Criterion>,
    /// Whether targets are class labels, and the value above which a single output means class 1.
    pub class_targets: bool,
    pub decision_threshold: f32,
    /// Whether a NaN target excludes its output from the loss.
    pub masked_targets: bool,

    pub optimizer: Option<OptimizerKind>,
    pub nesterov: bool,
    /// Invocations that share the sum of a vec4's partial gradients.
    pub split_lane_count: usize,
    /// Whether `reduce.wgsl` and `clip.wgsl` precede the optimizer.
    pub clips: bool,
    /// Whether it updates scalars, and not vec4s.
    pub scalar_updates: bool,
    /// The size of the weight fragments in `half_weights`, if there are any.
    pub packed_fragment_size: Option<usize>,
    pub row_counting: Option<RowCounting>,
}

impl Shader {
    /// Also binds these resources, with at least this access.
    pub fn bind(mut self, access: Access, resources: impl IntoIterator<Item = Resource>) -> Self {
        for resource in resources {
            let new = Binding { slot: resource as u32 + 1, access };
            let binding = self.bindings.entry(resource).or_insert(new);
            binding.access = binding.access.max(access);
        }
        self
    }

    pub fn render(&self) -> String {
        render_template(self.template.file_name(), self)
    }
}

#[test]
#[should_panic(expected = "UndefinedError")]
fn an_undefined_template_variable_is_an_error() {
    render_template("clip.wgsl", &BTreeMap::from([("workgroup_size", 64)]));
}

// The buffers that kernels share. A kernel binds only those it uses; `plan/dispatches.rs` lists them.
//
// Matrices are row-major, in vec4s of four consecutive columns, and padded with zeros. Layer 0 is the
// input layer, which has no weights.
//
// Each kernel keeps its indices in range, including those of the excess workgroups at the end of a
// grid. This one is compiled {{ "with" if bounds_checks else "without" }} bounds checks.

{% if half or "half_weights" in bindings %}
enable f16;
{% endif %}
{% if fragment %}
enable wgpu_cooperative_matrix;
{% endif %}

alias Scalar = {{ "f16" if half else "f32" }};
// The parameters that one invocation updates. Two invocations must never write to the same vector.
alias Parameter = {{ "f32" if scalar_updates else "vec4f" }};

const WORKGROUP_SIZE = {{ workgroup_size }}u;

// Networks of one shape may share a dispatch, as the members of an ensemble do. The grid's z axis
// is the member index, and each member owns an equal part of every buffer except the caller's.
const MEMBER_COUNT = {{ member_count }}u;
{% if member_count > 1 %}
var<private> member: u32;
{% else %}
const member = 0u;
{% endif %}

fn select_member(id: vec3u) {
{% if member_count > 1 %}
    member = id.z;
{% endif %}
}

// One member's part of a micro-batch.
struct MemberStep {
    // Index of its first row: in `order` if that is bound, and otherwise in `inputs`.
    first_row: u32,
    row_count: u32,
    // Reciprocal of the batch's total weight. If negative, `order` holds it.
    normalizer: f32,
    learning_rate: f32,
    dropout_key: u32,
    // 1 if the member has no batch in this step.
    @size(12) is_idle: u32,
}

// Consecutive rows of one step: the whole batch, unless that exceeds the plan's capacity.
struct MicroBatch {
    // The maximum over the members.
    row_count: u32,
    // `row_count`, rounded up to a multiple of 4. The padding rows have deltas of zero.
    padded_row_count: u32,
    // Index of its first row within the batch.
    position: u32,
    @align(16) members: array<MemberStep, MEMBER_COUNT>,
}

// A layer, with the weights that lead to it. Offsets count vec4s.
struct Layer {
    width: u32,
    vec4_count: u32,
    // In `weights`. The matrix is stored [in, out].
    weights_offset: u32,
    bias_offset: u32,
    fragments_offset: u32,
    // In `arena`.
    values_offset: u32,
    derivatives_offset: u32,
    deltas_offset: u32,
    activation: u32,
    derivative_source: u32,
    dropout_threshold: u32,
    dropout_scale: f32,
    // The weight-gradient tile count of all layers up to and including this one.
    @size(16) gradient_tile_end: u32,
}

struct Network {
    depth: u32,
    // The number of partial gradients, or of workgroups of `fused_cooperative.wgsl`.
    split_count: u32,
    // Of the layers. A lookup's entries follow them in `master_weights`.
    parameter_vec4_count: u32,
    weight_vec4_count: u32,
    entry_vec4_count: u32,
    // Label smoothing maps a target t to t · target_scale + target_offset.
    target_scale: f32,
    target_offset: f32,
    l2: f32,
    max_gradient_norm: f32,
    weight_decay: f32,
    epsilon: f32,
    base_loss_scale: f32,
    one_minus_beta: vec2f,
    log_beta: vec2f,
    lookup_rate: f32,
    lookup_decay: f32,
    @align(16) layers: array<Layer, {{ depth + 1 }}>,
}

struct Counters {
    steps: u32,
    updates: u32,
    scale_exponent: i32,
    steady_steps: u32,
}

// No dispatch writes a field that its other workgroups read. So the weight-gradient kernel copies
// `counters` to `snapshot`, and the optimizer reads the copy while it advances the original.
struct Status {
    counters: Counters,
    snapshot: Counters,
    clip_factor: f32,
    // See `SKIP_STEP`.
    overflow_flags: {{ "atomic<u32>" if half or checks_finite or optimizer else "u32" }},
    // The number of completed micro-batches: see `completion.wgsl`.
    completion_count: u32,
}

{% if "entry_gradients" in bindings %}
// The gradient of a lookup's entries: see `fixed_point.wgsl`. A field is atomic only in the
// kernels whose invocations write to it concurrently.
{% set bound_type = "atomic<u32>" if template == "ScatterRange" else "u32" %}
struct FixedPoint {
    max_workgroup_sum: {{ bound_type }},
    workgroup_count: {{ bound_type }},
    // The number of fraction bits, and the value of the lowest bit without the loss scale.
    shift: i32,
    unit: f32,
}

struct EntryGradients {
    formats: array<FixedPoint, MEMBER_COUNT>,
    values: array<{{ "atomic<i32>" if template == "Scatter" else "vec4i" }}>,
}
{% endif %}
{% if "micro_batches" in bindings %}
struct AlignedMicroBatch {
    @size(256) value: MicroBatch,
}
{% endif %}

{% macro shared_storage(name, type) -%}
{% if name in bindings %}
@group(1) @binding({{ bindings[name].slot }}) var<storage, {{ bindings[name].access }}> {{ name }}: {{ type }};
{% endif %}
{%- endmacro %}
{% macro member_storage(name, type, array="") -%}
{% if name in bindings %}
{{ shared_storage(name, type) }}
fn get_{{ name }}_offset() -> u32 {
    return {{ "member * (arrayLength(&" ~ name ~ array ~ ") / MEMBER_COUNT)" if member_count > 1 else "0u" }};
}
{% endif %}
{%- endmacro %}

@group(0) @binding(0) var<uniform> micro_batch: MicroBatch;
@group(0) @binding(1) var<uniform> network: Network;
// x is the index of the layer that a matmul writes, or that `fused.wgsl` starts from.
@group(1) @binding(0) var<uniform> current_layer: vec4u;

// The caller's rows, tightly packed.
{{ shared_storage("inputs", "array<f32>") }}
// A label for each row, or the bits of a float for each output.
{{ shared_storage("targets", "array<u32>") }}
// A row index for each position: see `rows.wgsl`.
{{ shared_storage("order", "array<u32>") }}
// Without `order`: a weight for each row, and the number of live rows.
{{ shared_storage("row_weights", "array<f32>") }}
{{ shared_storage("live_row_count", "array<u32>") }}
{{ shared_storage("class_weights", "array<f32>") }}
{{ member_storage("outputs", "array<f32>") }}
{{ shared_storage("input_gradients", "array<f32>") }}
// The parameters that matmuls read: in f16, a rounded copy of `master_weights`.
{{ member_storage("weights", "array<f16>" if fused_cooperative and fragment.scalar_pointers else "array<vec4<Scalar>>") }}
{{ member_storage("master_weights", "array<Parameter>") }}
{{ member_storage("first_moment", "array<Parameter>") }}
{{ member_storage("second_moment", "array<Parameter>") }}
// The f16 copy, bound for writing.
{{ member_storage("half_weights", "array<f16>" if packed_fragment_size else "array<vec4h>") }}
// Another network's `master_weights`.
{{ shared_storage("source_weights", "array<vec4f>") }}
{% if lookup %}
// `master_weights`, bound for reading a lookup's entries; its levels; and its gradient.
{{ member_storage("entries", "array<" ~ {1: "f32", 2: "vec2f", 4: "vec4f"}[lookup.vector_width] ~ ">") }}
{{ shared_storage("levels", "array<MlpLevel>") }}
{{ member_storage("entry_gradients", "EntryGradients", ".values") }}
{% endif %}
// The values, derivatives and deltas that pass between dispatches.
{{ member_storage("arena", "array<vec4<Scalar>>") }}
// [split_count, parameter_vec4_count]: a partial gradient for each split of the batch.
{{ member_storage("partials", "array<vec4f>") }}
// The squared norm of each workgroup's part of the gradient.
{{ member_storage("norms", "array<f32>") }}
// Partial sums of the loss, and of the correct predictions or, without `order`, the row weights.
{{ member_storage("totals", "array<vec2f>") }}
{{ shared_storage("status", "array<Status, MEMBER_COUNT>") }}
// See `count_rows.wgsl`.
{{ shared_storage("micro_batches", "array<AlignedMicroBatch>") }}
{{ shared_storage("indirect_arguments", "array<u32>") }}

// Overflow flags. A lower loss scale corrects a delta's overflow, but not a value's, which the host
// must see. A non-finite sample in an application's buffers counts as a value's overflow.
//
// SKIP_STEP has one bit for even steps and one for odd steps, so that the optimizer can clear the
// next step's bit while its other workgroups read the current one.
const SKIP_STEP = 3u;
const RANGE_ERROR = 4u;
const VALUE_OVERFLOW = RANGE_ERROR{{ " | SKIP_STEP" if computes_weight_gradient }};
const MAX_F16 = 65504.0;

fn get_skip_flag(counters: Counters) -> u32 {
    return 1u << (counters.steps % 2);
}

// WGSL leaves infinities and NaNs unspecified, so this compares bits: theirs exceed all others.
fn exceeds_limit(values: vec4f, limit: f32) -> bool {
    return any((bitcast<vec4u>(values) & vec4u(0x7fffffff)) > vec4u(bitcast<u32>(limit)));
}

{% if half or checks_finite %}
fn set_overflow_flags(flags: u32) {
    atomicOr(&status[member].overflow_flags, flags & (RANGE_ERROR | get_skip_flag(status[member].counters)));
}
{% endif %}
{% if fused_cooperative %}
// Flags are collected here and stored once, which keeps branches out of the element-wise passes.
var<private> pending_flags: u32;
{% endif %}

// Rounds `values` to the storage precision, and sets `flags` if they overflow it.
fn round_checked(values: vec4f, flags: u32) -> vec4<Scalar> {
{% if fused_cooperative %}
    pending_flags |= select(0, flags, exceeds_limit(values, MAX_F16));
{% elif half %}
    if exceeds_limit(values, MAX_F16) {
        set_overflow_flags(flags);
    }
{% endif %}
    return vec4<Scalar>(values);
}

{% if "status" in bindings %}
// The factor that keeps deltas inside the range of f16.
fn get_loss_scale() -> f32 {
    return {{ "ldexp(network.base_loss_scale, status[member]." ~ ("snapshot" if optimizer else "counters") ~ ".scale_exponent)" if half else "1.0" }};
}
{% endif %}

// A grid has a y dimension only when x is full.
fn get_workgroup_index(id: vec3u) -> u32 {
    return id.y * {{ grid_width }} + id.x;
}

fn div_ceil(a: u32, b: u32) -> u32 {
    return (a + b - 1) / b;
}

// The smallest n for which 2ⁿ ≥ count.
fn log2_ceil(count: u32) -> u32 {
    return firstLeadingBit(2 * count - 1);
}

fn get_columns(vec4_index: u32) -> vec4u {
    return 4 * vec4_index + vec4u(0, 1, 2, 3);
}

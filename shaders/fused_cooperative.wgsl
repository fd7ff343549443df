// A whole narrow network in one dispatch, on cooperative matrices:
//
//   forward    Hₗ = σ(Hₗ₋₁·Wₗ + bₗ)            then the loss, which gives the last layer's Δ
//   gradient   ∂Wₗ += Hₗ₋₁ᵀ·Δₗ                 ∂bₗ += the column sums of Δₗ
//   backward   Δₗ₋₁ = (Δₗ·Wₗᵀ) ⊙ σ′            written over Hₗ₋₁
//
//   weights    fragments, in both orientations        see `plan/fragments.rs`
//   partials   [split_count, parameter_vec4_count]    one gradient for each workgroup
//
// One workgroup owns every split_count-th tile of TILE_ROWS rows. H and Δ stay in workgroup memory,
// and the gradient stays in registers until the last tile, so a row costs no storage traffic beyond
// its inputs and targets. Layers are unrolled, because registers cannot be indexed.

{% from "fragment_memory.wgsl" import address, declare_loader, declare_workgroup_array %}
{% include "bindings.wgsl" %}
{% include "fragments.wgsl" %}
{% include "layer.wgsl" %}
{% include "rows.wgsl" %}
{% if gathers %}
{% include "features.wgsl" %}
{% endif %}

{% set layers = fused_cooperative.layers %}
{% set subgroup_count = fused_cooperative.subgroup_count %}
{% set last = layers[depth] %}
const TILE_ROWS = {{ tile.row_count }}u;
const SUBGROUP_COUNT = {{ subgroup_count }}u;
const SCRATCH_PITCH = {{ fused_cooperative.scratch_pitch }}u;

// Each layer's [TILE_ROWS, pitch] values and, if its activation needs them, derivatives.
{{ declare_workgroup_array("values", "f16", fused_cooperative.values_vec4_count) }}
// The f32 result of the latest matmul.
{{ declare_workgroup_array("scratch", "f32", tile.scratch_vec4_count) }}
{{ declare_loader("weights", "f16") }}
fn get_first_weight_vec4() -> u32 {
    return get_weights_offset(){{ " / 4" if fragment.scalar_pointers }};
}

{# The index of (`tile_row`, `vec4_index`) in one of a layer's arrays. #}
{% macro locate(layer, array="values_offset") -%}
{{ layer[array] }} + tile_row * {{ layer.pitch }} + vec4_index
{%- endmacro %}

{# Repeats the caller's lines for each (`tile_row`, `vec4_index`) of a layer that an invocation owns.
   They all have one `vec4_index`, so that biases and their gradients need few registers. #}
{% macro for_each_element(layer) %}
    for (var first = 0u; first < get_loop_bound(TILE_ROWS); first += WORKGROUP_SIZE / {{ layer.lane_count }}) {
        let tile_row = first + thread / {{ layer.lane_count }};
        let vec4_index = thread % {{ layer.lane_count }};
        let row = first_row + tile_row;
        if tile_row < TILE_ROWS && vec4_index < {{ layer.fragment_count }} * FRAGMENT_VEC4S {
{{ caller() }}
        }
    }
{% endmacro %}

{# scratch = the `source` layer's array · the weight fragments at `weights_offset`. A subgroup reuses
   each weight fragment for all of its rows. Indices past the edge wrap around, and repeat another
   subgroup's work. #}
{% macro multiply(source, result, weights_offset) %}
{% set row_groups = subgroup_count // result.column_groups %}
{% set first_rows = range(0, tile.row_count, row_groups * fragment.size) %}
    for (var j = 0u; j < get_loop_bound({{ result.fragment_count }}); j += {{ result.column_groups }}) {
        let column = (j + subgroup % {{ result.column_groups }}) % {{ result.fragment_count }} * FRAGMENT_VEC4S;
{% for first in first_rows %}
        let row_{{ first }} = ({{ first }} + subgroup / {{ result.column_groups }} % {{ row_groups }} * FRAGMENT_SIZE) % TILE_ROWS;
        var sum_{{ first }} = FragmentC();
{% endfor %}
        for (var k = 0u; k < get_loop_bound({{ source.fragment_count }}); k++) {
            let index = get_first_weight_vec4() + {{ weights_offset }} + k * {{ result.fragment_count }} * FRAGMENT_LENGTH + column * FRAGMENT_SIZE;
            let b = coopLoad<FragmentB>({{ address("weights", "index", "FRAGMENT_VEC4S") }});
{% for first in first_rows %}
            let a_{{ first }} = coopLoadT<FragmentA>({{ address("values", source.values_offset ~ " + row_" ~ first ~ " * " ~ source.pitch ~ " + k * FRAGMENT_VEC4S", source.pitch) }});
            sum_{{ first }} = coopMultiplyAdd(a_{{ first }}, b, sum_{{ first }});
{% endfor %}
        }
{% for first in first_rows %}
        coopStoreT(sum_{{ first }}, {{ address("scratch", "row_" ~ first ~ " * SCRATCH_PITCH + column", "SCRATCH_PITCH") }});
{% endfor %}
    }
    workgroupBarrier();
{% endmacro %}

{% for layer in layers %}
// Overrides the fields that are known here, so that the shared code is specialised for them.
fn get_layer_{{ loop.index0 }}() -> Layer {
    var layer = network.layers[{{ loop.index0 }}];
    layer.width = {{ layer.width }};
    layer.vec4_count = {{ (layer.width + 3) // 4 }};
    layer.activation = {{ layer.activation.id }};
    layer.derivative_source = {{ layer.derivative_source }};
    return layer;
}
{% endfor %}

fn load_bias(layer: Layer, vec4_index: u32) -> vec4f {
    return vec4f(load_weights(get_first_weight_vec4() + layer.bias_offset + min(vec4_index, layer.vec4_count - 1)));
}

fn load_inputs(first_row: u32, thread: u32) {
    let layer = get_layer_0();
{% call for_each_element(layers[0]) %}
{% if gathers %}
            let features = round_checked(get_features(row, vec4_index), VALUE_OVERFLOW);
{% else %}
            var features = vec4h();
            if row < micro_batch.row_count && vec4_index < layer.vec4_count {
                features = arena[get_arena_offset() + layer.values_offset + row * layer.vec4_count + vec4_index];
            }
{% endif %}
            store_values({{ locate(layers[0]) }}, features);
{% endcall %}
    workgroupBarrier();
}

{% for index in range(1, depth + 1) %}
{% set layer = layers[index] %}
fn forward_layer_{{ index }}(first_row: u32, thread: u32, subgroup: u32) {
{% if index < depth %}
    let layer = get_layer_{{ index }}();
    let bias = load_bias(layer, thread % {{ layer.lane_count }});
{% endif %}
{{ multiply(layers[index - 1], layer, layer.forward_offset) }}
{% if index < depth %}
{% call for_each_element(layer) %}
            let activated = activate_layer({{ index }}, layer, row, vec4_index, load_scratch(tile_row * SCRATCH_PITCH + vec4_index) + bias);
            store_values({{ locate(layer) }}, round_checked(activated.value, VALUE_OVERFLOW));
{% if layer.derivatives_offset != layer.values_offset %}
            store_values({{ locate(layer, "derivatives_offset") }}, round_checked(activated.derivative, VALUE_OVERFLOW));
{% endif %}
{% endcall %}
    workgroupBarrier();
{% endif %}
}
{% endfor %}

// The last layer stays in `scratch`, so the outputs and the loss are f32.
fn activate_output(row: u32, vec4_index: u32) -> MlpActivated {
    let z = load_scratch(row % TILE_ROWS * SCRATCH_PITCH + vec4_index) + load_bias(get_layer_{{ depth }}(), vec4_index);
    return mlp_{{ last.activation.name }}(z);
}

{% if predicting %}
{% include "outputs.wgsl" %}
{% else %}
{% include "workgroup_reduce.wgsl" %}
{% include "loss.wgsl" %}

fn get_outputs(row: u32, vec4_index: u32) -> vec4f {
    return activate_output(row, vec4_index).value;
}

// Adds up `value` over the first `thread_count` invocations that are equal modulo `lane_count`. The
// result is valid in the first `lane_count` invocations.
fn sum_lanes(thread: u32, value: vec4f, lane_count: u32, thread_count: u32) -> vec4f {
    workgroupBarrier();
    store_scratch(thread, value);
    workgroupBarrier();
    var sum = vec4f();
    if thread < lane_count {
        for (var first = 0u; first < get_loop_bound(min(thread_count, WORKGROUP_SIZE)); first += lane_count) {
            sum += load_scratch(first + thread);
        }
    }
    return sum;
}
{% endif %}

{% if backward %}
{% include "partials.wgsl" %}

fn store_grad_output(row: u32, vec4_index: u32, grad_output: vec4f) {
    let tile_row = row % TILE_ROWS;
    store_values({{ locate(last) }}, round_checked(grad_output * activate_output(row, vec4_index).derivative, SKIP_STEP));
}

// Returns the invocation's part of the last layer's bias gradient.
fn sum_output_deltas(first_row: u32, thread: u32) -> vec4f {
    var sum = vec4f();
{% call for_each_element(last) %}
            sum += vec4f(load_values({{ locate(last) }}));
{% endcall %}
    return sum;
}

{% for index in range(0 if reaches_inputs else 1, depth) %}
{% set layer = layers[index] %}
// Computes this layer's deltas, and returns the invocation's part of its bias gradient.
fn backward_layer_{{ index }}(first_row: u32, thread: u32, subgroup: u32) -> vec4f {
    let layer = get_layer_{{ index }}();
{{ multiply(layers[index + 1], layer, layers[index + 1].backward_offset) }}
    var sum = vec4f();
{% call for_each_element(layer) %}
            let saved = vec4f(load_values({{ locate(layer, "derivatives_offset") }}));
            let deltas = apply_derivative(layer, saved, load_scratch(tile_row * SCRATCH_PITCH + vec4_index));
{% if index > 0 %}
            store_values({{ locate(layer) }}, round_checked(deltas, SKIP_STEP));
            sum += deltas;
{% else %}
            if row < micro_batch.row_count && vec4_index < layer.vec4_count {
                arena[get_arena_offset() + layer.deltas_offset + row * layer.vec4_count + vec4_index] = round_checked(deltas, SKIP_STEP);
            }
{% endif %}
{% endcall %}
    workgroupBarrier();
    return sum;
}
{% endfor %}

// The subgroups form a grid over a layer's weight gradient, with `grid_rows` rows. Returns the
// (input, output) index of the first fragment in the `block` of fragments that one of them owns.
fn locate_gradient_block(subgroup: u32, grid_rows: u32, block: vec2u) -> vec2u {
    return vec2u(subgroup % grid_rows, subgroup % SUBGROUP_COUNT / grid_rows) * block;
}

// Copies fragments from `scratch` to the workgroup's partial gradient. Each subgroup has left there
// those of its block whose indices are in `fragments`, a half-open range.
fn store_gradient_fragments(layer_index: u32, split: u32, thread: u32, grid_rows: u32, block: vec2u, fragments: vec2u) {
    let layer = network.layers[layer_index];
    workgroupBarrier();
    for (var index = thread; index < (fragments.y - fragments.x) * SUBGROUP_COUNT * FRAGMENT_LENGTH; index += WORKGROUP_SIZE) {
        let fragment = fragments.x + index / (SUBGROUP_COUNT * FRAGMENT_LENGTH);
        let corner = locate_gradient_block(index / FRAGMENT_LENGTH, grid_rows, block) + vec2u(fragment / block.y, fragment % block.y);
        let input = corner.x * FRAGMENT_SIZE + index % FRAGMENT_LENGTH / FRAGMENT_VEC4S;
        let vec4_index = corner.y * FRAGMENT_VEC4S + index % FRAGMENT_VEC4S;
        if input < 4 * network.layers[layer_index - 1].vec4_count && vec4_index < layer.vec4_count {
            add_partial(split, layer.weights_offset + input * layer.vec4_count + vec4_index, load_scratch(index));
        }
    }
    workgroupBarrier();
}
{% endif %}

{# Repeats the caller's lines for each of a subgroup's gradient fragments, as (variable, i, j). #}
{% macro for_each_gradient_fragment(index) %}
{% for i in range(layers[index].gradient_block[0]) %}
{% for j in range(layers[index].gradient_block[1]) %}
{{ caller("gradient_" ~ index ~ "_" ~ i ~ "_" ~ j, i, j) }}
{%- endfor %}
{% endfor %}
{% endmacro %}
{% macro gradient_grid(index) -%}
{{ layers[index].gradient_grid_rows }}, vec2u({{ layers[index].gradient_block | join(", ") }})
{%- endmacro %}
{% set trained_layers = range(1, depth + 1 if backward else 1) %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    select_member(id);
    let split = id.x;
    var totals_sum = vec2f();
{% for index in trained_layers %}
    var bias_gradient_{{ index }} = vec4f();
{% call(gradient, i, j) for_each_gradient_fragment(index) %}
    var {{ gradient }}: FragmentC;
{% endcall %}
{% endfor %}
{% if backward %}
    // The loss writes no padding columns.
    for (var index = thread; index < TILE_ROWS * {{ last.pitch }}; index += WORKGROUP_SIZE) {
        store_values({{ last.values_offset }} + index, vec4h());
    }
{% endif %}

    // The `if` is redundant, but lavapipe 26 crashes if a workgroup enters this loop without a tile.
    if split * TILE_ROWS < micro_batch.row_count {
    for (var first_row = split * TILE_ROWS; first_row < micro_batch.row_count; first_row += network.split_count * TILE_ROWS) {
        load_inputs(first_row, thread);
{% for index in range(1, depth + 1) %}
        forward_layer_{{ index }}(first_row, thread, subgroup);
{% endfor %}
{% if predicting %}
        const OUTPUT_VEC4S = (OUTPUT_COUNT + 3) / 4;
        for (var index = thread; index < TILE_ROWS * OUTPUT_VEC4S; index += WORKGROUP_SIZE) {
            let row = first_row + index / OUTPUT_VEC4S;
            store_outputs(get_layer_{{ depth }}(), row, index % OUTPUT_VEC4S, activate_output(row, index % OUTPUT_VEC4S).value);
        }
{% else %}
        for (var first = 0u; first < get_loop_bound(TILE_ROWS); first += WORKGROUP_SIZE / LANE_COUNT) {
            let tile_row = first + thread / LANE_COUNT;
            totals_sum += score_row(first_row + tile_row, thread, tile_row < TILE_ROWS);
        }
{% endif %}
{% if backward %}
        workgroupBarrier();
        bias_gradient_{{ depth }} += sum_output_deltas(first_row, thread);
{% endif %}
{% for index in trained_layers | reverse %}
{% set source = layers[index - 1] %}
{% set layer = layers[index] %}

        for (var row = 0u; row < get_loop_bound(TILE_ROWS); row += FRAGMENT_SIZE) {
            // Fragments past the edge repeat the last one, and are never stored.
            let corner = locate_gradient_block(subgroup, {{ gradient_grid(index) }});
{% for i in range(layer.gradient_block[0]) %}
            let a_{{ i }} = coopLoad<FragmentA>({{ address("values", source.values_offset ~ " + row * " ~ source.pitch ~ " + min(corner.x + " ~ i ~ ", " ~ (source.fragment_count - 1) ~ ") * FRAGMENT_VEC4S", source.pitch) }});
{% endfor %}
{% for j in range(layer.gradient_block[1]) %}
            let b_{{ j }} = coopLoadT<FragmentB>({{ address("values", layer.values_offset ~ " + row * " ~ layer.pitch ~ " + min(corner.y + " ~ j ~ ", " ~ (layer.fragment_count - 1) ~ ") * FRAGMENT_VEC4S", layer.pitch) }});
{% endfor %}
{% call(gradient, i, j) for_each_gradient_fragment(index) %}
            {{ gradient }} = coopMultiplyAdd(a_{{ i }}, b_{{ j }}, {{ gradient }});
{% endcall %}
        }
{% if index > 1 %}
        bias_gradient_{{ index - 1 }} += backward_layer_{{ index - 1 }}(first_row, thread, subgroup);
{% elif reaches_inputs %}
        _ = backward_layer_0(first_row, thread, subgroup);
{% else %}
        workgroupBarrier();
{% endif %}
{% endfor %}
    }
    }

{% set round_size = tile.scratch_vec4_count * 4 // (subgroup_count * fragment.size ** 2) %}
{% for index in trained_layers %}
{% set block = layers[index].gradient_block %}
{% call(gradient, i, j) for_each_gradient_fragment(index) %}
{% set stored_count = i * block[1] + j + 1 %}
{% set slot = (stored_count - 1) % round_size %}
    coopStoreT({{ gradient }}, {{ address("scratch", "(" ~ slot ~ " * SUBGROUP_COUNT + subgroup % SUBGROUP_COUNT) * FRAGMENT_LENGTH", "FRAGMENT_VEC4S") }});
{% if slot + 1 == round_size or stored_count == block[0] * block[1] %}
    store_gradient_fragments({{ index }}, split, thread, {{ gradient_grid(index) }}, vec2u({{ stored_count - slot - 1 }}, {{ stored_count }}));
{% endif %}
{% endcall %}
{% endfor %}
{% for index in trained_layers %}
    bias_gradient_{{ index }} = sum_lanes(thread, bias_gradient_{{ index }}, {{ layers[index].lane_count }}, TILE_ROWS * {{ layers[index].lane_count }});
    if thread < get_layer_{{ index }}().vec4_count {
        add_partial(split, network.layers[{{ index }}].bias_offset + thread, bias_gradient_{{ index }});
    }
{% endfor %}
{% if not predicting %}
    totals_sum = sum_lanes(thread, vec4f(totals_sum, 0.0, 0.0), 1, TILE_ROWS * LANE_COUNT).xy;
    if thread == 0 {
        totals[get_totals_offset() + split] += totals_sum;
    }
{% endif %}
{% if backward %}
    if thread == 0 && split == 0 {
        complete_gradient();
    }
{% endif %}
    if pending_flags != 0 {
        set_overflow_flags(pending_flags);
    }
}

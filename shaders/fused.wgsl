// The last layers of a network, or all of them, in one dispatch: forward, loss and backward.
//
// One workgroup owns TILE_ROWS rows, whose current layer stays in workgroup memory. The first layer
// may have any width: it passes through that memory in chunks. Weights stay in storage, where all
// workgroups share the cache. Training also writes values and deltas to the arena, for the
// dispatches that follow.
//
// The workgroup is a grid of WORKGROUP_ROWS × WORKGROUP_COLUMNS invocations, rows varying fastest:
// consecutive invocations read consecutive banks of workgroup memory, and the same weights.
//
// An invocation owns the same elements of a layer in both directions, so it reads only its own
// writes from the arena. Invocations communicate only through workgroup memory.

{% from "unroll.wgsl" import for_each_block, sum_splits %}
{% include "bindings.wgsl" %}
{% include "layer.wgsl" %}
{% include "blocks.wgsl" %}
{% include "rows.wgsl" %}
{% if gathers %}
{% include "features.wgsl" %}
{% endif %}

const WORKGROUP_ROWS = {{ tile.workgroup_rows }}u;
const WORKGROUP_COLUMNS = {{ tile.workgroup_columns * tile.split_count }}u;
const TILE_ROWS = {{ tile.row_count }}u;
// The vec4s of a row that workgroup memory holds.
const CHUNK_VEC4S = {{ fused.chunk_vec4_count }}u;

// [buffer, vec4, row]. A layer that fits in the registers overwrites the previous one. Otherwise
// two buffers alternate.
var<workgroup> tile: array<vec4<Scalar>, {{ fused.buffer_count }} * CHUNK_VEC4S * TILE_ROWS>;

fn get_tile_index(layer_index: u32, row: u32, vec4_index: u32) -> u32 {
    return (layer_index % {{ fused.buffer_count }} * CHUNK_VEC4S + vec4_index) * TILE_ROWS + row % TILE_ROWS;
}

{% set scratch = "scratch" if half else "tile" %}
{% if half %}
// What must stay f32: the parts of a split sum, and the last layer's z.
var<workgroup> scratch: array<vec4f, {{ tile.scratch_vec4_count }}>;
{% endif %}

fn activate_output(row: u32, vec4_index: u32) -> MlpActivated {
    return mlp_{{ fused.output_activation.name }}({{ scratch }}[get_tile_index({{ "0" if half else "network.depth" }}, row, vec4_index)]);
}

{% if predicting %}
{% include "outputs.wgsl" %}
{% else %}
{% include "workgroup_reduce.wgsl" %}
{% include "loss.wgsl" %}

fn get_outputs(row: u32, vec4_index: u32) -> vec4f {
    return activate_output(row, vec4_index).value;
}
{% endif %}

// Loads `count` vec4s of each row of the first layer, from index `start`.
fn load_chunk(first_row: u32, start: u32, count: u32, thread: u32) {
    let layer = network.layers[current_layer.x];
    for (var index = thread; index < TILE_ROWS * count; index += WORKGROUP_SIZE) {
        let row = first_row + index / count;
        let vec4_index = start + index % count;
{% if gathers %}
        let values = round_checked(get_features(row, vec4_index), VALUE_OVERFLOW);
{% if computes_weight_gradient %}
        arena[get_arena_offset() + layer.values_offset + row * layer.vec4_count + vec4_index] = values;
{% endif %}
{% else %}
        let values = arena[get_arena_offset() + layer.values_offset + min(row, micro_batch.padded_row_count - 1) * layer.vec4_count + vec4_index];
{% endif %}
        tile[get_tile_index(current_layer.x, row, vec4_index - start)] = values;
    }
}

// The last layer is stored as z, so that the loss can compute both σ and σ′ from workgroup memory.
fn store_forward(layer_index: u32, layer: Layer, row: u32, vec4_index: u32, z: vec4f) {
    var result = z;
{% if activations %}
    if layer_index < network.depth {
        let values = round_checked(activate_and_save(layer_index, layer, row, vec4_index, z), VALUE_OVERFLOW);
{% if backward %}
        arena[get_arena_offset() + layer.values_offset + row * layer.vec4_count + vec4_index] = values;
{% endif %}
{% if half %}
        tile[get_tile_index(layer_index, row, vec4_index)] = values;
        return;
{% else %}
        result = values;
{% endif %}
    }
{% endif %}
    {{ scratch }}[get_tile_index({{ "0" if half else "layer_index" }}, row, vec4_index)] = result;
}

{% if backward %}
fn store_backward(layer_index: u32, layer: Layer, row: u32, vec4_index: u32, grad_value: vec4f) {
    let deltas = compute_deltas(layer, row, vec4_index, grad_value);
    if {{ "true" if computes_weight_gradient else "layer_index == current_layer.x" }} {
        arena[get_arena_offset() + layer.deltas_offset + row * layer.vec4_count + vec4_index] = deltas;
    }
{% if fused.is_chunked %}
    if layer_index == current_layer.x {
        return;
    }
{% endif %}
    tile[get_tile_index(layer_index, row, vec4_index)] = deltas;
}

fn store_grad_output(row: u32, vec4_index: u32, grad_output: vec4f) {
    let layer = network.layers[network.depth];
    let deltas = round_checked(grad_output * activate_output(row, vec4_index).derivative, SKIP_STEP);
{% if computes_weight_gradient %}
    arena[get_arena_offset() + layer.deltas_offset + row * layer.vec4_count + vec4_index] = deltas;
{% endif %}
    tile[get_tile_index(network.depth, row, vec4_index)] = deltas;
}
{% endif %}

fn load_weight_block(index: u32, stride: u32) -> mat4x4f {
    return mat4x4f({% for r in range(4) %}vec4f(weights[get_weights_offset() + index + {{ r }} * stride]), {% endfor %});
}

{% for direction in ["forward", "backward"] if backward or direction == "forward" %}
{% set forward = direction == "forward" %}
{% set source_index = "layer_index - 1" if forward else "layer_index + 1" %}
// Computes a layer's {{ "values from those of the previous layer" if forward else "deltas from those of the next layer" }}.
fn {{ direction }}_layer(layer_index: u32, first_row: u32, thread: u32) {
    let layer = network.layers[layer_index];
    let source = network.layers[{{ source_index }}];
    let y = {{ "thread % WORKGROUP_ROWS" if tile.workgroup_rows > 1 else "0u" }};
    let x = {{ "thread / WORKGROUP_ROWS" if tile.workgroup_columns * tile.split_count > 1 else "0u" }};
    // If the layer is narrower than the workgroup, several invocations split each column's sum.
    let shift = {{ "log2_ceil(WORKGROUP_COLUMNS) - min(log2_ceil(WORKGROUP_COLUMNS), log2_ceil(div_ceil(layer.vec4_count, " ~ tile.column_blocks ~ ")))" if fused.splits_sums else "0u" }};
    let split_count = 1u << shift;
    let split = {{ "x & (split_count - 1)" if fused.splits_sums else "0u" }};
    let column_count = WORKGROUP_COLUMNS >> shift;

    workgroupBarrier();
    for (var first_vec4 = 0u; first_vec4 < layer.vec4_count; first_vec4 += {{ tile.column_blocks }} * column_count) {
{% for j in range(tile.column_blocks) %}
        let vec4_index_{{ j }} = first_vec4 + (x >> shift) + {{ j }} * column_count;
        let clamped_{{ j }} = min(vec4_index_{{ j }}, layer.vec4_count - 1);
        let initial_{{ j }} = {{ "select(vec4f(), vec4f(weights[get_weights_offset() + layer.bias_offset + clamped_" ~ j ~ "]), split == 0)" if forward else "vec4f()" }};
{% endfor %}
{% call(sums, i, j) for_each_block(tile) %}var {{ sums }} = broadcast_row(initial_{{ j }});{% endcall %}
{% if forward and fused.is_chunked %}
        for (var start = 0u; start < source.vec4_count; start += CHUNK_VEC4S) {
        let count = min(CHUNK_VEC4S, source.vec4_count - start);
        if layer_index == current_layer.x + 1 && (first_vec4 == 0 || source.vec4_count > CHUNK_VEC4S) {
            workgroupBarrier();
            load_chunk(first_row, start, count, thread);
            workgroupBarrier();
        }
{% else %}
        {
        let start = 0u;
        let count = source.vec4_count;
{% endif %}
        for (var k = split; k < count; k += split_count) {
            let weights_index = {{ "layer.weights_offset + 4 * (start + k) * layer.vec4_count" if forward else "source.weights_offset + k" }};
            let tile_index = get_tile_index({{ source_index }}, y, k);
{% for i in range(tile.row_blocks) %}
            let a_{{ i }} = mat4x4f({% for r in range(4) %}vec4f(tile[tile_index + {{ 4 * i + r }} * WORKGROUP_ROWS]), {% endfor %});
{% endfor %}
{% for j in range(tile.column_blocks) %}
{% if forward %}
            let b_{{ j }} = load_weight_block(weights_index + clamped_{{ j }}, layer.vec4_count);
{% else %}
            let b_{{ j }} = transpose(load_weight_block(weights_index + 4 * clamped_{{ j }} * source.vec4_count, source.vec4_count));
{% endif %}
{% endfor %}
{% call(sums, i, j) for_each_block(tile) %}{{ sums }} = add_block_product({{ sums }}, a_{{ i }}, b_{{ j }});{% endcall %}
        }
        }
{% if fused.splits_sums %}
{{ sum_splits(tile, scratch, "min(split_count, 1u << log2_ceil(source.vec4_count))", "(x >> shift) * (split_count / 2) * WORKGROUP_ROWS + y", "WORKGROUP_ROWS") }}
{% endif %}
{% if fused.splits_sums or fused.buffer_count == 1 %}
        workgroupBarrier();
{% endif %}
{% for j in range(tile.column_blocks) %}
        if vec4_index_{{ j }} < layer.vec4_count && split == 0 {
{% for r in range(4 * tile.row_blocks) %}
            store_{{ direction }}(layer_index, layer, first_row + y + {{ r }} * WORKGROUP_ROWS, vec4_index_{{ j }}, sums_{{ r // 4 }}_{{ j }}[{{ r % 4 }}]);
{% endfor %}
        }
{% endfor %}
    }
}
{% endfor %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    let first_row = get_workgroup_index(id) * TILE_ROWS;
    if first_row >= micro_batch.padded_row_count {
        return;
    }
{% if not fused.is_chunked %}
    load_chunk(first_row, 0, network.layers[current_layer.x].vec4_count, thread);
{% endif %}
{% set skips_output = loss == "supplied" and fused.output_activation.name == "identity" and not computes_weight_gradient %}
{% if skips_output %}
    // Supplied gradients pass through a linear last layer unchanged, so its outputs are not needed.
{% endif %}
    for (var index = current_layer.x + 1; index {{ "<" if skips_output else "<=" }} network.depth; index++) {
        forward_layer(index, first_row, thread);
    }
    workgroupBarrier();

{% if predicting %}
    let layer = network.layers[network.depth];
    for (var index = thread; index < TILE_ROWS * layer.vec4_count; index += WORKGROUP_SIZE) {
        let row = first_row + index / layer.vec4_count;
        store_outputs(layer, row, index % layer.vec4_count, activate_output(row, index % layer.vec4_count).value);
    }
{% else %}
    for (var first = 0u; first < TILE_ROWS; first += WORKGROUP_SIZE / LANE_COUNT) {
        let tile_row = first + thread / LANE_COUNT;
        accumulate_row_score(first_row + tile_row, thread, tile_row < TILE_ROWS);
    }
{% endif %}
{% if backward %}
    for (var index = network.depth; index > {{ "current_layer.x" if reaches_inputs else "max(current_layer.x, 1)" }}; index--) {
        backward_layer(index - 1, first_row, thread);
    }
{% endif %}
}

// The three matmuls of a layer, each as C = A·B: where the operands are, and how C is stored.
//
//   forward    C[row, out] = values[row, in] · W[in, out]      then bias, σ and dropout
//   backward   C[row, in]  = deltas[row, out] · W[in, out]ᵀ    then σ′
//   gradient   C[in, out]  = values[row, in]ᵀ · deltas[row, out]
//
// One dispatch computes the weight gradients of all layers, and splits their long k axis, the
// batch, across workgroups. The column sums of its B are the bias gradient.
//
// `direct.wgsl`, `staged.wgsl` and `cooperative.wgsl` do the multiplication. One workgroup owns one
// tile of C.

{% include "bindings.wgsl" %}
{% include "layer.wgsl" %}
{% if "outputs" in bindings %}
{% include "outputs.wgsl" %}
{% endif %}
{% if gathers %}
{% include "rows.wgsl" %}
{% include "features.wgsl" %}
{% endif %}

const TILE_BLOCKS = {{ tile.row_count // 4 }}u;
const TILE_VEC4S = {{ tile.column_count // 4 }}u;

// One workgroup's part of a matmul. A block is four rows; all other sizes count vec4s.
struct MatmulJob {
    // The layer that C belongs to.
    layer_index: u32,
    layer: Layer,
    a_offset: u32,
    a_stride: u32,
    b_offset: u32,
    b_stride: u32,
    // The size of C.
    block_count: u32,
    vec4_count: u32,
    // The origin of the tile.
    first_block: u32,
    first_vec4: u32,
    k_start: u32,
    k_end: u32,
    split: u32,
}

fn get_matmul_job(workgroup_index: u32) -> MatmulJob {
    var job: MatmulJob;
{% if matmul == "gradient" %}
    let tile_count = network.layers[network.depth].gradient_tile_end;
    job.split = workgroup_index / tile_count;
    job.layer_index = 1;
    while network.layers[job.layer_index].gradient_tile_end <= workgroup_index % tile_count {
        job.layer_index++;
    }
    job.layer = network.layers[job.layer_index];
    let source = network.layers[job.layer_index - 1];
    let tile_index = workgroup_index % tile_count - source.gradient_tile_end;
    job.a_offset = source.values_offset;
    job.b_offset = job.layer.deltas_offset;
    job.b_stride = job.layer.vec4_count;
    job.block_count = select(0, source.vec4_count, job.split < network.split_count);
    let split_length = div_ceil(micro_batch.padded_row_count / 4, network.split_count);
    job.k_start = job.split * split_length;
    job.k_end = min(job.k_start + split_length, micro_batch.padded_row_count / 4);
{% else %}
    let tile_index = workgroup_index;
    job.layer_index = current_layer.x;
    job.layer = network.layers[job.layer_index];
{% if matmul == "forward" %}
    let source = network.layers[job.layer_index - 1];
    job.a_offset = source.values_offset;
    job.b_offset = job.layer.weights_offset;
    job.b_stride = job.layer.vec4_count;
{% else %}
    let source = network.layers[job.layer_index + 1];
    job.a_offset = source.deltas_offset;
    job.b_offset = source.weights_offset;
    job.b_stride = source.vec4_count;
{% endif %}
    job.block_count = micro_batch.padded_row_count / 4;
    job.k_end = source.vec4_count;
{% endif %}
    job.a_stride = source.vec4_count;
    job.vec4_count = job.layer.vec4_count;
    let tiles_per_row = div_ceil(job.vec4_count, TILE_VEC4S);
    job.first_block = tile_index / tiles_per_row * TILE_BLOCKS;
    job.first_vec4 = tile_index % tiles_per_row * TILE_VEC4S;
    return job;
}

{% if matmul == "gradient" %}
{% include "partials.wgsl" %}

fn store_bias_gradient(job: MatmulJob, vec4_index: u32, sum: vec4f) {
    add_partial(job.split, job.layer.bias_offset + vec4_index, sum);
    if job.layer_index == 1 && job.split == 0 && vec4_index == 0 {
        complete_gradient();
    }
}
{% endif %}

{% if gathers and computes_weight_gradient %}
// The first matmul reads the caller's rows in place, but the weight gradient needs them in the
// arena. The workgroups that share these rows divide the copying.
fn copy_inputs_to_arena(job: MatmulJob, thread: u32) {
    const VEC4_COUNT = (FEATURE_COUNT + 3) / 4;
    let count = 4 * min(TILE_BLOCKS, job.block_count - min(job.first_block, job.block_count)) * VEC4_COUNT;
    let stride = div_ceil(job.vec4_count, TILE_VEC4S) * WORKGROUP_SIZE;
    for (var index = job.first_vec4 / TILE_VEC4S * WORKGROUP_SIZE + thread; index < count; index += stride) {
        let features = get_features(4 * job.first_block + index / VEC4_COUNT, index % VEC4_COUNT);
        arena[get_arena_offset() + job.a_offset + 4 * job.first_block * VEC4_COUNT + index] = round_checked(features, VALUE_OVERFLOW);
    }
}
{% endif %}

fn get_initial_sum(job: MatmulJob, vec4_index: u32) -> vec4f {
    return {{ "vec4f(weights[get_weights_offset() + job.layer.bias_offset + min(vec4_index, job.vec4_count - 1)])" if matmul == "forward" else "vec4f()" }};
}

// The epilogue for one vec4 of C.
fn store_result(job: MatmulJob, row: u32, vec4_index: u32, sum: vec4f) {
{% if matmul == "gradient" %}
    add_partial(job.split, job.layer.weights_offset + row * job.vec4_count + vec4_index, sum);
{% elif matmul == "backward" %}
    store_deltas(job.layer, row, vec4_index, sum);
{% else %}
    let values = activate_and_save(job.layer_index, job.layer, row, vec4_index, sum);
{% if "outputs" in bindings %}
    store_outputs(job.layer, row, vec4_index, values);
{% endif %}
{% if "outputs" not in bindings or has_backward_pass %}
    arena[get_arena_offset() + job.layer.values_offset + row * job.vec4_count + vec4_index] = round_checked(values, VALUE_OVERFLOW);
{% endif %}
{% endif %}
}

// The same for a block of four rows, which may be past the edge of C.
fn store_block(job: MatmulJob, block: u32, vec4_index: u32, sums: mat4x4f) {
    if block < job.block_count && vec4_index < job.vec4_count {
{% for r in range(4) %}
        store_result(job, 4 * block + {{ r }}, vec4_index, sums[{{ r }}]);
{% endfor %}
    }
}

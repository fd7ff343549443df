// Converts layer 0's deltas to the gradient with respect to the caller's inputs: back through any
// lookup and frequency encoding, and without padding. A plan with this kernel is all f32.
//
// One invocation owns one input of one row, or all the inputs of the row's lookup.

{% include "bindings.wgsl" %}
{% include "activation.wgsl" %}
{% include "rows.wgsl" %}

{% set lookup_inputs = lookup.input_count if lookup else 0 %}
{% set lookup_width = lookup.width if lookup else 0 %}
const DIRECT_INPUT_COUNT = {{ input_count - lookup_inputs }}u;

fn get_grad_feature(row: u32, column: u32) -> f32 {
    let layer = network.layers[0];
    return arena[get_arena_offset() + layer.deltas_offset + row * layer.vec4_count + column / 4][column % 4];
}

{% if lookup %}
{% include "embedding_common.wgsl" %}

fn store_lookup_gradient(row: u32) {
    var sum = vec4f();
    for (var column = 0u; column < LOOKUP_WIDTH; column += VECTOR_WIDTH) {
        let level = get_level(column);
        let grad_feature = vec4f({% for n in range(4) %}{{ "get_grad_feature(row, column + " ~ n ~ ")" if n < lookup.vector_width else "0.0" }}, {% endfor %});
        sum += mlp_get_grad_point(level, get_point(row, level), get_feature_index(column), grad_feature);
        if column + VECTOR_WIDTH == LOOKUP_WIDTH || get_level(min(column + VECTOR_WIDTH, LOOKUP_WIDTH - 1)).first_input != level.first_input {
{% for axis in range(lookup.dimensions) %}
            input_gradients[(micro_batch.position + row) * INPUT_COUNT + level.first_input + {{ axis }}] = sum[{{ axis }}];
{% endfor %}
            sum = vec4f();
        }
    }
}
{% endif %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    const THREADS_PER_ROW = DIRECT_INPUT_COUNT + {{ 1 if lookup else 0 }};
    let index = get_workgroup_index(id) * WORKGROUP_SIZE + thread;
    let row = index / THREADS_PER_ROW;
    let column = index % THREADS_PER_ROW;
    if row >= micro_batch.row_count {
        return;
    }
{% if lookup %}
    if column == DIRECT_INPUT_COUNT {
        store_lookup_gradient(row);
        return;
    }
{% endif %}
    var sum = get_grad_feature(row, {{ lookup_width }} + column);
    for (var octave = 0u; octave < {{ octave_count }}; octave++) {
        let wave = mlp_encode_frequency(vec4f(inputs[get_source_row(row) * INPUT_COUNT + {{ lookup_inputs }} + column]), vec4u(octave));
        let grad_sine = get_grad_feature(row, {{ lookup_width }} + (2 * octave + 1) * DIRECT_INPUT_COUNT + column);
        let grad_cosine = get_grad_feature(row, {{ lookup_width }} + (2 * octave + 2) * DIRECT_INPUT_COUNT + column);
        sum += 3.14159265 * f32(1u << octave) * (grad_sine * wave.derivative.x - grad_cosine * wave.value.x);
    }
    input_gradients[(micro_batch.position + row) * INPUT_COUNT + {{ lookup_inputs }} + column] = sum;
}

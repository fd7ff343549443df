// Copies a micro-batch's rows into layer 0: shuffled, encoded, padded, and in the arena's precision.
// The fused and staged kernels do this themselves; this kernel serves the other plans.
//
// One invocation owns one vec4.

{% include "bindings.wgsl" %}
{% include "activation.wgsl" %}
{% include "rows.wgsl" %}
{% include "features.wgsl" %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    let layer = network.layers[0];
    let index = get_workgroup_index(id) * WORKGROUP_SIZE + thread;
    if index < micro_batch.padded_row_count * layer.vec4_count {
        let features = get_features(index / layer.vec4_count, index % layer.vec4_count);
        arena[get_arena_offset() + layer.values_offset + index] = round_checked(features, VALUE_OVERFLOW);
    }
}

// Bounds what a micro-batch adds to the gradient of any entry: see `fixed_point.wgsl`.
//
// One invocation owns one row. The bound is the largest workgroup sum times the workgroup count.

{% include "bindings.wgsl" %}
{% include "workgroup_reduce.wgsl" %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    let layer = network.layers[0];
    let row = get_workgroup_index(id) * WORKGROUP_SIZE + thread;
    var maxima = vec4f();
    for (var index = 0u; index < div_ceil({{ lookup.width }}, 4) && row < micro_batch.row_count; index++) {
        maxima = max(maxima, abs(vec4f(arena[get_arena_offset() + layer.deltas_offset + row * layer.vec4_count + index])));
    }
    let sum = reduce_sum(thread, max(max(maxima.x, maxima.y), max(maxima.z, maxima.w)));
    if thread == 0 && row < micro_batch.row_count {
        // Non-negative floats have the order of their bits.
        atomicMax(&entry_gradients.formats[member].max_workgroup_sum, bitcast<u32>(sum) & 0x7fffffff);
        atomicAdd(&entry_gradients.formats[member].workgroup_count, 1);
    }
}

// The loss of a last layer that is too large to fuse: adds each row to `totals`, and starts the
// backward pass.
//
//   outputs   [row_count, OUTPUT_COUNT]   written in f32 by the last forward matmul
//
// One workgroup owns WORKGROUP_SIZE / LANE_COUNT rows.

{% include "bindings.wgsl" %}
{% include "layer.wgsl" %}
{% include "rows.wgsl" %}
{% include "workgroup_reduce.wgsl" %}
{% include "loss.wgsl" %}

fn get_outputs(row: u32, vec4_index: u32) -> vec4f {
    let start = get_outputs_offset() + min(row, micro_batch.row_count - 1) * OUTPUT_COUNT;
    let indices = start + min(get_columns(vec4_index), vec4u(OUTPUT_COUNT - 1));
    return vec4f(outputs[indices.x], outputs[indices.y], outputs[indices.z], outputs[indices.w]);
}

{% if backward %}
fn store_grad_output(row: u32, vec4_index: u32, grad_output: vec4f) {
    store_deltas(network.layers[network.depth], row, vec4_index, grad_output);
}
{% endif %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    let row = (get_workgroup_index(id) * WORKGROUP_SIZE + thread) / LANE_COUNT;
    accumulate_row_score(row, thread, row < micro_batch.padded_row_count);
}

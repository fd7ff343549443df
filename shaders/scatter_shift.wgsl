// Before a later micro-batch is scattered, rescales the accumulated gradient to its fixed-point format.
//
// One invocation owns one vec4 of `entry_gradients`.

{% include "bindings.wgsl" %}
{% include "fixed_point.wgsl" %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    let index = get_workgroup_index(id) * WORKGROUP_SIZE + thread;
    let bit_count = entry_gradients.formats[member].shift - get_max_shift();
    if bit_count > 0 && index < network.entry_vec4_count {
        let sum = entry_gradients.values[get_entry_gradients_offset() + index];
        entry_gradients.values[get_entry_gradients_offset() + index] = sign(sum) * (abs(sum) >> vec4u(u32(min(bit_count, 31))));
    }
}

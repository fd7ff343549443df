// Computes the factor that clips the gradient's norm to `max_gradient_norm`.
//
//   norms   written by `reduce.wgsl`
//
// One workgroup owns one member.

{% include "bindings.wgsl" %}
{% include "workgroup_reduce.wgsl" %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    var partial_sum = 0.0;
    for (var index = thread; index < arrayLength(&norms) / MEMBER_COUNT; index += WORKGROUP_SIZE) {
        partial_sum += norms[get_norms_offset() + index];
    }
    let norm = sqrt(reduce_sum(thread, partial_sum));
    if thread == 0 {
        status[member].clip_factor = min(1.0, network.max_gradient_norm / (norm + 1e-6));
    }
}

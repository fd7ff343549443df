// Sums the partial gradients into the first, and computes the squared norm, for a step that clips
// the gradient or returns it.
//
// One workgroup owns the parameters that `gradient.wgsl` assigns it, and writes one of `norms`.

{% include "bindings.wgsl" %}
{% include "workgroup_reduce.wgsl" %}
{% include "gradient.wgsl" %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    let workgroup_index = get_workgroup_index(id);
    let index = get_gradient_index(workgroup_index, thread);
    let gradient = sum_gradient(index, thread);
    if owns_gradient(index, thread) {
        partials[get_partials_offset() + index] = gradient;
    }
    let squared_norm = reduce_sum(thread, dot(gradient, gradient));
    if thread == 0 && workgroup_index < arrayLength(&norms) / MEMBER_COUNT {
        norms[get_norms_offset() + workgroup_index] = squared_norm;
    }
}

// Sums the partial gradients, removes the loss scale, and adds the L2 penalty.
//
// One workgroup owns GRADIENT_VEC4S consecutive vec4s. SPLIT_LANES invocations share each of them:
// each sums every SPLIT_LANES-th partial, and the first then adds those sums in order. So the result
// does not depend on scheduling.

const SPLIT_LANES = {{ split_lane_count }}u;
const GRADIENT_VEC4S = WORKGROUP_SIZE / SPLIT_LANES;

{% if split_lane_count > 1 %}
var<workgroup> lane_sums: array<vec4f, WORKGROUP_SIZE>;
{% endif %}

fn get_gradient_index(workgroup_index: u32, thread: u32) -> u32 {
    return workgroup_index * GRADIENT_VEC4S + thread % GRADIENT_VEC4S;
}

// Whether `sum_gradient` gives this invocation a result.
fn owns_gradient(index: u32, thread: u32) -> bool {
    return thread < GRADIENT_VEC4S && index < network.parameter_vec4_count;
}

// Every invocation of the workgroup must call this.
fn sum_gradient(gradient_index: u32, thread: u32) -> vec4f {
    let index = min(gradient_index, network.parameter_vec4_count - 1);
    var sum = vec4f();
    for (var split = {{ "thread / GRADIENT_VEC4S" if split_lane_count > 1 else "0u" }}; split < network.split_count; split += SPLIT_LANES) {
        sum += partials[get_partials_offset() + split * network.parameter_vec4_count + index];
    }
{% if split_lane_count > 1 %}
    lane_sums[thread] = sum;
    workgroupBarrier();
{% endif %}
    if !owns_gradient(gradient_index, thread) {
        return vec4f();
    }
{% if split_lane_count > 1 %}
    for (var lane = 1u; lane < SPLIT_LANES; lane++) {
        sum += lane_sums[thread + lane * GRADIENT_VEC4S];
    }
{% endif %}
    let l2 = select(0.0, network.l2, index < network.weight_vec4_count);
    return sum / get_loss_scale() + l2 * master_weights[get_master_weights_offset() + index];
}

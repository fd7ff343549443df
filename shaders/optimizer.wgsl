// Applies one optimizer step. Unless `reduce.wgsl` has done so, it first sums the partial gradients.
//
//   partials          [split_count, parameter_vec4_count]   written by the weight gradient
//   entry_gradients   [entry count, feature count]          written by `scatter.wgsl`, and cleared here
//   master_weights    [parameter count]                     updated in place, as are the moments
//
// The first workgroups own the layers' parameters, as `gradient.wgsl` describes. In any further
// workgroups, one invocation owns one vec4 of a lookup's entries.

{% include "bindings.wgsl" %}
{% include "gradient.wgsl" %}
{% include "half_weights.wgsl" %}
{% include "update.wgsl" %}

// In f16, an overflow of the gradient halves the loss scale, and this many steps without one double it.
const GROWTH_INTERVAL = 500u;
const MIN_SCALE_EXPONENT = -60;
const MAX_SCALE_EXPONENT = 8;

fn advance_counters() {
    var counters = status[member].snapshot;
    let skip_flag = get_skip_flag(counters);
    let flags = atomicAnd(&status[member].overflow_flags, RANGE_ERROR | skip_flag);
    counters.steps++;
    counters.updates += u32(!is_skipped());
{% if half %}
    counters.steady_steps++;
    // A lower scale would not correct a range error.
    if (flags & (RANGE_ERROR | skip_flag)) == skip_flag {
        counters.scale_exponent = max(counters.scale_exponent - 1, MIN_SCALE_EXPONENT);
        counters.steady_steps = 0;
    } else if counters.steady_steps >= GROWTH_INTERVAL {
        counters.scale_exponent = min(counters.scale_exponent + 1, MAX_SCALE_EXPONENT);
        counters.steady_steps = 0;
    }
{% endif %}
    status[member].counters = counters;
}

fn update_layers(workgroup_index: u32, thread: u32) {
    let index = get_gradient_index(workgroup_index, thread);
{% if not clips %}
    let gradient = sum_gradient(index, thread);
{% endif %}
    if owns_gradient(index, thread) && !is_skipped() {
{% if clips %}
        let gradient = partials[get_partials_offset() + index] * status[member].clip_factor;
{% endif %}
        let weight = update_parameter(index, gradient, micro_batch.members[member].learning_rate, network.weight_decay, vec4(true));
{% if "half_weights" in bindings %}
        if exceeds_limit(weight, MAX_F16) {
            atomicOr(&status[member].overflow_flags, RANGE_ERROR);
        }
        store_half_weights(index, weight);
{% endif %}
    }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    let workgroup_index = get_workgroup_index(id);
    let layer_workgroup_count = div_ceil(network.parameter_vec4_count, GRADIENT_VEC4S);
    if workgroup_index < layer_workgroup_count {
        update_layers(workgroup_index, thread);
    }
    if workgroup_index == 0 && thread == 0 {
        if !is_idle() {
            advance_counters();
        }
{% if lookup %}
        entry_gradients.formats[member].max_workgroup_sum = 0;
        entry_gradients.formats[member].workgroup_count = 0;
{% endif %}
    }
{% if lookup %}
    let index = (workgroup_index - layer_workgroup_count) * WORKGROUP_SIZE + thread;
    if workgroup_index >= layer_workgroup_count && index < network.entry_vec4_count {
        let sum = entry_gradients.values[get_entry_gradients_offset() + index];
        if any(sum != vec4i()) {
            entry_gradients.values[get_entry_gradients_offset() + index] = vec4i();
            if !is_skipped() {
                update_entries(network.parameter_vec4_count + index, vec4f(sum));
            }
        }
    }
{% endif %}
}

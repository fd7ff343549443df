// Updates an exponential moving average of another network's parameters:
//
//   master_weights += learning_rate · (source_weights - master_weights)
//
// One invocation owns one vec4 of parameters.

{% include "bindings.wgsl" %}
{% include "half_weights.wgsl" %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = get_workgroup_index(id) * WORKGROUP_SIZE + thread;
    if index < network.parameter_vec4_count + network.entry_vec4_count {
        let previous = master_weights[index];
        let average = previous + micro_batch.members[0].learning_rate * (source_weights[index] - previous);
        master_weights[index] = average;
        if index < network.parameter_vec4_count {
            store_half_weights(index, average);
        }
    }
}

// Maintains the f16 copy of the parameters, if there is one. `plan/fragments.rs` describes the
// layout of the weight fragments that follow it for `fused_cooperative.wgsl`.

fn store_half_weights(index: u32, values: vec4f) {
{% if "half_weights" in bindings and not packed_fragment_size %}
    half_weights[get_half_weights_offset() + index] = vec4h(values);
{% elif "half_weights" in bindings %}
    const SIZE = {{ packed_fragment_size }}u;
    let start = get_half_weights_offset();
    store_strided(start + 4 * index, 1, values);
    if index < network.weight_vec4_count {
        var layer_index = network.depth;
        while network.layers[layer_index].weights_offset > index {
            layer_index--;
        }
        let layer = network.layers[layer_index];
        let input = (index - layer.weights_offset) / layer.vec4_count;
        let output = (index - layer.weights_offset) % layer.vec4_count * 4;
        let input_width = SIZE * div_ceil(4 * network.layers[layer_index - 1].vec4_count, SIZE);
        let output_width = SIZE * div_ceil(4 * layer.vec4_count, SIZE);
        let forward = start + 4 * layer.fragments_offset;
        let backward = forward + input_width * output_width;
        store_strided(forward + (input / SIZE * output_width + output) * SIZE + input % SIZE, SIZE, values);
        store_strided(backward + (output / SIZE * input_width + input) * SIZE + output % SIZE, 1, values);
    }
}

fn store_strided(index: u32, stride: u32, values: vec4f) {
{% for component in range(4) %}
    half_weights[index + {{ component }} * stride] = f16(values[{{ component }}]);
{% endfor %}
{% endif %}
}

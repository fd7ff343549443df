// Dropout masks, as a hash of (seed, step, layer, row, unit): the same bits as `dropout.rs`.

{% from "hash.wgsl" import declare_hash %}
{{ declare_hash("vec4u") }}
// The factor for four units: 0, or the scale that preserves their mean.
fn get_dropout_factors(layer_index: u32, layer: Layer, row: u32, vec4_index: u32) -> vec4f {
    let step_key = hash_bits(vec4u(micro_batch.members[member].dropout_key + status[member].counters.steps));
    let row_key = hash_bits(hash_bits(step_key + layer_index) + micro_batch.position + row);
    let hash = hash_bits(row_key + get_columns(vec4_index));
    return select(vec4f(layer.dropout_scale), vec4f(), hash < vec4u(layer.dropout_threshold));
}

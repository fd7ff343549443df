// Writes one vec4 of the last layer to `outputs`, which is f32 and has no padding.

fn store_outputs(layer: Layer, row: u32, vec4_index: u32, values: vec4f) {
    // Predictions are indexed within the whole batch, and a loss's inputs within the micro-batch.
    let index = ({{ "micro_batch.position + row" if predicting else "row" }}) * layer.width + 4 * vec4_index;
    if row < micro_batch.row_count {
{% for component in range(4) %}
        if 4 * vec4_index + {{ component }} < layer.width {
            outputs[get_outputs_offset() + index + {{ component }}] = values[{{ component }}];
        }
{% endfor %}
    }
}

// Visits the entries that a micro-batch's rows have looked up, in one of two modes:
//
//   scatter   entry_gradients[entry] += weight · delta, in fixed point
//   update    an optimizer step for each entry, where sweeping the whole table would cost more
//
// One invocation owns one vec4 of one row.

{% include "bindings.wgsl" %}
{% include "rows.wgsl" %}
{% include "embedding_common.wgsl" %}
{% if optimizer %}
{% include "update.wgsl" %}

// Several rows may share an entry. The first takes its gradient, and leaves zero for the others.
fn visit_parameter(index: u32, amount: f32) {
    if atomicLoad(&entry_gradients.values[get_entry_gradients_offset() + index]) != 0 {
        let sum = atomicExchange(&entry_gradients.values[get_entry_gradients_offset() + index], 0);
        if sum != 0 && !is_skipped() {
            update_entries(4 * network.parameter_vec4_count + index, f32(sum));
        }
    }
}
{% else %}
{% include "fixed_point.wgsl" %}

fn visit_parameter(index: u32, amount: f32) {
    atomicAdd(&entry_gradients.values[get_entry_gradients_offset() + index], i32(round(amount)));
}
{% endif %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    let element = locate_element(id, thread);
    let row = element.x;
    let first_column = 4 * element.y;
    if row >= micro_batch.row_count || first_column >= LOOKUP_WIDTH {
        return;
    }
{% if optimizer %}
    let deltas = vec4f();
{% else %}
    let shift = get_max_shift();
    if all(element == vec2u()) {
        entry_gradients.formats[member].shift = shift;
        entry_gradients.formats[member].unit = ldexp(1.0, -shift) / get_loss_scale();
    }
    let layer = network.layers[0];
    let deltas = vec4f(arena[get_arena_offset() + layer.deltas_offset + row * layer.vec4_count + element.y]) * ldexp(1.0, shift);
{% endif %}
{% for component in range(0, 4, lookup.vector_width) %}
    if first_column + {{ component }} < LOOKUP_WIDTH {
        let level = get_level(first_column + {{ component }});
        let cell = mlp_find_cell(level, get_point(row, level));
        let weights = mlp_get_corner_weights(cell);
{% for corner in range(2 ** lookup.dimensions) %}
        let index_{{ corner }} = mlp_get_entry_offset(level, cell, {{ corner }}) + get_feature_index(first_column + {{ component }});
{% for n in range(lookup.vector_width) %}
        visit_parameter(index_{{ corner }} + {{ n }}, weights[{{ corner }}] * deltas[{{ component + n }}]);
{% endfor %}
{% endfor %}
    }
{% endfor %}
}

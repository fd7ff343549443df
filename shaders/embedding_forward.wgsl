// Computes layer 0 of a network with a lookup: each level's entries, interpolated, and then the
// inputs that bypass the lookup.
//
//   entries   [entry count, feature count]   read in f32, whatever the arena's precision
//
// One invocation owns one vec4 of one row.

{% include "bindings.wgsl" %}
{% include "activation.wgsl" %}
{% include "rows.wgsl" %}
{% include "features.wgsl" %}
{% include "embedding_common.wgsl" %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    let layer = network.layers[0];
    let element = locate_element(id, thread);
    let row = element.x;
    let vec4_index = element.y;
    if row >= micro_batch.padded_row_count || vec4_index >= layer.vec4_count {
        return;
    }
    var features = vec4f();
{% if feature_count > lookup.width %}
    if 4 * vec4_index + 4 > LOOKUP_WIDTH {
        features = get_features(row, vec4_index);
    }
{% endif %}
{% for component in range(0, 4, lookup.vector_width) %}
    if 4 * vec4_index + {{ component }} < LOOKUP_WIDTH && row < micro_batch.row_count {
        let level = get_level(4 * vec4_index + {{ component }});
        let interpolated = mlp_interpolate(level, get_point(row, level), get_feature_index(4 * vec4_index + {{ component }}));
{% for n in range(lookup.vector_width) %}
        features[{{ component + n }}] = interpolated[{{ n }}];
{% endfor %}
    }
{% endfor %}
    arena[get_arena_offset() + layer.values_offset + row * layer.vec4_count + vec4_index] = round_checked(features, VALUE_OVERFLOW);
}

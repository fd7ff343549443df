// What the kernels of a lookup share. Its features are the first columns of layer 0. They are
// processed in vectors from one level each: a whole entry, or one vec4 of a longer entry.

{% include "level.wgsl" %}

const LOOKUP_WIDTH = {{ lookup.width }}u;
const VECTOR_WIDTH = {{ lookup.vector_width }}u;

fn mlp_load_entry(offset: u32) -> vec4f {
{% if "entries" in bindings %}
    return vec4f(entries[get_entries_offset() + (4 * network.parameter_vec4_count + offset) / VECTOR_WIDTH]{{ ", 0.0" * (4 - lookup.vector_width) }});
{% else %}
    return vec4f();
{% endif %}
}

// The level that a column of layer 0 comes from.
fn get_level(column: u32) -> MlpLevel {
    return levels[column / {{ lookup.feature_count }}];
}

// The column's index within an entry.
fn get_feature_index(column: u32) -> u32 {
    return column % {{ lookup.feature_count }};
}

// A row's coordinates on a level. A grid's are the same on every level, and so are loaded once.
fn get_point(row: u32, level: MlpLevel) -> vec4f {
    let index = get_source_row(row) * INPUT_COUNT{{ " + level.first_input" if lookup.input_count > lookup.dimensions }};
    return vec4f({% for axis in range(4) %}{{ "inputs[index + " ~ axis ~ "]" if axis < lookup.dimensions else "0.0" }}, {% endfor %});
}

// The (row, vec4) of layer 0 that an invocation owns. Consecutive invocations and workgroups take
// consecutive rows, so that few levels are in use at a time, and those stay in cache.
fn locate_element(id: vec3u, thread: u32) -> vec2u {
    let workgroups_per_column = div_ceil(micro_batch.padded_row_count, WORKGROUP_SIZE);
    let index = get_workgroup_index(id);
    return vec2u(index % workgroups_per_column * WORKGROUP_SIZE + thread, index / workgroups_per_column);
}

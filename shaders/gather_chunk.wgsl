// For a data set that spans several bindings: copies the rows of one submission from one chunk to
// the streaming buffer, and writes the order that addresses them there.
//
// LANE_COUNT invocations share a row, so that reads and writes coalesce.

{% include "feed_common.wgsl" %}

const LANE_COUNT = {{ lane_count }}u;

@group(0) @binding(3) var<storage> chunk_inputs: array<u32>;
@group(0) @binding(4) var<storage> chunk_targets: array<u32>;
@group(0) @binding(5) var<storage, read_write> inputs: array<u32>;
@group(0) @binding(6) var<storage, read_write> targets: array<u32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let range = job.members[id.y];
    let lane = id.x % LANE_COUNT;
    for (var position = id.x / LANE_COUNT; position < range.count; position += job.workgroup_count * WORKGROUP_SIZE / LANE_COUNT) {
        let entry = ENTRY_WORDS * (range.source_start + position);
        let source_row = source_order[entry] - job.chunk_start;
        let row = range.destination_start + position;
        if source_row >= job.chunk_row_count {
            continue;
        }
{% for name, word_count in [["inputs", row_word_counts[0]], ["targets", row_word_counts[1]]] %}
        for (var word = lane; word < {{ word_count }}; word += LANE_COUNT) {
            {{ name }}[row * {{ word_count }} + word] = chunk_{{ name }}[source_row * {{ word_count }} + word];
        }
{% endfor %}
        if lane == 0 {
            order[ENTRY_WORDS * row] = row;
{% for word in range(1, entry_word_count) %}
            order[ENTRY_WORDS * row + {{ word }}] = source_order[entry + {{ word }}];
{% endfor %}
        }
    }
}

// Draws an epoch's order: order[position] = source_order[permute(position)].
//
// The permutation is the Feistel network of `permutation.rs`, so every backend visits rows in the
// same order. One invocation owns one position at a time.

{% from "hash.wgsl" import declare_hash %}
{% include "feed_common.wgsl" %}

{{ declare_hash("u32") }}
fn permute(range: EntryRange, position: u32) -> u32 {
    let low_mask = (1u << range.low_bit_count) - 1;
    var index = position;
    loop {
        var low = index & low_mask;
        var high = index >> range.low_bit_count;
{% for round in range(4) %}
        low = (low + hash_bits(high ^ range.keys[{{ round }}])) & low_mask;
        high += ((hash_bits(low + ~range.keys[{{ round }}]) >> 16) * range.high_count) >> 16;
        high = min(high, high - range.high_count);
{% endfor %}
        index = (high << range.low_bit_count) | low;
        if index < range.count {
            break;
        }
    }
    return index;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let range = job.members[id.y];
    for (var position = id.x; position < range.count; position += job.workgroup_count * WORKGROUP_SIZE) {
        var index = position;
        if range.is_shuffled == 1 {
            index = permute(range, position);
        }
{% for word in range(entry_word_count) %}
        order[ENTRY_WORDS * (range.destination_start + position) + {{ word }}] = source_order[ENTRY_WORDS * (range.source_start + index) + {{ word }}];
{% endfor %}
    }
}

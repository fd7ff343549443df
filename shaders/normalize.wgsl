// Computes each batch's normalizer, the reciprocal of its total weight.
//
// The third word of each entry of `order` holds the row's weight times its class weight, and is
// replaced by the normalizer. One workgroup owns one batch at a time.

{% include "feed_common.wgsl" %}
{% include "workgroup_reduce.wgsl" %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let range = job.members[id.y];
    for (var batch = id.x; batch < (range.count + job.batch_size - 1) / job.batch_size; batch += job.workgroup_count) {
        let start = range.destination_start + batch * job.batch_size;
        let end = range.destination_start + min((batch + 1) * job.batch_size, range.count);
        var partial_sum = 0.0;
        for (var entry = start + thread; entry < end; entry += WORKGROUP_SIZE) {
            partial_sum += bitcast<f32>(order[ENTRY_WORDS * entry + 2]);
        }
        let total_weight = reduce_sum(thread, partial_sum);
        let normalizer = select(1.0 / total_weight, 0.0, total_weight == 0.0);
        for (var entry = start + thread; entry < end; entry += WORKGROUP_SIZE) {
            order[ENTRY_WORDS * entry + 2] = bitcast<u32>(normalizer);
        }
    }
}

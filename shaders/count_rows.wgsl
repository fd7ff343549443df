// Sizes a pass by a row count or by row weights that only the device knows. It writes what the host
// otherwise would: each micro-batch, and the workgroup counts of each of its dispatches.
//
//   micro_batch          the whole batch, with its maximum row count
//   micro_batches        [micro-batch count]
//   indirect_arguments   [micro-batch count, dispatch count, 3]
//
// The dispatch has one workgroup.

{% include "bindings.wgsl" %}
{% include "workgroup_reduce.wgsl" %}

const CAPACITY = {{ row_counting.capacity }}u;

fn store_arguments(index: u32, workgroup_count: u32) {
    indirect_arguments[3 * index] = min(workgroup_count, {{ grid_width }});
    indirect_arguments[3 * index + 1] = div_ceil(workgroup_count, {{ grid_width }});
    indirect_arguments[3 * index + 2] = 1;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(local_invocation_index) thread: u32) {
    let live_count = {{ "min(live_row_count[0], micro_batch.row_count)" if "live_row_count" in bindings else "micro_batch.row_count" }};
    var total_weight = f32(live_count);
{% if "row_weights" in bindings %}
    var partial_sum = 0.0;
    for (var row = 4 * thread; row < live_count; row += 4 * WORKGROUP_SIZE) {
        let rows = row + vec4u(0, 1, 2, 3);
        let indices = min(rows, vec4u(live_count - 1));
        let loaded = vec4f(row_weights[indices.x], row_weights[indices.y], row_weights[indices.z], row_weights[indices.w]);
        partial_sum += dot(select(vec4f(), loaded, rows < vec4u(live_count)), vec4f(1.0));
    }
    total_weight = reduce_sum(thread, partial_sum);
{% endif %}
    // A batch of zero weight causes no update, but its input gradients are still written.
    let normalizer = {{ "select(1.0 / total_weight, 0.0, total_weight == 0.0)" if row_counting.is_mean else "1.0" }};
    for (var index = thread; index < div_ceil(micro_batch.row_count, CAPACITY); index += WORKGROUP_SIZE) {
        let position = index * CAPACITY;
        let row_count = min(live_count - min(live_count, position), CAPACITY);
        var sized = MicroBatch(row_count, 4 * div_ceil(row_count, 4), position, micro_batch.members);
        sized.members[0].first_row = position;
        sized.members[0].row_count = row_count;
        sized.members[0].normalizer = normalizer;
        micro_batches[index].value = sized;
{% for grid in row_counting.grids %}
        store_arguments(index * {{ loop.length }} + {{ loop.index0 }}, select(
            0u, div_ceil(sized.padded_row_count * {{ grid.items_per_row }}, {{ grid.items_per_workgroup }}) * {{ grid.column_count }} + {{ grid.fixed_count }},
            {{ "total_weight != 0.0" if loop.index0 >= row_counting.update_start else "row_count > 0" }}{{ " && index > 0" if grid.skips_first }}));
{% endfor %}
    }
}

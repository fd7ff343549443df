// The last dispatch of a micro-batch that is evaluated or predicted. Some drivers abandon work and
// report it as complete, so the host compares this counter with its own. In training, the
// weight-gradient kernel increments it.

{% include "bindings.wgsl" %}

@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3u) {
    select_member(id);
    status[member].completion_count++;
}

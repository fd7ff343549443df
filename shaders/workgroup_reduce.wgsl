// Sums and maxima over each group of LANE_COUNT consecutive invocations, in a fixed order.

const LANE_COUNT = {{ lane_count }}u;

{% if lane_count > 1 %}
var<workgroup> lane_values: array<f32, WORKGROUP_SIZE>;
{% endif %}

{% for name in ["sum", "max"] %}
fn reduce_{{ name }}(thread: u32, value: f32) -> f32 {
{% if lane_count > 1 %}
    workgroupBarrier();
    lane_values[thread] = value;
    for (var stride = LANE_COUNT / 2; stride > 0; stride /= 2) {
        workgroupBarrier();
        if thread % LANE_COUNT < stride {
            let a = lane_values[thread];
            let b = lane_values[thread + stride];
            lane_values[thread] = {{ "a + b" if name == "sum" else "max(a, b)" }};
        }
    }
    workgroupBarrier();
    return lane_values[thread - thread % LANE_COUNT];
{% else %}
    return value;
{% endif %}
}
{% endfor %}

// Stores partial gradients, for `gradient.wgsl` to sum.

// The later micro-batches of a batch add to what the first one stored.
fn add_partial(split: u32, parameter_index: u32, gradient: vec4f) {
    let index = get_partials_offset() + split * network.parameter_vec4_count + parameter_index;
    var sum = gradient;
    if micro_batch.position > 0 {
        sum += partials[index];
    }
    partials[index] = sum;
{% if checks_finite and not half %}
    // Above this, the square of the summed gradient could overflow in Adam.
    if exceeds_limit(sum, 1e16) {
        set_overflow_flags(VALUE_OVERFLOW);
    }
{% endif %}
}

// One invocation of each member calls this, once for each micro-batch.
fn complete_gradient() {
    status[member].snapshot = status[member].counters;
    status[member].completion_count++;
}

// The optimizers, for one `Parameter`: a vec4 or a scalar.

fn is_idle() -> bool {
    return {{ "micro_batch.members[member].is_idle == 1" if member_count > 1 else "false" }};
}

// Whether this step must leave the weights and the moments unchanged.
fn is_skipped() -> bool {
{% if half or checks_finite %}
    return is_idle() || (atomicLoad(&status[member].overflow_flags) & get_skip_flag(status[member].snapshot)) != 0;
{% else %}
    return is_idle();
{% endif %}
}

// Adam's bias corrections, 1 - βᵗ. For small t the subtraction would cancel, so a series replaces it.
fn get_bias_corrections() -> vec2f {
    let x = f32(status[member].snapshot.updates + 1) * network.log_beta;
    let series = -x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 + x / 720.0)))));
    return select(1.0 - exp(x), series, x > vec2f(-0.25));
}

// Updates the components that `mask` selects, and returns the new weights.
fn update_parameter(index: u32, loss_gradient: Parameter, learning_rate: f32, decay: f32, mask: {{ "bool" if scalar_updates else "vec4<bool>" }}) -> Parameter {
    let weight = master_weights[get_master_weights_offset() + index];
{% if optimizer == "adamw" %}
    let gradient = loss_gradient;
    let decayed = weight * (1.0 - learning_rate * decay);
{% else %}
    let gradient = loss_gradient + decay * weight;
    let decayed = weight;
{% endif %}
{% if optimizer != "sgd" %}
    let old_first = first_moment[get_first_moment_offset() + index];
    let old_second = second_moment[get_second_moment_offset() + index];
    let first = old_first + network.one_minus_beta.x * (gradient - old_first);
    let second = old_second + network.one_minus_beta.y * (gradient * gradient - old_second);
    first_moment[get_first_moment_offset() + index] = select(old_first, first, mask);
    second_moment[get_second_moment_offset() + index] = select(old_second, second, mask);
    let corrections = get_bias_corrections();
    let direction = first / corrections.x / (sqrt(second / corrections.y) + network.epsilon);
{% elif "first_moment" in bindings %}
    let old_velocity = first_moment[get_first_moment_offset() + index];
    let momentum = 1.0 - network.one_minus_beta.x;
    let velocity = momentum * old_velocity + gradient;
    first_moment[get_first_moment_offset() + index] = select(old_velocity, velocity, mask);
    let direction = {{ "gradient + momentum * velocity" if nesterov else "velocity" }};
{% else %}
    let direction = gradient;
{% endif %}
    let updated = select(weight, decayed - learning_rate * direction, mask);
    master_weights[get_master_weights_offset() + index] = updated;
    return updated;
}

{% if lookup %}
// A lookup's entries have their own learning rate and decay. One with a zero gradient is unchanged.
fn update_entries(index: u32, fixed_point_sum: Parameter) {
    let gradient = fixed_point_sum * entry_gradients.formats[member].unit{{ " * status[member].clip_factor" if clips }};
    let penalized = gradient + network.lookup_decay * master_weights[get_master_weights_offset() + index];
    _ = update_parameter(index, penalized, micro_batch.members[member].learning_rate * network.lookup_rate, 0.0, fixed_point_sum != Parameter());
}
{% endif %}

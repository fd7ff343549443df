// A row's loss, whether its predicted class is correct, and the gradient with respect to its outputs.
//
// LANE_COUNT invocations share a row, each taking every LANE_COUNT-th vec4. The including kernel
// defines `get_outputs` and `store_grad_output`, and includes `workgroup_reduce.wgsl`.

const MIN_F32 = -3.4e38;

fn get_column_mask(vec4_index: u32) -> vec4<bool> {
    return get_columns(vec4_index) < vec4u(OUTPUT_COUNT);
}

fn sum_columns(values: vec4f, vec4_index: u32) -> f32 {
    return dot(select(vec4f(), values, get_column_mask(vec4_index)), vec4f(1.0));
}

fn max_columns(values: vec4f, vec4_index: u32) -> f32 {
    let masked = select(vec4f(MIN_F32), values, get_column_mask(vec4_index));
    return max(max(masked.x, masked.y), max(masked.z, masked.w));
}

{% if "targets" in bindings and not class_targets %}
fn load_target_bits(source_row: u32, vec4_index: u32) -> vec4u {
    let indices = source_row * OUTPUT_COUNT + min(get_columns(vec4_index), vec4u(OUTPUT_COUNT - 1));
    return vec4u(targets[indices.x], targets[indices.y], targets[indices.z], targets[indices.w]);
}
{% endif %}

// Four targets of a row: smoothed and, for cross-entropy, weighted by class.
fn get_targets(source_row: u32, vec4_index: u32) -> vec4f {
    let columns = min(get_columns(vec4_index), vec4u(OUTPUT_COUNT - 1));
{% if "targets" not in bindings %}
    let raw = vec4f(1.0);
{% elif not class_targets %}
    let raw = bitcast<vec4f>(load_target_bits(source_row, vec4_index));
{% elif output_count == 1 and loss != "cross-entropy" %}
    let raw = vec4f(f32(targets[source_row]));
{% else %}
    let raw = vec4f(columns == vec4u(targets[source_row]));
{% endif %}
    var expected = network.target_scale * raw + network.target_offset;
{% if loss == "cross-entropy" and "class_weights" in bindings %}
    expected *= vec4f(class_weights[columns.x], class_weights[columns.y], class_weights[columns.z], class_weights[columns.w]);
{% endif %}
    return expected;
}

// The columns that contribute to the loss. With masked targets, a NaN excludes its output.
fn get_loss_mask(source_row: u32, vec4_index: u32) -> vec4<bool> {
{% if masked_targets %}
    return get_column_mask(vec4_index) & ((load_target_bits(source_row, vec4_index) & vec4u(0x7fffffff)) <= vec4u(0x7f800000));
{% else %}
    return get_column_mask(vec4_index);
{% endif %}
}

struct RowStatistics {
    max_output: f32,
    // For softmax: Σ e^(z - max_output), and the sum of the targets.
    exp_sum: f32,
    target_sum: f32,
}

// The loss of four outputs, and its derivative.
fn compute_loss(z: vec4f, expected: vec4f, row: RowStatistics) -> MlpActivated {
    let error = z - expected;
{% if loss == "cross-entropy" %}
    let shifted = z - row.max_output;
    return MlpActivated(expected * (log(row.exp_sum) - shifted), exp(shifted) * (row.target_sum / row.exp_sum) - expected);
{% elif loss == "binary-cross-entropy" %}
    // softplus(z) - z·t, rearranged to avoid cancellation for a confident, correct output.
    let linear = z * (vec4f(z > vec4f()) - expected);
    return MlpActivated(linear + mlp_softplus(-abs(z)).value, mlp_sigmoid(z).value - expected);
{% elif loss == "mse" %}
    return MlpActivated(error * error, 2.0 * error);
{% elif loss == "l1" %}
    return MlpActivated(abs(error), sign(error));
{% elif loss == "huber" %}
    let derivative = clamp(error, vec4f(-1.0), vec4f(1.0));
    return MlpActivated(derivative * (error - 0.5 * derivative), derivative);
{% elif loss == "relative-l2" %}
    let relative = error / (z * z + 0.01);
    return MlpActivated(relative * error, 2.0 * relative);
{% else %}
    // With the caller's loss, `targets` holds the derivatives.
    return MlpActivated(vec4f(), expected);
{% endif %}
}

// Returns the row's contribution to `totals` in its first lane, and zeros in the others. Every
// invocation must call this, because of the barriers; one without a row passes `has_row` = false.
fn score_row(row: u32, thread: u32, has_row: bool) -> vec2f {
    let lane = thread % LANE_COUNT;
    let vec4_count = select(0, {{ "(OUTPUT_COUNT + 3) / 4" if fused_cooperative else "network.layers[network.depth].vec4_count" }}, has_row);
    let source_row = get_source_row(row);
    let weight = get_row_weight(row);
    let is_live = has_row && row < micro_batch.members[member].row_count;
    var statistics = RowStatistics(MIN_F32, 0.0, 0.0);
{% if class_targets or loss == "cross-entropy" %}
    for (var index = lane; index < vec4_count; index += LANE_COUNT) {
        statistics.max_output = max(statistics.max_output, max_columns(get_outputs(row, index), index));
    }
    statistics.max_output = reduce_max(thread, statistics.max_output);
{% endif %}
{% if loss == "cross-entropy" %}
    for (var index = lane; index < vec4_count; index += LANE_COUNT) {
        statistics.exp_sum += sum_columns(exp(get_outputs(row, index) - statistics.max_output), index);
        statistics.target_sum += sum_columns(get_targets(source_row, index), index);
    }
    statistics.exp_sum = reduce_sum(thread, statistics.exp_sum);
    statistics.target_sum = reduce_sum(thread, statistics.target_sum);
    let scale = weight;
{% elif loss == "supplied" %}
    let scale = weight;
{% elif masked_targets %}
    var target_count = 0.0;
    for (var index = lane; index < vec4_count; index += LANE_COUNT) {
        target_count += sum_columns(vec4f(get_loss_mask(source_row, index)), index);
    }
    let scale = weight / max(reduce_sum(thread, target_count), 1.0);
{% else %}
    var scale = weight / f32(OUTPUT_COUNT);
{% if "class_weights" in bindings %}
    // A label is external input, so it is clamped before use as an index.
    scale *= class_weights[min(targets[source_row], arrayLength(&class_weights) - 1)];
{% endif %}
{% endif %}

{% if backward %}
    let gradient_scale = scale * get_normalizer(row) * get_loss_scale();
{% endif %}
    var loss = 0.0;
    // The first column with the largest output, negated so that a maximum finds it.
    var negated_argmax = MIN_F32;
    for (var index = lane; index < vec4_count; index += LANE_COUNT) {
        let z = get_outputs(row, index);
        let term = compute_loss(z, get_targets(source_row, index), statistics);
        let mask = get_loss_mask(source_row, index) & vec4(is_live);
        loss += sum_columns(select(vec4f(), term.value, mask), index);
{% if checks_finite %}
        // Some losses have a finite derivative even for a non-finite target.
        if exceeds_limit(select(vec4f(), (abs(term.value) + abs(term.derivative)) * scale, mask), 1e38) {
            set_overflow_flags(VALUE_OVERFLOW);
        }
{% endif %}
        let candidates = select(vec4f(MIN_F32), -vec4f(get_columns(index)), z == vec4f(statistics.max_output));
        negated_argmax = max(negated_argmax, max_columns(candidates, index));
{% if backward %}
        store_grad_output(row, index, select(vec4f(), term.derivative * gradient_scale, mask));
{% endif %}
    }
    loss = reduce_sum(thread, loss) * scale;
{% if not class_targets %}
    let is_correct = false;
{% elif output_count == 1 and loss != "cross-entropy" %}
    let is_correct = u32(statistics.max_output > {{ decision_threshold }}) == targets[source_row];
{% else %}
    let is_correct = -reduce_max(thread, negated_argmax) == f32(targets[source_row]);
{% endif %}
    return select(vec2f(), vec2f(loss, {{ "f32(is_correct)" if "order" in bindings else "weight" }}), is_live && lane == 0);
}

{% if not fused_cooperative %}
// `totals` has a slot for each row, which needs neither atomics nor a reduction across workgroups.
fn accumulate_row_score(row: u32, thread: u32, has_row: bool) {
    let score = score_row(row, thread, has_row);
    if has_row && row < micro_batch.row_count && thread % LANE_COUNT == 0 {
        totals[get_totals_offset() + row] += score;
    }
}
{% endif %}

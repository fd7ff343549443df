// Locates a micro-batch's rows in the caller's data.
//
// An entry of `order` is a row index or, if rows or classes are weighted, three words: the row
// index, the row's weight, and its batch's normalizer.

const INPUT_COUNT = {{ input_count }}u;
const OUTPUT_COUNT = {{ output_count }}u;

// A row past the member's last one maps to that last one.
fn get_position(row: u32) -> u32 {
    let step = micro_batch.members[member];
    return step.first_row + min(row, max(step.row_count, 1) - 1);
}

{% set has_order = "order" in bindings %}
// The row's index in `inputs` and `targets`.
fn get_source_row(row: u32) -> u32 {
    return {{ "order[" ~ (3 if weighted else 1) ~ " * get_position(row)]" if has_order else "get_position(row)" }};
}

fn get_row_weight(row: u32) -> f32 {
{% if "row_weights" in bindings %}
    return row_weights[get_position(row)];
{% else %}
    return {{ "bitcast<f32>(order[3 * get_position(row) + 1])" if weighted and has_order else "1.0" }};
{% endif %}
}

fn get_normalizer(row: u32) -> f32 {
    let normalizer = micro_batch.members[member].normalizer;
    return {{ "select(normalizer, bitcast<f32>(order[3 * get_position(row) + 2]), normalizer < 0.0)" if weighted and has_order else "normalizer" }};
}

// The first layer's input for a row x: x itself and, with a frequency encoding, sin(πx), cos(πx),
// sin(2πx), cos(2πx), …, each a block as long as x.

const FEATURE_COUNT = {{ feature_count }}u;

{% set lookup_inputs = lookup.input_count if lookup else 0 %}
{% set lookup_width = lookup.width if lookup else 0 %}
// The inputs that bypass the lookup. Their features follow the lookup's.
const DIRECT_INPUT_COUNT = {{ [input_count - lookup_inputs, 1] | max }}u;

// Four features of a row, with zeros for the padding and for the lookup's columns.
fn get_features(row: u32, vec4_index: u32) -> vec4f {
    let columns = get_columns(vec4_index) - {{ lookup_width }};
    let indices = get_source_row(row) * INPUT_COUNT + {{ lookup_inputs }} + columns % DIRECT_INPUT_COUNT;
    var features = vec4f(inputs[indices.x], inputs[indices.y], inputs[indices.z], inputs[indices.w]);
{% if octave_count %}
    let block = columns / DIRECT_INPUT_COUNT;
    let wave = mlp_encode_frequency(features, (max(block, vec4u(1)) - 1) / 2);
    features = select(select(wave.derivative, wave.value, block % 2 == vec4u(1)), features, block == vec4u());
{% endif %}
    return select(vec4f(), features, columns < vec4u(select(0, FEATURE_COUNT - {{ lookup_width }}, row < micro_batch.row_count)));
}

/// A multilayer perceptron. Call `mlp`{{ " or `mlp_gradient`" if gradient }}, at the end of this file.

{% if binding %}
@group({{ binding[0] }}) @binding({{ binding[1] }}) var<storage> mlp_parameters: array<vec4f, {{ vec4_count }}>;

{% endif %}
{% include "activation.wgsl" %}
{% if lookup %}

{% include "level.wgsl" %}

fn mlp_load_entry(offset: u32) -> vec4f {
    let vector = mlp_parameters[{{ layer_vec4_count }} + offset / 4];
{% if lookup.vector_width == 4 %}
    return vector;
{% elif lookup.vector_width == 2 %}
    return vec4f(select(vector.xy, vector.zw, offset % 4 == 2), 0.0, 0.0);
{% else %}
    return vec4f(vector[offset % 4], 0.0, 0.0, 0.0);
{% endif %}
}

{% for level in levels %}
const mlp_level_{{ loop.index0 }} = MlpLevel(vec4f({{ level.low }}), vec4f({{ level.scale }}), vec4u({{ level.cells | join(", ") }}), vec4u({{ level.strides | join(", ") }}), {{ level.input }}, {{ level.start }}, {{ level.entries }}, {{ level.hashed }});
{% endfor %}
{% endif %}

{% set lookup_inputs = lookup.input_count if lookup else 0 %}
{% set lookup_width = lookup.width if lookup else 0 %}
{% set direct_input_count = input_count - lookup_inputs %}
{# Values are named a{layer}_{vec4 index}. This macro gives the lookup's arguments for a column. #}
{% macro lookup_arguments(column) -%}
{% set level = column // lookup.feature_count -%}
mlp_level_{{ level }}, vec4f({% for axis in range(4) %}{{ "input[" ~ (levels[level].input + axis) ~ "]" if axis < lookup.dimensions else "0.0" }}{{ ", " if not loop.last }}{% endfor %}), {{ column % lookup.feature_count }}
{%- endmacro %}
{% macro forward() %}
{% for column in range(0, lookup_width, lookup.vector_width if lookup else 1) %}
    let features_{{ column }} = mlp_interpolate({{ lookup_arguments(column) }});
{% endfor %}
{% for octave in range(octave_count) %}
{% for column in range(direct_input_count) %}
    let wave_{{ octave }}_{{ column }} = mlp_encode_frequency(vec4f(input[{{ lookup_inputs + column }}]), vec4u({{ octave }}));
{% endfor %}
{% endfor %}
{% for vec4_index in range((feature_count + 3) // 4) %}
    let a0_{{ vec4_index }} = vec4f(
{%- for feature in range(4 * vec4_index, 4 * vec4_index + 4) %}
{%- set column = feature - lookup_width %}
{%- if feature >= feature_count %}0.0
{%- elif column < 0 %}features_{{ feature - feature % lookup.vector_width }}[{{ feature % lookup.vector_width }}]
{%- elif column < direct_input_count %}input[{{ lookup_inputs + column }}]
{%- else %}wave_{{ (column // direct_input_count - 1) // 2 }}_{{ column % direct_input_count }}.{{ "value" if column // direct_input_count % 2 else "derivative" }}.x
{%- endif %}{{ ", " if not loop.last }}
{%- endfor %});
{% endfor %}
{% for layer in layers %}
{% set depth = loop.index %}

{% for blocks in layer.blocks %}
{% set suffix = depth ~ "_" ~ loop.index0 %}
    var z{{ suffix }} = {{ layer.biases[loop.index0] }};
{% for block in blocks %}
    z{{ suffix }} += {{ block }} * a{{ depth - 1 }}_{{ loop.index0 }};
{% endfor %}
    let unit{{ suffix }} = mlp_{{ layer.activation.name }}(z{{ suffix }});
    let a{{ suffix }} = unit{{ suffix }}.value;
{% endfor %}
{% endfor %}
{% endmacro %}
fn mlp(input: array<f32, {{ input_count }}>) -> array<f32, {{ output_count }}> {
{{ forward() }}
    return array<f32, {{ output_count }}>(
{% for output in range(output_count) %}
        a{{ layers | length }}_{{ output // 4 }}[{{ output % 4 }}],
{% endfor %}
    );
}
{% if gradient %}

{% macro grad_feature(column) %}grad0_{{ column // 4 }}[{{ column % 4 }}]{% endmacro %}
/// The gradient, with respect to the inputs, of the dot product of the outputs and `grad_output`.
fn mlp_gradient(input: array<f32, {{ input_count }}>, grad_output: array<f32, {{ output_count }}>) -> array<f32, {{ input_count }}> {
{{ forward() }}
{% for vec4_index in range((output_count + 3) // 4) %}
    let grad{{ layers | length }}_{{ vec4_index }} = vec4f({% for output in range(4 * vec4_index, 4 * vec4_index + 4) %}{{ "grad_output[" ~ output ~ "]" if output < output_count else "0.0" }}{{ ", " if not loop.last }}{% endfor %});
{% endfor %}
{% for layer in layers | reverse %}
{% set depth = loop.revindex %}

{% for _ in layer.blocks[0] %}
    var grad{{ depth - 1 }}_{{ loop.index0 }} = vec4f();
{% endfor %}
{% for blocks in layer.blocks %}
{% set suffix = depth ~ "_" ~ loop.index0 %}
    let delta{{ suffix }} = grad{{ suffix }} * unit{{ suffix }}.derivative;
{% for block in blocks %}
    grad{{ depth - 1 }}_{{ loop.index0 }} += delta{{ suffix }} * {{ block }};
{% endfor %}
{% endfor %}
{% endfor %}

    var grad_input = array<f32, {{ input_count }}>();
{% for column in range(0, lookup_width, lookup.vector_width if lookup else 1) %}
    let grad_point_{{ column }} = mlp_get_grad_point({{ lookup_arguments(column) }}, vec4f({% for n in range(4) %}{{ grad_feature(column + n) if n < lookup.vector_width else "0.0" }}{{ ", " if not loop.last }}{% endfor %}));
{% for axis in range(lookup.dimensions) %}
    grad_input[{{ levels[column // lookup.feature_count].input + axis }}] += grad_point_{{ column }}[{{ axis }}];
{% endfor %}
{% endfor %}
{% for column in range(direct_input_count) %}
    grad_input[{{ lookup_inputs + column }}] = {{ grad_feature(lookup_width + column) }};
{% for octave in range(octave_count) %}
{% set wave = "wave_" ~ octave ~ "_" ~ column %}
    grad_input[{{ lookup_inputs + column }}] += 3.14159265 * {{ 2 ** octave }} * ({{ grad_feature(lookup_width + (2 * octave + 1) * direct_input_count + column) }} * {{ wave }}.derivative.x - {{ grad_feature(lookup_width + (2 * octave + 2) * direct_input_count + column) }} * {{ wave }}.value.x);
{% endfor %}
{% endfor %}
    return grad_input;
}
{% endif %}

// One level of a lookup: which entries a point reads, and with what weights, as in `level.rs`.
// The including shader defines `mlp_load_entry`, which loads up to four features of an entry.

{% set corners = range(2 ** lookup.dimensions) %}
{% set axes = range(lookup.dimensions) %}
// The vectors have a value for each axis.
struct MlpLevel {
    // A coordinate x lies (x - low)·scale cells from the first corner.
    low: vec4f,
    scale: vec4f,
    cells: vec4u,
    // A corner's entry is its coordinates times these, summed or, if `is_hashed`, combined by xor.
    strides: vec4u,
    // Index of the input that is its first coordinate.
    first_input: u32,
    // Its range among the entries of all levels.
    first_entry: u32,
    entry_count: u32,
    is_hashed: u32,
}

// The cell that a point lies in.
struct MlpCell {
    // Its near corner, times the strides.
    near: vec4u,
    // The point's offset within the cell, and its derivative with respect to the point.
    fraction: vec4f,
    derivative: vec4f,
}

// Any point gives a cell that exists. A NaN or an infinity propagates through the fraction.
fn mlp_find_cell(level: MlpLevel, point: vec4f) -> MlpCell {
    let unclamped = (point - level.low) * level.scale;
    let position = clamp(unclamped, vec4f(), vec4f(level.cells));
    let corner = min(vec4u(position), level.cells - 1);
    let is_finite = (bitcast<vec4u>(point) & vec4u(0x7fffffff)) < vec4u(0x7f800000);
    let fraction = select(point, position - vec4f(corner), is_finite);
    return MlpCell(corner * level.strides, fraction, select(vec4f(), level.scale, unclamped == position));
}

// The offset of a corner's first feature. Bit n of `corner` is set for the far side of axis n.
fn mlp_get_entry_offset(level: MlpLevel, cell: MlpCell, corner: u32) -> u32 {
    let terms = cell.near + ((vec4u(corner) >> vec4u(0, 1, 2, 3)) & vec4u(1)) * level.strides;
    let sum = {% for axis in axes %}terms[{{ axis }}]{{ " + " if not loop.last }}{% endfor %};
    let hash = {% for axis in axes %}terms[{{ axis }}]{{ " ^ " if not loop.last }}{% endfor %};
    return (level.first_entry + select(sum, hash & (level.entry_count - 1), level.is_hashed == 1)) * {{ lookup.feature_count }};
}

{# A corner's weight or, if `derivative_axis` is an axis, its derivative with respect to that axis's fraction. #}
{% macro corner_weight(corner, derivative_axis) -%}
{% for axis in axes %}
{%- set far = corner // 2 ** axis % 2 %}
{%- if axis == derivative_axis %}{{ "1.0" if far else "-1.0" }}
{%- elif far %}cell.fraction[{{ axis }}]
{%- else %}(1.0 - cell.fraction[{{ axis }}])
{%- endif %}{{ " * " if not loop.last }}
{%- endfor %}
{%- endmacro %}
fn mlp_get_corner_weights(cell: MlpCell) -> array<f32, {{ corners | length }}> {
    return array(
{% for corner in corners %}
        {{ corner_weight(corner, none) }},
{% endfor %}
    );
}

// Up to four of a point's features, from index `first`.
fn mlp_interpolate(level: MlpLevel, point: vec4f, first: u32) -> vec4f {
    let cell = mlp_find_cell(level, point);
    let weights = mlp_get_corner_weights(cell);
    var sum = vec4f();
{% for corner in corners %}
    sum += weights[{{ corner }}] * mlp_load_entry(mlp_get_entry_offset(level, cell, {{ corner }}) + first);
{% endfor %}
    return sum;
}

// Converts the gradient with respect to those features to that with respect to the point.
fn mlp_get_grad_point(level: MlpLevel, point: vec4f, first: u32, grad_feature: vec4f) -> vec4f {
    let cell = mlp_find_cell(level, point);
    var sum = vec4f();
{% for corner in corners %}
    sum += dot(grad_feature, mlp_load_entry(mlp_get_entry_offset(level, cell, {{ corner }}) + first))
        * vec4f({% for axis in range(4) %}{{ corner_weight(corner, axis) if axis in axes else "0.0" }}{{ ", " if not loop.last }}{% endfor %});
{% endfor %}
    return sum * cell.derivative;
}

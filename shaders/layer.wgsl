// The element-wise work that follows a matmul, for one vec4 of one row. All kernels share it.

{% include "activation.wgsl" %}
{% if dropout %}
{% include "dropout.wgsl" %}
{% endif %}

// Values of `Layer.derivative_source`. With 0, every derivative is 1.
const DERIVATIVE_FROM_SIGN = 1u;
const DERIVATIVE_STORED = 2u;

{% if activations %}
// Only the activations that this kernel applies are compiled in.
fn activate(kind: u32, z: vec4f) -> MlpActivated {
{% for activation in activations[1:] %}
    if kind == {{ activation.id }} {
        return mlp_{{ activation.name }}(z);
    }
{% endfor %}
    return mlp_{{ activations[0].name }}(z);
}

// Returns σ(z) and σ′(z), after dropout. Padding columns stay zero, although σ(0) may not be.
fn activate_layer(layer_index: u32, layer: Layer, row: u32, vec4_index: u32, z: vec4f) -> MlpActivated {
    var activated = activate(layer.activation, z);
{% if dropout %}
    let factors = get_dropout_factors(layer_index, layer, row, vec4_index);
    activated = MlpActivated(activated.value * factors, activated.derivative * factors);
{% endif %}
    return MlpActivated(select(vec4f(), activated.value, get_columns(vec4_index) < vec4u(layer.width)), activated.derivative);
}
{% endif %}

{% if backward %}
// Converts the gradient with respect to a layer's values to that with respect to z. `saved` is the
// stored derivative or, for DERIVATIVE_FROM_SIGN, the value.
fn apply_derivative(layer: Layer, saved: vec4f, grad_value: vec4f) -> vec4f {
    if layer.derivative_source == DERIVATIVE_FROM_SIGN {
        return select(vec4f(), grad_value * layer.dropout_scale, saved > vec4f());
    }
    return {{ "select(grad_value, grad_value * saved, layer.derivative_source == DERIVATIVE_STORED)" if stored_derivatives else "grad_value" }};
}
{% endif %}

{% if not fused_cooperative %}
// The same, for the kernels that save to the arena.
{% if activations %}
fn activate_and_save(layer_index: u32, layer: Layer, row: u32, vec4_index: u32, z: vec4f) -> vec4f {
    let activated = activate_layer(layer_index, layer, row, vec4_index, z);
{% if stored_derivatives %}
    if layer.derivative_source == DERIVATIVE_STORED {
        let index = get_arena_offset() + layer.derivatives_offset + row * layer.vec4_count + vec4_index;
        arena[index] = round_checked(activated.derivative, VALUE_OVERFLOW);
    }
{% endif %}
    return activated.value;
}
{% endif %}

{% if backward %}
// Without stored derivatives, `derivatives_offset` equals `values_offset`.
fn compute_deltas(layer: Layer, row: u32, vec4_index: u32, grad_value: vec4f) -> vec4<Scalar> {
    var deltas = grad_value;
    if layer.derivative_source != 0 {
        let saved = arena[get_arena_offset() + layer.derivatives_offset + row * layer.vec4_count + vec4_index];
        deltas = apply_derivative(layer, vec4f(saved), grad_value);
    }
    return round_checked(deltas, SKIP_STEP);
}

fn store_deltas(layer: Layer, row: u32, vec4_index: u32, grad_value: vec4f) {
    arena[get_arena_offset() + layer.deltas_offset + row * layer.vec4_count + vec4_index] = compute_deltas(layer, row, vec4_index, grad_value);
}
{% endif %}
{% endif %}

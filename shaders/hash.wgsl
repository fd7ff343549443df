// The integer hash of `random.rs`, for a scalar or a vector.

{% macro declare_hash(type) %}
fn hash_bits(bits: {{ type }}) -> {{ type }} {
    let a = (bits ^ (bits >> {{ type }}(16))) * 0x7feb352du;
    let b = (a ^ (a >> {{ type }}(15))) * 0x846ca68bu;
    return b ^ (b >> {{ type }}(16));
}
{% endmacro %}

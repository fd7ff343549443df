{# Arrays that both fragments and element-wise code access. Indices and strides count vec4s.

   SPIR-V lets a fragment's pointer address vectors, which keeps the element-wise accesses wide.
   Metal requires a pointer to scalars, and a stride in scalars. #}

{# The pointer and stride arguments of a fragment load or store. #}
{% macro address(array, index, stride) -%}
{% set scale = 4 if fragment.scalar_pointers else 1 -%}
&{{ array }}[{{ scale }} * ({{ index }})], {{ scale }}u * {{ stride }}
{%- endmacro %}

{% macro declare_loader(array, scalar) %}
fn load_{{ array }}(index: u32) -> vec4<{{ scalar }}> {
{% if fragment.scalar_pointers %}
    return vec4({% for component in range(4) %}{{ array }}[4 * index + {{ component }}], {% endfor %});
{% else %}
    return {{ array }}[index];
{% endif %}
}
{% endmacro %}

{% macro declare_workgroup_array(array, scalar, vec4_count) %}
{% if fragment.scalar_pointers %}
var<workgroup> {{ array }}: array<{{ scalar }}, 4 * {{ vec4_count }}>;
{% else %}
var<workgroup> {{ array }}: array<vec4<{{ scalar }}>, {{ vec4_count }}>;
{% endif %}

{{ declare_loader(array, scalar) }}
fn store_{{ array }}(index: u32, vector: vec4<{{ scalar }}>) {
{% if fragment.scalar_pointers %}
{% for component in range(4) %}
    {{ array }}[4 * index + {{ component }}] = vector[{{ component }}];
{% endfor %}
{% else %}
    {{ array }}[index] = vector;
{% endif %}
}
{% endmacro %}

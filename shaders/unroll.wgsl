{# Macros for what must be unrolled: some compilers move an array out of the registers, so each
   value that an invocation keeps there has its own variable. #}

{# Repeats the caller's line for each 4×4 block of an invocation's sums, as (variable, i, j). #}
{% macro for_each_block(tile) %}
{% for i in range(tile.row_blocks) %}
{% for j in range(tile.column_blocks) %}
        {{ caller("sums_" ~ i ~ "_" ~ j, i, j) }}
{% endfor %}
{% endfor %}
{% endmacro %}

{# A tree reduction over the invocations that have split k, into those whose `split` is 0. The sums
   pass through `memory`, at index `first` + `stride` × the receiver's split. #}
{% macro sum_splits(tile, memory, split_count, first, stride) %}
{% set vectors = range(4 * tile.row_blocks * tile.column_blocks) %}
    for (var distance = {{ split_count }} / 2; distance > 0; distance /= 2) {
        let index = {{ first }} + (split & (distance - 1)) * {{ stride }};
        workgroupBarrier();
        if split >= distance && split < 2 * distance {
{% for n in vectors %}
            {{ memory }}[index + {{ n }} * WORKGROUP_SIZE / 2] = sums_{{ n // 4 // tile.column_blocks }}_{{ n // 4 % tile.column_blocks }}[{{ n % 4 }}];
{% endfor %}
        }
        workgroupBarrier();
        if split < distance {
{% for n in vectors %}
            sums_{{ n // 4 // tile.column_blocks }}_{{ n // 4 % tile.column_blocks }}[{{ n % 4 }}] += {{ memory }}[index + {{ n }} * WORKGROUP_SIZE / 2];
{% endfor %}
        }
    }
{% endmacro %}

{# Repeats the caller's line for each vector of a stage that an invocation copies, as (operand name,
   index among that operand's vectors). #}
{% macro for_each_vector(operands) %}
{% for operand in operands %}
{% for i in range(operand.vector_count) %}
    {{ caller(operand.name, i) }}
{% endfor %}
{% endfor %}
{% endmacro %}

{# The loop of a staged matmul. The caller multiplies one stage while the next is fetched from
   storage. The kernel defines `locate_`, `fetch_` and `stage_` for each operand. #}
{% macro for_each_stage(operands) %}
    let source_a = locate_a(job, thread);
    let source_b = locate_b(job, thread);
{% call(name, i) for_each_vector(operands) %}var next_{{ name }}{{ i }} = fetch_{{ name }}(job, source_{{ name }}, job.k_start, thread, {{ i }});{% endcall %}
{% if matmul == "gradient" %}
    // The bias gradient is the column sums of B, which accumulate as B is staged. All vectors that
    // an invocation copies belong to the same four columns.
    var column_sum = vec4f();
{% endif %}
    for (var k_start = job.k_start; k_start < job.k_end; k_start += {{ tile.tile_k }}) {
{% call(name, i) for_each_vector(operands) %}{{ "column_sum +=" if name == "b" and matmul == "gradient" else "_ =" }} stage_{{ name }}(job, k_start, thread, {{ i }}, next_{{ name }}{{ i }});{% endcall %}
    workgroupBarrier();
{% call(name, i) for_each_vector(operands) %}next_{{ name }}{{ i }} = fetch_{{ name }}(job, source_{{ name }}, k_start + {{ tile.tile_k }}, thread, {{ i }});{% endcall %}
{{ caller() }}
    workgroupBarrier();
    }
{% endmacro %}

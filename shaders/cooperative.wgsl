// The matmuls of `matmul.wgsl` on cooperative matrices, with operands staged in workgroup memory.
//
// One workgroup owns one tile of C, and each of its subgroups an equal rectangle of that tile. The
// sums pass through workgroup memory to the epilogue, one row of fragments per subgroup at a time.

{% from "unroll.wgsl" import for_each_stage %}
{% from "operands.wgsl" import operands %}
{% from "fragment_memory.wgsl" import address, declare_workgroup_array %}
{% include "matmul.wgsl" %}
{% include "fragments.wgsl" %}

{% set row_fragments = range(tile.row_count // tile.workgroup_rows // fragment.size) %}
{% set column_fragments = range(tile.column_count // tile.workgroup_columns // fragment.size) %}
const SUBGROUP_ROWS = {{ tile.workgroup_rows }}u;
const SUBGROUP_COLUMNS = {{ tile.workgroup_columns }}u;
const ROWS_PER_SUBGROUP = 4 * TILE_BLOCKS / SUBGROUP_ROWS;
const TILE_K = {{ tile.tile_k }}u;

{% for operand in operands %}
{% set name = operand.name %}
{% set NAME = name | upper %}
{% set line_length = tile.tile_k if operand.is_k_contiguous else operand.block_count %}
// A stage has the layout of storage, in lines of this many vec4s. Two vec4s of padding in each line
// prevent bank conflicts.
const {{ NAME }}_LINE = {{ line_length }}u;
const {{ NAME }}_PITCH = {{ NAME }}_LINE + 2;
{{ declare_workgroup_array(name ~ "_stage", "f16", (line_length + 2) * 4 * operand.block_count * tile.tile_k // line_length) }}
// The (line, vec4) in a stage of the first vector that an invocation copies.
fn locate_{{ name }}(job: MatmulJob, thread: u32) -> vec2u {
    return vec2u(thread / {{ NAME }}_LINE, thread % {{ NAME }}_LINE);
}

// Vector `i` of the stage at `k_start`, or zeros past the end of k. Past the edge of C it repeats
// the last vector, whose products are discarded.
fn fetch_{{ name }}(job: MatmulJob, source: vec2u, k_start: u32, thread: u32, i: u32) -> vec4h {
    let line = source.x + i * (WORKGROUP_SIZE / {{ NAME }}_LINE);
{% if operand.is_k_contiguous %}
    let row = min(4 * {{ operand.first }} + line, 4 * {{ operand.end }} - 1);
    let vec4_index = k_start + source.y;
{% else %}
    let row = 4 * k_start + line;
    let vec4_index = min({{ operand.first }} + source.y, {{ operand.end }} - 1);
{% endif %}
    if {{ "vec4_index" if operand.is_k_contiguous else "row / 4" }} >= job.k_end {
        return vec4h();
    }
{% if gathers and name == "a" %}
    return round_checked(get_features(row, vec4_index), VALUE_OVERFLOW);
{% else %}
    return {{ operand.buffer }}[get_{{ operand.buffer }}_offset() + job.{{ name }}_offset + row * job.{{ name }}_stride + vec4_index];
{% endif %}
}

fn stage_{{ name }}(job: MatmulJob, k_start: u32, thread: u32, i: u32, vector: vec4h) -> vec4f {
    let source = locate_{{ name }}(job, thread);
    store_{{ name }}_stage((source.x + i * (WORKGROUP_SIZE / {{ NAME }}_LINE)) * {{ NAME }}_PITCH + source.y, vector);
    return vec4f(vector);
}
{% endfor %}

{# Loads the fragment at index `outer` of the tile and `k` of the stage. #}
{% macro load_fragment(operand, outer) -%}
{% set pitch = operand.name | upper ~ "_PITCH" -%}
{% set index = outer ~ " * " ~ pitch ~ " + k / 4" if operand.is_k_contiguous else "k * " ~ pitch ~ " + " ~ outer ~ " / 4" -%}
{{ "coopLoadT" if operand.is_k_contiguous == (operand.name == "a") else "coopLoad" }}<Fragment{{ operand.name | upper }}>(
{{- address(operand.name ~ "_stage", index, pitch) }})
{%- endmacro %}

const SCRATCH_PITCH = TILE_VEC4S + 2;
{{ declare_workgroup_array("scratch", "f32", tile.scratch_vec4_count) }}
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    select_member(id);
    // naga allows no early return before cooperative operations, so an excess workgroup gets an
    // empty loop instead.
    var job = get_matmul_job(get_workgroup_index(id));
    job.k_end = select(0, job.k_end, job.first_block < job.block_count);
    let subgroup_row = subgroup / SUBGROUP_COLUMNS % SUBGROUP_ROWS;
    let row = subgroup_row * ROWS_PER_SUBGROUP;
    let column = subgroup % SUBGROUP_COLUMNS * (4 * TILE_VEC4S / SUBGROUP_COLUMNS);
{% if gathers and computes_weight_gradient %}
    copy_inputs_to_arena(job, thread);
{% endif %}
{% for i in row_fragments %}
{% for j in column_fragments %}
    var sum_{{ i }}_{{ j }}: FragmentC;
{% endfor %}
{% endfor %}

{% call for_each_stage(operands) %}
    for (var k = 0u; k < get_loop_bound(4 * TILE_K); k += FRAGMENT_SIZE) {
{% for i in row_fragments %}
        let a_{{ i }} = {{ load_fragment(operands[0], "(row + " ~ i * fragment.size ~ ")") }};
{% endfor %}
{% for j in column_fragments %}
        let b_{{ j }} = {{ load_fragment(operands[1], "(column + " ~ j * fragment.size ~ ")") }};
{% for i in row_fragments %}
        sum_{{ i }}_{{ j }} = coopMultiplyAdd(a_{{ i }}, b_{{ j }}, sum_{{ i }}_{{ j }});
{% endfor %}
{% endfor %}
    }
{% endcall %}

    let vec4_index = job.first_vec4 + thread % TILE_VEC4S;
    let initial_sum = get_initial_sum(job, vec4_index);
{% for i in row_fragments %}
{% for j in column_fragments %}
    coopStoreT(sum_{{ i }}_{{ j }}, {{ address("scratch", "subgroup_row * FRAGMENT_SIZE * SCRATCH_PITCH + column / 4 + " ~ j * fragment.size // 4, "SCRATCH_PITCH") }});
{% endfor %}
    workgroupBarrier();
    for (var line = thread / TILE_VEC4S; line < SUBGROUP_ROWS * FRAGMENT_SIZE; line += WORKGROUP_SIZE / TILE_VEC4S) {
        let result_row = 4 * job.first_block + line / FRAGMENT_SIZE * ROWS_PER_SUBGROUP + {{ i * fragment.size }} + line % FRAGMENT_SIZE;
        if result_row < 4 * job.block_count && vec4_index < job.vec4_count {
            store_result(job, result_row, vec4_index, load_scratch(line * SCRATCH_PITCH + thread % TILE_VEC4S) + initial_sum);
        }
    }
    workgroupBarrier();
{% endfor %}
{% if matmul == "gradient" %}

    store_scratch(thread, column_sum);
    workgroupBarrier();
    if thread < TILE_VEC4S && job.first_block == 0 && job.block_count > 0 && vec4_index < job.vec4_count {
        var sum = vec4f();
        for (var index = thread; index < WORKGROUP_SIZE; index += TILE_VEC4S) {
            sum += load_scratch(index);
        }
        store_bias_gradient(job, vec4_index, sum);
    }
{% endif %}
}

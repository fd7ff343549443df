// The register-tiled matmul, with operands read directly from storage: the form for software
// adapters. They load a value once for all lanes only if they can prove it uniform, as it is when
// WORKGROUP_ROWS or WORKGROUP_COLUMNS is 1.
//
// Each invocation owns every WORKGROUP_ROWS-th block and every WORKGROUP_COLUMNS-th vec4 of the
// tile, so that consecutive invocations access consecutive vec4s.

{% from "unroll.wgsl" import for_each_block %}
{% from "operands.wgsl" import operands %}
{% include "matmul.wgsl" %}
{% include "blocks.wgsl" %}

const WORKGROUP_ROWS = {{ tile.workgroup_rows }}u;
const WORKGROUP_COLUMNS = {{ tile.workgroup_columns }}u;

{% for operand in operands %}
// The block at index `outer` of the tile and `k`. Past the edge of C it repeats the last block,
// whose products are discarded.
fn load_{{ operand.name }}_block(job: MatmulJob, outer: u32, k: u32) -> mat4x4f {
    let clamped = min({{ operand.first }} + outer, {{ operand.end }} - 1);
    let stride = job.{{ operand.name }}_stride;
    let index = job.{{ operand.name }}_offset + {{ "4 * clamped * stride + k" if operand.is_k_contiguous else "4 * k * stride + clamped" }};
    let block = mat4x4f({% for r in range(4) %}vec4f({{ operand.buffer }}[get_{{ operand.buffer }}_offset() + index + {{ r }} * stride]), {% endfor %});
    return {{ "block" if operand.is_k_contiguous == (operand.name == "a") else "transpose(block)" }};
}
{% endfor %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    let job = get_matmul_job(get_workgroup_index(id));
    if job.first_block >= job.block_count {
        return;
    }
    let x = {{ "thread % WORKGROUP_COLUMNS" if tile.workgroup_columns > 1 else "0u" }};
    let y = {{ "thread / WORKGROUP_COLUMNS" if tile.workgroup_rows > 1 else "0u" }};
{% for j in range(tile.column_blocks) %}
    let vec4_index_{{ j }} = job.first_vec4 + x + {{ j }} * WORKGROUP_COLUMNS;
{% if matmul == "gradient" %}
    var column_sum_{{ j }} = vec4f();
{% endif %}
{% endfor %}
{% call(sums, i, j) for_each_block(tile) %}var {{ sums }} = broadcast_row(get_initial_sum(job, vec4_index_{{ j }}));{% endcall %}

    for (var k = job.k_start; k < job.k_end; k++) {
{% for i in range(tile.row_blocks) %}
        let a_{{ i }} = load_a_block(job, y + {{ i }} * WORKGROUP_ROWS, k);
{% endfor %}
{% for j in range(tile.column_blocks) %}
        let b_{{ j }} = load_b_block(job, x + {{ j }} * WORKGROUP_COLUMNS, k);
{% if matmul == "gradient" %}
        column_sum_{{ j }} += b_{{ j }}[0] + b_{{ j }}[1] + b_{{ j }}[2] + b_{{ j }}[3];
{% endif %}
{% endfor %}
{% call(sums, i, j) for_each_block(tile) %}{{ sums }} = add_block_product({{ sums }}, a_{{ i }}, b_{{ j }});{% endcall %}
    }

{% call(sums, i, j) for_each_block(tile) %}store_block(job, job.first_block + y + {{ i }} * WORKGROUP_ROWS, vec4_index_{{ j }}, {{ sums }});{% endcall %}
{% for j in range(tile.column_blocks) if matmul == "gradient" %}
    if vec4_index_{{ j }} < job.vec4_count && job.first_block + y == 0 {
        store_bias_gradient(job, vec4_index_{{ j }}, column_sum_{{ j }});
    }
{% endfor %}
}

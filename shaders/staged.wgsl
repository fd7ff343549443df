// The register-tiled matmul, with operands staged in workgroup memory: the form for hardware.
//
// The workgroup is SPLIT_COUNT grids of WORKGROUP_ROWS × WORKGROUP_COLUMNS invocations. Together
// they fetch STAGE_LENGTH steps along k at a time, and each grid multiplies its part of those steps.
// Within a grid, an invocation owns every WORKGROUP_ROWS-th block and every WORKGROUP_COLUMNS-th
// vec4 of the tile, so that consecutive invocations access consecutive vec4s.

{% from "unroll.wgsl" import for_each_block, for_each_stage, sum_splits %}
{% from "operands.wgsl" import operands %}
{% include "matmul.wgsl" %}
{% include "blocks.wgsl" %}

const WORKGROUP_ROWS = {{ tile.workgroup_rows }}u;
const WORKGROUP_COLUMNS = {{ tile.workgroup_columns }}u;
const SPLIT_COUNT = {{ tile.split_count }}u;
const STAGE_LENGTH = {{ 4 * tile.tile_k }}u;

// A stage of A as [k, block], then one of B as [k, vec4]. One vector of padding in each line prevents
// bank conflicts. After the last stage it carries sums between invocations.
var<workgroup> scratch: array<vec4f, {{ tile.scratch_vec4_count }}>;

fn get_a_slot(k: u32, block: u32) -> u32 {
    return k * (TILE_BLOCKS + 1) + block;
}

fn get_b_slot(k: u32, vec4_index: u32) -> u32 {
    return STAGE_LENGTH * (TILE_BLOCKS + 1) + k * (TILE_VEC4S + 1) + vec4_index;
}

{% for operand in operands %}
{% set name = operand.name %}
{% set is_gathered = gathers and name == "a" %}
{% set Source = "vec4u" if is_gathered else "u32" %}
{% set Vector = "vec4f" if is_gathered else "vec4<Scalar>" %}
{% set k_stride = 1 if operand.is_k_contiguous else workgroup_size // operand.block_count %}
// The (k, outer) index of the first vector that an invocation copies, chosen so that reads coalesce.
// Its other vectors follow at a stride of {{ k_stride }} along k. Excess invocations wrap around.
fn get_{{ name }}_position(thread: u32) -> vec2u {
{% if operand.is_k_contiguous %}
    const THREADS_PER_BLOCK = STAGE_LENGTH / {{ operand.vector_count }};
    return vec2u(thread % THREADS_PER_BLOCK * {{ operand.vector_count }}, thread / THREADS_PER_BLOCK % {{ operand.block_count }});
{% else %}
    return vec2u(thread / {{ operand.block_count }} % STAGE_LENGTH, thread % {{ operand.block_count }});
{% endif %}
}

// Their start in storage. Past the edge of C it repeats the last block, whose products are discarded.
fn locate_{{ name }}(job: MatmulJob, thread: u32) -> {{ Source }} {
    let position = get_{{ name }}_position(thread);
    let block = min({{ operand.first }} + position.y, {{ operand.end }} - 1);
{% if is_gathered %}
    return vec4u({% for r in range(4) %}get_source_row(4 * block + {{ r }}), {% endfor %}) * INPUT_COUNT;
{% elif operand.is_k_contiguous %}
    return job.{{ name }}_offset + 4 * block * job.{{ name }}_stride;
{% else %}
    return job.{{ name }}_offset + position.x * job.{{ name }}_stride + block;
{% endif %}
}

// Vector `i` of the stage at `k_start`. Past the end of k it is some other vector of the operand,
// which saves a branch.
fn fetch_{{ name }}(job: MatmulJob, source: {{ Source }}, k_start: u32, thread: u32, i: u32) -> {{ Vector }} {
    let k = get_{{ name }}_position(thread).x;
    let stride = job.{{ name }}_stride;
{% if is_gathered %}
    let indices = source + min(4 * k_start + i + k, INPUT_COUNT - 1);
    return vec4(inputs[indices.x], inputs[indices.y], inputs[indices.z], inputs[indices.w]);
{% elif operand.is_k_contiguous %}
    // One element from each of four rows: this transposes the operand.
    let index = get_{{ operand.buffer }}_offset() + source + min(k_start + i / 4 + k / 4, job.k_end - 1);
    return vec4({% for r in range(4) %}{{ operand.buffer }}[index + {{ r }} * stride][k % 4 + i % 4], {% endfor %});
{% else %}
    let index = min(source + (4 * k_start + i * {{ k_stride }}) * stride, job.{{ name }}_offset + 4 * job.k_end * stride - 1);
    return {{ operand.buffer }}[get_{{ operand.buffer }}_offset() + index];
{% endif %}
}

// Stores that vector in the stage, and returns it. Past the end of k, B is zeroed, so that A has no effect.
fn stage_{{ name }}(job: MatmulJob, k_start: u32, thread: u32, i: u32, fetched: {{ Vector }}) -> vec4f {
    let position = get_{{ name }}_position(thread);
    var vector = vec4f(fetched);
{% if name == "b" %}
    vector = select(vec4f(), vector, position.x + i * {{ k_stride }} < 4 * (job.k_end - k_start));
{% endif %}
{% if 4 * tile.tile_k * operand.block_count < workgroup_size %}
    if thread >= STAGE_LENGTH * {{ operand.block_count }} {
        return vec4f();
    }
{% endif %}
    scratch[get_{{ name }}_slot(position.x, position.y) + i * {{ k_stride * (operand.block_count + 1) }}] = vector;
    return vector;
}
{% endfor %}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    select_member(id);
    let job = get_matmul_job(get_workgroup_index(id));
    if job.first_block >= job.block_count {
        return;
    }
{% if gathers and computes_weight_gradient %}
    copy_inputs_to_arena(job, thread);
{% endif %}
    let x = thread % WORKGROUP_COLUMNS;
    let y = thread / WORKGROUP_COLUMNS % WORKGROUP_ROWS;
    let split = thread / (WORKGROUP_ROWS * WORKGROUP_COLUMNS) % SPLIT_COUNT;
    let a_slot = get_a_slot(split * (STAGE_LENGTH / SPLIT_COUNT), y);
    let b_slot = get_b_slot(split * (STAGE_LENGTH / SPLIT_COUNT), x);
{% call(sums, i, j) for_each_block(tile) %}var {{ sums }} = broadcast_row(select(vec4f(), get_initial_sum(job, job.first_vec4 + x + {{ j }} * WORKGROUP_COLUMNS), split == 0));{% endcall %}

{% call for_each_stage(operands) %}
{% for k in range(4 * tile.tile_k // tile.split_count) %}
    {
{% for i in range(tile.row_blocks) %}
        let a_{{ i }} = scratch[a_slot + {{ k }} * (TILE_BLOCKS + 1) + {{ i }} * WORKGROUP_ROWS];
{% endfor %}
{% for j in range(tile.column_blocks) %}
        let b_{{ j }} = scratch[b_slot + {{ k }} * (TILE_VEC4S + 1) + {{ j }} * WORKGROUP_COLUMNS];
{% endfor %}
{% call(sums, i, j) for_each_block(tile) %}{{ sums }} = add_outer_product({{ sums }}, a_{{ i }}, b_{{ j }});{% endcall %}
    }
{% endfor %}
{% endcall %}

{% if matmul == "gradient" %}
    if job.first_block == 0 {
        scratch[thread] = column_sum;
        workgroupBarrier();
        if thread < TILE_VEC4S && job.first_vec4 + thread < job.vec4_count {
            var sum = vec4f();
            for (var index = thread; index < WORKGROUP_SIZE; index += TILE_VEC4S) {
                sum += scratch[index];
            }
            store_bias_gradient(job, job.first_vec4 + thread, sum);
        }
    }
{% endif %}
{% if tile.split_count > 1 %}
{{ sum_splits(tile, "scratch", "SPLIT_COUNT", "thread % (WORKGROUP_ROWS * WORKGROUP_COLUMNS)", "WORKGROUP_ROWS * WORKGROUP_COLUMNS") }}
{% endif %}
    if split == 0 {
{% call(sums, i, j) for_each_block(tile) %}store_block(job, job.first_block + y + {{ i }} * WORKGROUP_ROWS, job.first_vec4 + x + {{ j }} * WORKGROUP_COLUMNS, {{ sums }});{% endcall %}
    }
}

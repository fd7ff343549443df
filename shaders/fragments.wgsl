// Cooperative matrices, or fragments: each subgroup multiplies f16 operands into f32 sums.
//
// coopLoadT and coopStoreT are row-major, and coopLoad is column-major. Fragments have no element
// access, so element-wise work goes through workgroup memory.
//
// The subgroup size cannot be pinned, so a workgroup is sized for the largest that the adapter
// reports. If subgroups are smaller, the excess ones repeat the work of others, with equal results.

const FRAGMENT_SIZE = {{ fragment.size }}u;
// The vec4s in a fragment's row, and in a whole fragment.
const FRAGMENT_VEC4S = FRAGMENT_SIZE / 4;
const FRAGMENT_LENGTH = FRAGMENT_SIZE * FRAGMENT_VEC4S;
alias FragmentA = coop_mat{{ fragment.size }}x{{ fragment.size }}<f16, A>;
alias FragmentB = coop_mat{{ fragment.size }}x{{ fragment.size }}<f16, B>;
alias FragmentC = coop_mat{{ fragment.size }}x{{ fragment.size }}<f32, C>;

// Returns `count`. Only software adapters have such narrow subgroups. They expand each fragment
// operation to hundreds of instructions, and would take minutes to compile unrolled loops, so there
// a uniform zero hides the bound from the compiler.
fn get_loop_bound(count: u32) -> u32 {
    return count{{ " + (network.depth >> 16)" if fragment.subgroup_size < 32 }};
}

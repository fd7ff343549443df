// The gradient of a lookup's entries is summed in fixed point, because integer addition gives the
// same bits in any order. Each step takes as many fraction bits as cannot overflow.
//
// A row's corner weights sum to 1. So no entry's gradient exceeds the sum, over all rows, of each
// row's largest delta, which `scatter_range.wgsl` bounds. That bound is scaled to at most 2³⁰.

// The number of fraction bits.
fn get_max_shift() -> i32 {
    let exponent = i32(entry_gradients.formats[member].max_workgroup_sum >> 23) - 126;
    return clamp(30 - exponent - i32(log2_ceil(entry_gradients.formats[member].workgroup_count)), -100, 100);
}

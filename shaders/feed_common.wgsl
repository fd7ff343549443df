// What the kernels that prepare rows for a step share. `rows.wgsl` describes an entry of an order.
//
// The grid's y axis is the member index. Along x, the workgroups loop over that member's work.

const WORKGROUP_SIZE = {{ workgroup_size }}u;
const ENTRY_WORDS = {{ entry_word_count }}u;

// Consecutive entries of one member.
struct EntryRange {
    source_start: u32,
    destination_start: u32,
    count: u32,
    is_shuffled: u32,
    // `Permutation` in `permutation.rs` describes these.
    keys: vec4u,
    low_bit_count: u32,
    @size(12) high_count: u32,
}

struct FeedJob {
    // The size of the grid along x.
    workgroup_count: u32,
    batch_size: u32,
    // The rows that `gather_chunk.wgsl` copies from.
    chunk_start: u32,
    chunk_row_count: u32,
    members: array<EntryRange, {{ member_count }}>,
}

@group(0) @binding(0) var<uniform> job: FeedJob;
@group(0) @binding(1) var<storage> source_order: array<u32>;
@group(0) @binding(2) var<storage, read_write> order: array<u32>;

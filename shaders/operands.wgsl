{# The two operands of C = A·B, for the kernels that treat both alike.

   block_count       its 4×4 blocks along the tile's rows (A) or columns (B)
   vector_count      the vectors of each stage that one invocation copies
   first, end        the tile's first block along that axis, and the block count of C
   is_k_contiguous   whether consecutive elements in storage lie along k #}
{% set operands = [
    {"name": "a", "block_count": tile.row_count // 4,
     "vector_count": (tile.tile_k * tile.row_count + workgroup_size - 1) // workgroup_size,
     "first": "job.first_block", "end": "job.block_count",
     "buffer": "arena", "is_k_contiguous": matmul != "gradient"},
    {"name": "b", "block_count": tile.column_count // 4,
     "vector_count": (tile.tile_k * tile.column_count + workgroup_size - 1) // workgroup_size,
     "first": "job.first_vec4", "end": "job.vec4_count",
     "buffer": "arena" if matmul == "gradient" else "weights", "is_k_contiguous": matmul == "backward"},
] %}

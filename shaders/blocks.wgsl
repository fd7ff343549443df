// Arithmetic on 4×4 blocks of C = A·B. Vector r of `sums` is four columns of row r.

fn broadcast_row(row: vec4f) -> mat4x4f {
    return mat4x4f(row, row, row, row);
}

// One step along k: `a` is four rows of A, and `b` four columns of B.
fn add_outer_product(sums: mat4x4f, a: vec4f, b: vec4f) -> mat4x4f {
    return mat4x4f(fma(a.xxxx, b, sums[0]), fma(a.yyyy, b, sums[1]), fma(a.zzzz, b, sums[2]), fma(a.wwww, b, sums[3]));
}

fn add_row_product(sum: vec4f, a: vec4f, b: mat4x4f) -> vec4f {
    return fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], sum))));
}

// Four steps along k: vector r of `a` is row r of A, and vector k of `b` is row k of B.
fn add_block_product(sums: mat4x4f, a: mat4x4f, b: mat4x4f) -> mat4x4f {
    return mat4x4f({% for r in range(4) %}add_row_product(sums[{{ r }}], a[{{ r }}], b), {% endfor %});
}

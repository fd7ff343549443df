// One ReLU layer, forward and backward, written to be read. It is ordinary WGSL with no templating,
// and the tests hold it to the reference. `docs/architecture.md` goes from here to the fast kernels.
//
//   forward    y = relu(x·Wᵀ + b)
//   backward   δ = ∂y ⊙ relu′      ∂x = δ·W      ∂W = δᵀ·x      ∂b = the column sums of δ
//
// Matrices are row-major. In each entry point, one invocation computes one element.

struct Shape {
    row_count: u32,
    input_count: u32,
    output_count: u32,
}

@group(0) @binding(0) var<uniform> shape: Shape;
@group(0) @binding(1) var<storage> x: array<f32>;                    // [rows, inputs]
@group(0) @binding(2) var<storage> w: array<f32>;                    // [outputs, inputs]
@group(0) @binding(3) var<storage> b: array<f32>;                    // [outputs]
@group(0) @binding(4) var<storage, read_write> y: array<f32>;        // [rows, outputs]
// The gradient of the loss with respect to each of those. `dy` comes from the loss, or from the next layer.
@group(0) @binding(5) var<storage> dy: array<f32>;
@group(0) @binding(6) var<storage, read_write> dx: array<f32>;
@group(0) @binding(7) var<storage, read_write> dw: array<f32>;
@group(0) @binding(8) var<storage, read_write> db: array<f32>;

// Dispatched over (outputs, rows).
@compute @workgroup_size(8, 8)
fn forward(@builtin(global_invocation_id) id: vec3u) {
    let unit = id.x;
    let row = id.y;
    if unit >= shape.output_count || row >= shape.row_count {
        return;
    }
    var sum = b[unit];
    for (var input = 0u; input < shape.input_count; input++) {
        sum += x[row * shape.input_count + input] * w[unit * shape.input_count + input];
    }
    y[row * shape.output_count + unit] = max(sum, 0.0);
}

// The gradient with respect to a unit's sum. ReLU's derivative is 1 where its output is positive, and else 0.
fn get_delta(row: u32, unit: u32) -> f32 {
    let index = row * shape.output_count + unit;
    return select(0.0, dy[index], y[index] > 0.0);
}

// Dispatched over (inputs, rows). An input feeds every unit of its row.
@compute @workgroup_size(8, 8)
fn backward(@builtin(global_invocation_id) id: vec3u) {
    let input = id.x;
    let row = id.y;
    if input >= shape.input_count || row >= shape.row_count {
        return;
    }
    var sum = 0.0;
    for (var unit = 0u; unit < shape.output_count; unit++) {
        sum += get_delta(row, unit) * w[unit * shape.input_count + input];
    }
    dx[row * shape.input_count + input] = sum;
}

// Dispatched over (inputs, outputs). A weight is used by every row.
@compute @workgroup_size(8, 8)
fn weight_gradient(@builtin(global_invocation_id) id: vec3u) {
    let input = id.x;
    let unit = id.y;
    if input >= shape.input_count || unit >= shape.output_count {
        return;
    }
    var weight_sum = 0.0;
    var bias_sum = 0.0;
    for (var row = 0u; row < shape.row_count; row++) {
        weight_sum += get_delta(row, unit) * x[row * shape.input_count + input];
        bias_sum += get_delta(row, unit);
    }
    dw[unit * shape.input_count + input] = weight_sum;
    if input == 0 {
        db[unit] = bias_sum;
    }
}

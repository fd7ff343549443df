// Activations: each takes four sums z, and returns σ(z) and σ′(z). A NaN stays a NaN.
// Names start with `mlp_` because exported shaders include this text.

struct MlpActivated {
    value: vec4f,
    derivative: vec4f,
}

fn mlp_identity(z: vec4f) -> MlpActivated {
    return MlpActivated(z, vec4f(1.0));
}

fn mlp_relu(z: vec4f) -> MlpActivated {
    let is_inactive = z <= vec4f();
    return MlpActivated(select(z, vec4f(), is_inactive), select(vec4f(1.0), vec4f(), is_inactive));
}

fn mlp_leaky_relu(z: vec4f) -> MlpActivated {
    let derivative = select(vec4f(0.01), vec4f(1.0), z > vec4f());
    return MlpActivated(z * derivative, derivative);
}

// Written in e^-|z|, which cannot overflow.
fn mlp_sigmoid(z: vec4f) -> MlpActivated {
    let e = exp(-abs(z));
    let reciprocal = 1.0 / (1.0 + e);
    return MlpActivated(select(e * reciprocal, reciprocal, z > vec4f()), e * reciprocal * reciprocal);
}

// The built-in tanh fails at large z on Metal, and has only absolute accuracy near 0.
fn mlp_tanh(z: vec4f) -> MlpActivated {
    let e = exp(-2.0 * abs(z));
    let reciprocal = 1.0 / (1.0 + e);
    let s = z * z;
    let series = z * (1.0 + s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * (-17.0 / 315.0 + s * 62.0 / 2835.0))));
    return MlpActivated(select(sign(z) * (1.0 - e) * reciprocal, series, abs(z) < vec4f(0.3)), 4.0 * e * reciprocal * reciprocal);
}

// The normal tail is Abramowitz and Stegun's formula 26.2.17.
fn mlp_gelu(z: vec4f) -> MlpActivated {
    let t = 1.0 / (1.0 + 0.2316419 * abs(z));
    let density = 0.39894228 * exp(-0.5 * z * z);
    let tail = density * t * (0.31938153 + t * (-0.35656378 + t * (1.78147794 + t * (-1.82125598 + t * 1.33027443))));
    let cdf = select(tail, 1.0 - tail, z > vec4f());
    return MlpActivated(z * cdf, cdf + z * density);
}

fn mlp_silu(z: vec4f) -> MlpActivated {
    let gate = mlp_sigmoid(z);
    return MlpActivated(z * gate.value, gate.value + z * gate.derivative);
}

// ln(1 + e) is a series, because the built-in log has only absolute accuracy near 1.
fn mlp_softplus(z: vec4f) -> MlpActivated {
    let e = exp(-abs(z));
    let r = e / (2.0 + e);
    let s = r * r;
    let tail = 2.0 * r * (1.0 + s * (1.0 / 3.0 + s * (0.2 + s * (1.0 / 7.0 + s * (1.0 / 9.0 + s * (1.0 / 11.0 + s / 13.0))))));
    return MlpActivated(max(z, vec4f()) + tail, mlp_sigmoid(z).value);
}

// The built-ins guarantee only 2^-11, and only inside ±π. Here z = nπ + r, with π in three parts so
// that r stays accurate, and the rest is Taylor's series.
fn mlp_sine(z: vec4f) -> MlpActivated {
    let n = round(z * 0.318309886);
    // The clamps change nothing that is in range; they keep compilers from merging the parts.
    let coarse = clamp(z - n * 3.140625, vec4f(-1e6), vec4f(1e6));
    let r = clamp(coarse - n * 9.67502594e-4, vec4f(-2.0), vec4f(2.0)) - n * 1.50995799e-7;
    let s = r * r;
    let sine = r * (1.0 + s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s * (1.0 / 362880.0 - s / 39916800.0)))));
    let cosine = 1.0 + s * (-0.5 + s * (1.0 / 24.0 + s * (-1.0 / 720.0 + s * (1.0 / 40320.0 + s * (-1.0 / 3628800.0 + s / 479001600.0)))));
    let parity = 1.0 - 4.0 * fract(0.5 * n);
    return MlpActivated(parity * sine, parity * cosine);
}

// The frequency encoding's sin(2^octave·πx), and its cosine as the derivative. Whole turns are
// subtracted exactly, so high octaves lose no accuracy.
fn mlp_encode_frequency(x: vec4f, octave: vec4u) -> MlpActivated {
    let turns = x * vec4f(vec4u(1) << octave) * 0.5;
    return mlp_sine(6.28318531 * (turns - round(turns)));
}

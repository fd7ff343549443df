
// The application's shaders for `distance_field.rs`. The text before them gives `field` and
// `field_gradient`, which read the network's live weights from binding 0.

const SIDE = 288u;

// The frame's number, and the panel that it is drawn in.
@group(0) @binding(1) var<storage> frame: vec2u;
@group(0) @binding(2) var<storage, read_write> points: array<array<f32, 3>>;
@group(0) @binding(3) var<storage, read_write> distances: array<f32>;
@group(0) @binding(4) var<storage, read_write> pixels: array<u32>;

// What the network learns: a ball, carved by a gyroid.
fn shape(p: vec3f) -> f32 {
    let gyroid = abs(dot(sin(8.0 * p), cos(8.0 * p.yzx))) / 12.0 - 0.035;
    return max(length(p) - 0.85, gyroid);
}

// Fills the cube evenly, and differently in each frame: multiples of three irrational numbers.
@compute @workgroup_size(64)
fn sample(@builtin(global_invocation_id) id: vec3u) {
    let n = frame.x * arrayLength(&distances) + id.x;
    let p = vec3f(n * vec3u(0xd1b54a33, 0xabc98389, 0x8cb92ba7)) / 2147483648.0 - 1.0;
    points[id.x] = array(p.x, p.y, p.z);
    distances[id.x] = shape(p);
}

@compute @workgroup_size(64)
fn draw(@builtin(global_invocation_id) id: vec3u) {
    let pixel = vec2u(id.x % SIDE, id.x / SIDE);
    let screen = (vec2f(pixel) + 0.5) / f32(SIDE) * 2.0 - 1.0;
    let forward = normalize(vec3f(-0.5, -0.4, -1.0));
    let right = normalize(cross(forward, vec3f(0.0, 1.0, 0.0)));
    let ray = normalize(3.0 * forward + screen.x * right + screen.y * cross(forward, right));

    // The ray starts where it enters the unit ball, and steps by the distance that the network gives.
    let eye = -3.0 * forward;
    let middle = -dot(eye, ray);
    let reach = sqrt(max(middle * middle - 8.0, 0.0));
    var color = vec3f(0.97);
    var t = middle - reach;
    for (var steps = 0; steps < 96 && t < middle + reach; steps++) {
        let p = eye + t * ray;
        let gap = field(array(p.x, p.y, p.z))[0];
        if gap < 0.002 {
            let gradient = field_gradient(array(p.x, p.y, p.z), array(1.0));
            let normal = normalize(vec3f(gradient[0], gradient[1], gradient[2]));
            let light = 0.35 + 0.65 * max(dot(normal, normalize(vec3f(0.1, 0.8, 0.7))), 0.0);
            color = (0.65 + 0.35 * normal) * light * min(1.4 * length(p), 1.1);
            break;
        }
        t += gap;
    }
    pixels[pixel.y * 3 * SIDE + frame.y * SIDE + pixel.x] = pack4x8unorm(vec4f(color, 1.0));
}

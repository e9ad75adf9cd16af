// All-pairs gravity over an [n, 3] array of positions.
//! size small n=301
//! size cpu n=1536
//! size gpu n=1<<17
//! words 0 n
//! buffer 1 f32 3*n random
//! buffer 2 f32 n random
//! buffer 3 f32 3*n random
//! groups up(n,256) 1 1
@group(0) @binding(0) var<storage> shape: array<i32>;
@group(0) @binding(1) var<storage> pos: array<f32>;
@group(0) @binding(2) var<storage> mass: array<f32>;
@group(0) @binding(3) var<storage, read_write> force: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let i = i32(id.x);
    if i >= shape[0] { return; }
    for (var j = 0; j < shape[0]; j++) {
        let dx = pos[3 * j] - pos[3 * i];
        let dy = pos[3 * j + 1] - pos[3 * i + 1];
        let dz = pos[3 * j + 2] - pos[3 * i + 2];
        let r = inverseSqrt(dx * dx + dy * dy + dz * dz + 0.01);
        force[3 * i] += mass[i] * mass[j] * r * r * r * dx;
        force[3 * i + 1] += mass[i] * mass[j] * r * r * r * dy;
        force[3 * i + 2] += mass[i] * mass[j] * r * r * r * dz;
    }
}

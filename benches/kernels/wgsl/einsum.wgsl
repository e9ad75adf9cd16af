// Three fused einsums over one field: du[r, e, i] = sum_j diff[r, i, j] * u[e, j].
//! size small e=41 p=10
//! size cpu e=1024 p=35
//! size gpu e=1<<17 p=35
//! words 0 e p
//! buffer 1 f32 3*p*p random
//! buffer 2 f32 e*p random
//! buffer 3 f32 e*p random
//! buffer 4 f32 e*p random
//! buffer 5 f32 e*p random
//! groups up(p,16) up(e,16) 1
@group(0) @binding(0) var<storage> shape: array<i32>;
@group(0) @binding(1) var<storage> diff: array<f32>;
@group(0) @binding(2) var<storage> u: array<f32>;
@group(0) @binding(3) var<storage, read_write> dx: array<f32>;
@group(0) @binding(4) var<storage, read_write> dy: array<f32>;
@group(0) @binding(5) var<storage, read_write> dz: array<f32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let i = i32(id.x);
    let e = i32(id.y);
    if e >= shape[0] || i >= shape[1] { return; }
    for (var j = 0; j < shape[1]; j++) {
        dx[e * shape[1] + i] += diff[i * shape[1] + j] * u[e * shape[1] + j];
        dy[e * shape[1] + i] += diff[(shape[1] + i) * shape[1] + j] * u[e * shape[1] + j];
        dz[e * shape[1] + i] += diff[(2 * shape[1] + i) * shape[1] + j] * u[e * shape[1] + j];
    }
}

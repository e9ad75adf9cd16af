// c[i, j] += a[i, k] * b[k, j].
//! size small m=37 n=53 k=29
//! size cpu m=192 n=192 k=192
//! size gpu m=2048 n=2048 k=2048
//! words 0 m n k
//! buffer 1 f32 m*k random
//! buffer 2 f32 k*n random
//! buffer 3 f32 m*n random
//! groups up(n,16) up(m,16) 1
@group(0) @binding(0) var<storage> shape: array<i32>;
@group(0) @binding(1) var<storage> a: array<f32>;
@group(0) @binding(2) var<storage> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> c: array<f32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let j = i32(id.x);
    let i = i32(id.y);
    if i >= shape[0] || j >= shape[1] { return; }
    for (var k = 0; k < shape[2]; k++) {
        c[i * shape[1] + j] += a[i * shape[2] + k] * b[k * shape[1] + j];
    }
}

// y += A x for a sparse matrix stored [k, n], k entries to a row. The index into x is itself loaded.
//! size small n=301 k=5
//! size cpu n=1<<16 k=16
//! size gpu n=1<<21 k=27
//! words 0 n k
//! buffer 1 i32 k*n below n
//! buffer 2 f32 k*n random
//! buffer 3 f32 n random
//! buffer 4 f32 n random
//! groups up(n,256) 1 1
@group(0) @binding(0) var<storage> shape: array<i32>;
@group(0) @binding(1) var<storage> column: array<i32>;
@group(0) @binding(2) var<storage> entry: array<f32>;
@group(0) @binding(3) var<storage> x: array<f32>;
@group(0) @binding(4) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let i = i32(id.x);
    if i >= shape[0] { return; }
    for (var k = 0; k < shape[1]; k++) {
        y[i] += entry[k * shape[0] + i] * x[column[k * shape[0] + i]];
    }
}

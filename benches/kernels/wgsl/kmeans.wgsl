// Labels each point with its nearest centroid. Features are stored [d, n].
//! size small n=301 k=7 d=5
//! size cpu n=8192 k=32 d=14
//! size gpu n=1<<21 k=128 d=14
//! words 0 n k d
//! buffer 1 f32 d*n below 64
//! buffer 2 f32 k*d below 64
//! buffer 3 f32 n zero
//! buffer 4 i32 n zero
//! groups up(n,256) 1 1
@group(0) @binding(0) var<storage> shape: array<i32>;
@group(0) @binding(1) var<storage> points: array<f32>;
@group(0) @binding(2) var<storage> centroids: array<f32>;
@group(0) @binding(3) var<storage, read_write> best: array<f32>;
@group(0) @binding(4) var<storage, read_write> label: array<i32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let i = i32(id.x);
    if i >= shape[0] { return; }
    best[i] = 1e30;
    for (var c = 0; c < shape[1]; c++) {
        var sum = 0.0;
        for (var f = 0; f < shape[2]; f++) {
            sum += (points[f * shape[0] + i] - centroids[c * shape[2] + f])
                 * (points[f * shape[0] + i] - centroids[c * shape[2] + f]);
        }
        if sum < best[i] {
            best[i] = sum;
            label[i] = c;
        }
    }
}

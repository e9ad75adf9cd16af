// A 5x5 filter with clamped edges, summed in the output element.
//! size small h=37 w=53
//! size cpu h=384 w=512
//! size gpu h=2160 w=3840
//! words 0 h w
//! buffer 1 f32 h*w random
//! buffer 2 f32 25 random
//! buffer 3 f32 h*w random
//! groups up(w,16) up(h,16) 1
@group(0) @binding(0) var<storage> shape: array<i32>;
@group(0) @binding(1) var<storage> src: array<f32>;
@group(0) @binding(2) var<storage> weight: array<f32>;
@group(0) @binding(3) var<storage, read_write> dst: array<f32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let x = i32(id.x);
    let y = i32(id.y);
    if x >= shape[1] || y >= shape[0] { return; }
    dst[y * shape[1] + x] = 0.0;
    for (var dy = -2; dy <= 2; dy++) {
        for (var dx = -2; dx <= 2; dx++) {
            let sy = clamp(y + dy, 0, shape[0] - 1);
            let sx = clamp(x + dx, 0, shape[1] - 1);
            dst[y * shape[1] + x] += weight[(dy + 2) * 5 + dx + 2] * src[sy * shape[1] + sx];
        }
    }
}

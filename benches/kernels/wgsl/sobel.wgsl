// Gradient magnitude of the interior of an image.
//! size small h=37 w=53
//! size cpu h=768 w=1024
//! size gpu h=2160 w=3840
//! words 0 h w
//! buffer 1 f32 h*w random
//! buffer 2 f32 h*w zero
//! groups up(w,16) up(h,16) 1
@group(0) @binding(0) var<storage> shape: array<i32>;
@group(0) @binding(1) var<storage> src: array<f32>;
@group(0) @binding(2) var<storage, read_write> dst: array<f32>;

fn at(y: i32, x: i32) -> f32 { return src[y * shape[1] + x]; }

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let x = i32(id.x);
    let y = i32(id.y);
    if x < 1 || y < 1 || x >= shape[1] - 1 || y >= shape[0] - 1 { return; }
    let gx = at(y - 1, x + 1) + 2.0 * at(y, x + 1) + at(y + 1, x + 1)
           - at(y - 1, x - 1) - 2.0 * at(y, x - 1) - at(y + 1, x - 1);
    let gy = at(y + 1, x - 1) + 2.0 * at(y + 1, x) + at(y + 1, x + 1)
           - at(y - 1, x - 1) - 2.0 * at(y - 1, x) - at(y - 1, x + 1);
    dst[y * shape[1] + x] = sqrt(gx * gx + gy * gy);
}

// A 3x3 convolution layer with ReLU, as a careful programmer writes it: uniforms
// and a local accumulator. Only reuse between invocations is left to gain.
//! size small h=19 w=21 ci=3 co=2
//! size cpu h=64 w=64 ci=16 co=8
//! size gpu h=256 w=256 ci=64 co=64
//! block 3 h w ci
//! buffer 0 f32 ci*(h+2)*(w+2) random
//! buffer 1 f32 co*ci*9 random
//! buffer 2 f32 co*h*w zero
//! groups up(w,16) up(h,16) co
struct Size { height: i32, width: i32, channels: i32 }
@group(0) @binding(0) var<storage> src: array<f32>;
@group(0) @binding(1) var<storage> weight: array<f32>;
@group(0) @binding(2) var<storage, read_write> dst: array<f32>;
@group(0) @binding(3) var<uniform> size: Size;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let at = vec3i(id);
    if at.x >= size.width || at.y >= size.height { return; }
    var sum = 0.0;
    for (var c = 0; c < size.channels; c++) {
        for (var ky = 0; ky < 3; ky++) {
            for (var kx = 0; kx < 3; kx++) {
                sum += weight[((at.z * size.channels + c) * 3 + ky) * 3 + kx]
                     * src[(c * (size.height + 2) + at.y + ky) * (size.width + 2) + at.x + kx];
            }
        }
    }
    dst[(at.z * size.height + at.y) * size.width + at.x] = max(sum, 0.0);
}

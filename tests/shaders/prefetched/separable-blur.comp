#version 310 es
layout(local_size_x = 8, local_size_y = 8) in;
// A vertical blur of any radius, with mirrored edges.
//! prefetch src
//! uniform width 13
//! uniform height 21
//! uniform radius 9
//! buffer 0 f32 13*21 random
//! buffer 1 f32 13*21 zero
//! groups 3 3 1
uniform int width, height, radius;
layout(std430, binding = 0) restrict buffer Src { float src[]; };
layout(std430, binding = 1) buffer Dst { float dst[]; };

int mirror(int i, int n) {
    if (i < 0) return -i;
    if (i >= n) return 2 * n - 2 - i;
    return i;
}

void main() {
    ivec2 p = ivec2(gl_GlobalInvocationID.xy);
    if (p.x >= width) return;
    if (p.y >= height) return;
    float sum = 0.0;
    for (int d = -radius; d <= radius; d++) sum += src[p.x + width * mirror(p.y + d, height)];
    dst[p.x + width * p.y] = sum;
}

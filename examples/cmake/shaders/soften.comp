#version 310 es
layout(local_size_x = 16, local_size_y = 8) in;
layout(binding = 0) uniform highp sampler2D src;
layout(rgba8, binding = 0) writeonly uniform highp image2D dst;

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy), size = textureSize(src, 0);
    if (at.x >= size.x || at.y >= size.y) return;
    vec4 sum = vec4(0.0);
    for (int dy = -2; dy <= 2; dy++) {
        for (int dx = -2; dx <= 2; dx++) {
            float weight = float((3 - abs(dx)) * (3 - abs(dy))) / 81.0;
            sum += weight * texelFetch(src, clamp(at + ivec2(dx, dy), ivec2(0), size - 1), 0);
        }
    }
    imageStore(dst, at, sum);
}

#version 310 es
// A test card: colour bars, over checks that get finer to the right.
//
//     glsl-dump run card.comp --arg dst=zeros:120x240 --out dst=card.png
layout(local_size_x = 8, local_size_y = 8) in;
layout(rgba8, binding = 0) writeonly uniform highp image2D dst;

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy), size = imageSize(dst);
    int bar = 7 - 8 * at.x / size.x, period = 1 + bar;
    vec3 bars = vec3(ivec3(bar >> 1, bar >> 2, bar) & 1);
    vec3 checks = vec3((at.x / period + at.y / period) & 1);
    imageStore(dst, at, vec4(2 * at.y < size.y ? bars : checks, 1.0));
}

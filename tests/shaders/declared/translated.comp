#version 310 es
// The manner of shaders that were translated from HLSL: global registers, and structs without names.
#define BINDING(x) layout(binding = x, std140)
precision highp int;
BINDING(0) uniform Globals { vec4 matrix[4]; uint count; };
struct Element { uint[1] value; };
layout(std430, binding = 1) buffer Elements { Element elements[]; };
shared struct { uint value[1]; } first[64];
shared struct { uint value[2]; } second[64];
writeonly layout(binding = 0, rgba32f) highp uniform image2D result;
uvec2 r0;
bool b0;
layout(local_size_x = 64, local_size_y = 1, local_size_z = 1) in;

void main() {
    r0.x = elements[gl_GlobalInvocationID.x].value[(0 >> 2) + 0];
    first[gl_LocalInvocationIndex].value[(0 >> 2)] = r0.x;
    second[gl_LocalInvocationIndex].value[1] = count;
    barrier();
    for (r0.y = uint(0u); true; r0.y++) {
        b0 = r0.y >= second[0].value[1];
        if (b0) { break; }
        r0.x += first[r0.y].value[0];
    }
    imageStore(result, ivec2(gl_GlobalInvocationID.xy), matrix[int(r0.x) & int(0xFFFFFFF3u)].xxyy);
    return;
}

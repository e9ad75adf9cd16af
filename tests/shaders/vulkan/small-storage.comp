#version 450
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
// Stores small types, and computes with none: not in a variable, a choice or a constant either.
layout(local_size_x = 4) in;
layout(set = 1, binding = 2) buffer Halves { float16_t h[]; };
layout(set = 1, binding = 3) buffer Bytes { uint8_t count; i8vec4 b[]; };
layout(push_constant) uniform Push { float16_t scale; uint16_t n; } push;

void main() {
    uint i = gl_GlobalInvocationID.x;
    h[i] = float16_t(0.0);
    for (uint k = 0u; k < uint(push.n); k++) h[i] = float16_t(float(h[i]) + float(ivec4(b[k]).x) * float(push.scale));
    if (i < uint(count)) h[i + 4u] = h[i + 8u]; else h[i + 4u] = h[i + 12u];
}

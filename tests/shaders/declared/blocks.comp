#version 460
// Defaults for layouts, arrays of blocks, counters, and uniforms with initializers.
layout(local_size_x = 4) in;
layout(std140, row_major) uniform;
layout(std430) buffer;
struct Light { vec3 direction; float powers[2]; };
layout(binding = 1) uniform Camera { mat4 view; layout(column_major, offset = 128) mat2x3 lens; } cameras[2];
layout(set = 0, binding = 2) buffer Data { readonly uint count; layout(align = 32) dvec2 values[]; };
layout(location = 4) uniform Light light = Light(vec3(1), float[](2, 3));
layout(binding = 0, offset = 8) uniform atomic_uint;
layout(binding = 0) uniform atomic_uint counters[2], last;

uint take(atomic_uint counter) { return atomicCounterDecrement(counter); }

void main() {
    uint at = take(counters[1]) + atomicCounterSubtract(last, count);
    values[at] = (cameras[1].view * vec4(cameras[0].lens[1], light.powers[at])).xy;
}

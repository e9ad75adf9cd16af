#version 310 es
// Bindings, names, locations and layouts stay, also those that nothing uses.
//! block 2 1.0 2.0 3.0 4.0 16:0.5 40:0
layout(local_size_x = 4) in;
struct Light { vec3 colour; mediump float power[2]; };
layout(std140, binding = 2) uniform Scene { layout(row_major) mat2x3 view; Light light; } scene;
layout(std430, binding = 0) writeonly buffer Result { uint count; vec4 values[]; };
layout(std430, binding = 5) coherent buffer Idle { int idle; } unused[2];
layout(location = 3) uniform float scale;
const float weights[3] = float[](0.25, 0.5, 0.25);
shared float never_used[64];

void main() {
    int i = int(gl_GlobalInvocationID.x);
    float window[3];
    for (int j = 0; j < 3; j++) window[j] = weights[j] * scale;
    values[i] = vec4(scene.view[1] + scene.light.colour, window[i % 3]);
    if (i == 0) count = uint(values.length());
}

#version 310 es
#ifndef RADIUS
#include "radius.glsl"
#endif
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer Padded { float padded[]; };
layout(std430, binding = 1) buffer Blurred { float blurred[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    blurred[i] = 0.0;
    for (int tap = 0; tap <= 2 * RADIUS; tap++) {
        blurred[i] += padded[i + tap] / float(2 * RADIUS + 1);
    }
}

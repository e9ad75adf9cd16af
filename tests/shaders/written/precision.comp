#version 310 es
// A variable pins what a literal or a `mediump` operand would lower.
//! buffer 0 f32 8 index
//! buffer 1 f32 16 zero
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer A { mediump float a[]; };
layout(std430, binding = 1) buffer O { float o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    mediump int next = i + 1;
    mediump float low = a[i] * 0.5;
    highp float wide = a[next];
    const highp float big = 4096.5;
    o[i] = low * low;
    o[i + 4] = wide * wide;
    o[i + 8] = a[i] + big;
}

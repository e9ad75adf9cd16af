#version 310 es
// Slides a filter along a signal, as the formula reads.
layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer Signal { float x[]; };
layout(std430, binding = 1) readonly buffer Filter { float h[]; };
layout(std430, binding = 2) buffer Result { float y[]; };
uniform int n;
uniform int taps;
//! size small n=200 taps=9
//! size cpu n=1<<15 taps=32
//! size gpu n=1<<22 taps=32
//! uniform n n
//! uniform taps taps
//! buffer 0 f32 n+taps random
//! buffer 1 f32 taps random
//! buffer 2 f32 n zero
//! groups up(n,64) 1 1

void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (i >= n) return;
    y[i] = 0.0;
    for (int t = 0; t < taps; t++) y[i] += h[t] * x[i + t];
}

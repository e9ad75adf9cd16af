#version 310 es
// A value is written in place, unless a load would pass a write.
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer A { int a[]; };
layout(std430, binding = 1) buffer O { int o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    int old = a[i] * 2 + a[i + 8];
    a[i] = 1;
    o[i] = old + atomicAdd(a[i + 4], 1) + (i > 1 && a[i + 12] > 2 ? a[i + 16] : 0);
}

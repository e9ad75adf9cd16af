#version 310 es
// The atomic changes the element.
//! loads 0 == 2
layout(local_size_x = 4) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    o[2 * i] = a[i];
    atomicMax(a[i], 4);
    o[2 * i + 1] = a[i];
}

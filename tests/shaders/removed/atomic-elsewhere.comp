#version 310 es
// An atomic on another buffer changes nothing in this one.
//! loads 0 == 1
layout(local_size_x = 4) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer TOTAL { int total[]; };
layout(std430, binding = 2) restrict buffer O { int o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    atomicAdd(total[0], a[i]);
    o[i] = a[i];
}

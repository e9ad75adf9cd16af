#version 310 es
// Between the barriers, another invocation writes the element.
//! loads 0 == 2
layout(local_size_x = 4) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    int before = a[i];
    memoryBarrierBuffer();
    barrier();
    a[3 - i] = i;
    memoryBarrierBuffer();
    barrier();
    o[i] = a[i] - before;
}

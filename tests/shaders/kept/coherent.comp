#version 310 es
// Another invocation's write may arrive between the two loads.
//! loads 0 == 2
layout(local_size_x = 4) in;
layout(std430, binding = 0) coherent restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    o[2 * i] = a[i];
    o[2 * i + 1] = a[i] + 1;
}

#version 310 es
// Nobody writes `a`, so a barrier doesn't change it.
//! loads 0 == 1
layout(local_size_x = 4) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };
shared int tile[4];

void main() {
    int i = int(gl_GlobalInvocationID.x);
    tile[i] = a[i];
    barrier();
    o[i] = tile[3 - i] - a[i];
}

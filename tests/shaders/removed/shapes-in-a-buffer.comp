#version 310 es
// A code generator reads the width again for each access.
//! no-alias
//! words 0 2 4
//! loads 0 == 1
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer ARGS { int args[]; };
layout(std430, binding = 1) buffer A { float a[]; };
layout(std430, binding = 2) buffer O { float o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    int top = (0 * args[1] + i) << 2;
    o[top >> 2] = a[top >> 2];
    int bottom = (1 * args[1] + i) << 2;
    o[bottom >> 2] = a[(0 * args[1] + i)] + a[bottom >> 2];
}

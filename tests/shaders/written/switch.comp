#version 310 es
// A `switch` becomes branches, with its fall-through.
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer A { int a[]; };
layout(std430, binding = 1) buffer O { int o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    int x = 1;
    switch (a[i] & 3) {
    case 0: x = 5;
    case 1: x *= 3; break;
    case 2: x = a[4]; break;
    default: x = -1;
    }
    o[i] = x;
}

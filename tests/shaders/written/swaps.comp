#version 310 es
// Variables that trade values need one more.
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer A { int a[]; };
layout(std430, binding = 1) buffer O { int o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    int x = a[i], y = 1, z = 2;
    for (int round = 0; round < a[4] + 1; round++) {
        int first = x;
        x = y;
        y = z;
        z = first + x;
    }
    o[i] = x * 100 + y * 10 + z;
}

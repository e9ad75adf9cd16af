#version 310 es
// `start` is needed in each iteration of a loop that never ends in the one around it.
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer A { int a[]; };
layout(std430, binding = 1) buffer O { int o[]; };

void add_square(int i, int start) {
    start *= 2;
    o[i] += start * start;
}

void main() {
    int i = int(gl_GlobalInvocationID.x);
    int start = a[i] + 1;
    while (a[4] >= 0) {
        for (int inner = 0; ; inner++) {
            add_square(i, start);
            if (inner == 2) return;
        }
    }
}

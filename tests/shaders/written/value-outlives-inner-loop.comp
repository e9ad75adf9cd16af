#version 310 es
// `start` is needed in each round of a loop that never ends in the one around it.
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer A { int a[]; };
layout(std430, binding = 1) buffer O { int o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    int start = a[i] + 1;
    int x = start;
    for (int outer = 0; outer < a[4] + 1; outer++) {
        for (int inner = 0; ; inner++) {
            x = start * 2;
            o[i] += x * x;
            if (inner == 2) {
                o[i + 4] = x;
                return;
            }
        }
    }
    o[i + 4] = x;
}

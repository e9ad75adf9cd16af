#version 310 es
layout(local_size_x = 1) in;
// Unrolled, this has a constant division that overflows, in an arm that never runs.
//! buffer 0 i32 1 index
//! buffer 1 i32 2 zero
//! expect 1 -2147483648 0
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

void main() {
    int least = -2147483647 - 1;
    for (int i = -1; i < 2; i += 2) {
        if (a[0] + 1 == i) {
            o[0] = least / i;
        }
    }
}

#version 310 es
// An even index is never an odd one, even when it wraps.
//! loads 0 == 1
layout(local_size_x = 1) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
uniform int j, k;

void main() {
    a[2 * k + 1] = a[2 * j] + 1;
    a[100] = a[2 * j];
}

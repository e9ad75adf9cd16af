#version 310 es
// `3 * k + 1` reaches every number once it wraps.
//! loads 0 == 2
layout(local_size_x = 1) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
uniform int j, k;

void main() {
    a[3 * k + 1] = a[3 * j] + 1;
    a[100] = a[3 * j];
}

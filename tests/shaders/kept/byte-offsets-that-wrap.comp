#version 310 es
// Shifting left drops the bit in which the two offsets differ.
//! uniform k 1
//! loads 0 == 2
layout(local_size_x = 1) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
uniform int k;

void main() {
    a[((k + 0x40000000) << 2) >> 2] = a[k] + 1;
    a[100] = a[k];
}

#version 310 es
// The built-in functions with `out` parameters.
//! buffer 0 i32 16 index
//! buffer 1 i32 9 zero
//! expect 1 2 1 3 1 1 -1 1 -1 -6
layout(local_size_x = 1) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

void main() {
    float whole;
    o[1] = int(modf(float(a[5]) / 2.0, whole) * 2.0);
    o[0] = int(whole);
    frexp(float(a[5]), o[2]);
    uint carry, borrow;
    o[3] = int(uaddCarry(0xffffffffu, uint(a[2]), carry));
    o[4] = int(carry);
    o[5] = int(usubBorrow(uint(a[1]), 2u, borrow));
    o[6] = int(borrow);
    imulExtended(-a[2], a[3], o[7], o[8]);
}

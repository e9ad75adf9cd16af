#version 430
// Swizzles, constructors and products.
//! buffer 0 i32 16 index
//! buffer 1 i32 11 zero
//! expect 1 3 1 7 10 0 1 4 2 9 1 5
layout(local_size_x = 1) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

void main() {
    ivec4 v = ivec4(a[1], ivec2(a[2], a[3]), 4.5);
    v.zx = v.xz;
    o[0] = v.x;
    o[1] = v.wzy.yx.x;
    mat2 m = mat2(a[1], a[2], a[3], a[4]);
    o[2] = int((m * m)[0][0]);
    o[3] = int((vec2(2) * m + m * vec2(1, 0)).x) + 3;
    mat3 larger = mat3(m);
    o[4] = int(larger[2][0]);
    o[5] = int(larger[2][2]);
    o[6] = ivec4(m).w;
    o[7] = int(mat2(a[2])[1][1] + mat2(a[2])[1][0]);
    v.wy[a[1]] = 9;
    o[8] = v.y;
    o[9] = int(m == transpose(transpose(m)) && m != m + 1);
    m *= mat2(0, 1, 1, 0);
    m[0]++;
    o[10] = int(m[0].y) * a[1].xx.y;
}

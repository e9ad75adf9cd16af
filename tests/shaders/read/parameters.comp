#version 310 es
// Arguments are copied in from left to right, and copied out after the call.
//! buffer 0 i32 16 index
//! buffer 1 i32 10 zero
//! expect 1 2 1 7 4 1 12 3 9 6 1
layout(local_size_x = 1) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

int counter = 0;
int table[2] = int[](3, 4);

void swap(inout int x, inout int y) { int t = x; x = y; y = t; }
void set(out int x, int value) { x = value; }
int spoil(int x) { x = 99; return x; }
int next() { return ++counter; }
int digits(int high, int low) { return high * 10 + low; }
int first_after_clearing(int copy[2]) { table[0] = 0; return copy[0]; }
void reverse(int from[2], out int to[2]) { to[0] = from[1]; to[1] = from[0]; }
void bump(inout ivec2 v) { v += ivec2(1, 5); }

void main() {
    int x = a[1], y = a[2];
    swap(x, y);
    o[0] = x;
    o[1] = y;
    int i = 2;
    set(o[i++], 7);
    o[3] = i + 1;
    spoil(y);
    o[4] = y;
    o[5] = digits(next(), next());
    o[6] = first_after_clearing(table);
    int pair[2] = int[](a[9], a[8]);
    reverse(pair, pair);
    o[7] = pair[1];
    ivec3 v = ivec3(a[1], 0, a[0]);
    bump(v.zx);
    o[8] = v.x;
    o[9] = v.z;
}

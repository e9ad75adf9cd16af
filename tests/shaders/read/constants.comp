#version 430
// Constant expressions call built-in functions, and size arrays.
//! buffer 0 i32 16 index
//! buffer 1 i32 6 zero
//! expect 1 4 3 7 12 1 2
layout(local_size_x = 1) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

struct Shape { ivec2 size; float weights[2]; };
const Shape shape = { { 3, 4 }, { 0.5, 2, } };
const int side = int(sqrt(16.0));
const int primes[] = { 2, 3, 5, 7 };

void main() {
    int square[side], row[shape.size.x], last[primes[primes.length() - 1]];
    o[0] = square.length();
    o[1] = row.length();
    o[2] = last.length();
    const int computed = a[3] * side;
    o[3] = computed;
    o[4] = int(gl_WorkGroupSize == uvec3(1) && shape == shape);
    switch (a[6]) {
        case max(side, 6): o[5] = int(shape.weights[1]);
    }
}

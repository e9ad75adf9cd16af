#version 430
// The closest overload wins, and the shader's own stand beside the built-in ones.
//! buffer 0 i32 16 index
//! buffer 1 i32 9 zero
//! expect 1 1 2 3 2 4 5 100 2 6
layout(local_size_x = 1) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

int kind(int x);
int kind(float x) { return 2; }
int kind(double x) { return 3; }
int kind(ivec2 x) { return 4; }
int kind(int x[2]) { return 5; }
int wide(float x) { return 2; }
int wide(double x) { return 3; }
int min(int x, int y, int z) { return 100; }
void count(out int n) { n = 3; }

void main() {
    o[0] = kind(a[0]);
    o[1] = kind(1.0);
    o[2] = kind(1.0lf);
    o[3] = wide(a[0]);
    o[4] = kind(ivec2(0));
    o[5] = kind(int[](1, 2));
    o[6] = min(1, 2, 3);
    o[7] = min(a[2], a[3]);
    float converted;
    count(converted);
    o[8] = int(converted * 2);
}

int kind(int x) { return 1; }

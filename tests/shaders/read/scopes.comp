#version 310 es
// An initializer still sees the name that its variable hides.
//! buffer 0 i32 16 index
//! buffer 1 i32 5 zero
//! expect 1 1 3 2 1 5
layout(local_size_x = 1) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

struct Box { int Box; };

void main() {
    int x = a[1];
    {
        int x = x + 2, y = x;
        o[1] = y;
    }
    o[0] = x;
    for (int x = 2; x < 3; x++) o[2] = x;
    float step = step(0.5, float(x));
    o[3] = int(step);
    Box Box = Box(5);
    o[4] = Box.Box;
}

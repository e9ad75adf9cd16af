#version 310 es
// Each iteration's address is the last iteration's value.
//! buffer 0 i32 8 each i-1
//! loop 0 == 1
layout(local_size_x = 4) in;
layout(std430, binding = 0) restrict buffer NEXT { int next[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    int steps = 0;
    for (int at = i; at >= 0; at = next[at]) steps++;
    o[i] = steps;
}

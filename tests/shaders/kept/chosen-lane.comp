#version 310 es
// The lane that is stored may be the one that is loaded.
//! uniform lane 1
//! loads 0 == 2
layout(local_size_x = 4) in;
layout(std430, binding = 0) restrict buffer V { vec2 v[]; };
layout(std430, binding = 1) restrict buffer O { float o[]; };
uniform int lane;

void main() {
    int i = int(gl_GlobalInvocationID.x);
    v[i][lane] = v[i].y + 1.0;
    o[i] = v[i].y;
}

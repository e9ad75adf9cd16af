#version 310 es
// The word that is stored may be a lane of the vector.
//! no-alias
//! uniform at 2
//! loads 0 == 2
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer V { vec4 v[]; };
layout(std430, binding = 0) buffer U { uint u[]; };
uniform int at;

void main() {
    u[at] = floatBitsToUint(v[0].z * 2.0);
    v[1] = vec4(v[0].z);
}

#version 310 es
// A store to one member leaves the others known.
//! loads 0 == 2
layout(local_size_x = 4) in;
struct Particle { vec2 position; vec2 velocity; };
layout(std430, binding = 0) restrict buffer P { Particle p[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    p[i].position += p[i].velocity;
    p[i].velocity *= 0.5;
}

#version 310 es
// Two blocks on one binding are one array, so the stored bits are known.
//! loads 0 == 1
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer F { float f[]; };
layout(std430, binding = 0) buffer U { uint u[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    f[i] *= 2.0;
    u[i + 4] = u[i] >> 23;
}

#version 310 es
// Either way, the element's value is known after the branch.
//! loads 1 == 0
layout(local_size_x = 4) in;
layout(std430, binding = 0) restrict buffer X { float x[]; };
layout(std430, binding = 1) restrict buffer Y { float y[]; };
layout(std430, binding = 2) restrict buffer Z { float z[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (x[i] < 0.0) y[i] = 0.0;
    else y[i] = x[i] * 2.0;
    z[i] = y[i] + 1.0;
}

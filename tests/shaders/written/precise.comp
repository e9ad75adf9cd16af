#version 320 es
// `precise` reaches all that goes into its variable, and no further.
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer A { float a[]; };
layout(std430, binding = 1) buffer O { float o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    precise float sum = a[i] + a[i + 4];
    precise float error = (sum - a[i]) - a[i + 4];
    o[i] = error * 2.0 + fma(a[i], a[i], 1.0);
}

#version 310 es
// Only an exit that GLSL has no word for sets a flag.
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer A { int a[]; };
layout(std430, binding = 1) buffer O { int o[]; };

int find(int wanted) {
    for (int y = 0; y < 3; y++) {
        for (int x = 0; x < 3; x++) {
            if (a[3 * y + x] == wanted) return x + y;
        }
    }
    return -1;
}

int grade(int x) {
    if (x < 0) return 0;
    if (x < 2) return a[x];
    o[gl_LocalInvocationIndex + 4u] = x;
    return 9;
}

void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (i == 3) return;
    o[i] = grade(find(i));
}

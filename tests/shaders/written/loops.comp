#version 310 es
// Loops come back as `for` and `while`, and none as `do`.
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer A { int a[]; };
layout(std430, binding = 1) buffer O { int o[]; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    int sum = 0;
    for (int j = 0; j < a[i]; j++) {
        if (a[j] == 2) continue;
        if (a[j] == 7) break;
        sum += a[j];
    }
    for (uint stride = 8u; stride > 0u; stride >>= 1) sum ^= int(stride);
    for (int low = 0, high = 9; low < high; low++, high--) sum += a[low] * a[high];
    while (sum > 10) sum /= 2;
    do sum += 3; while (sum < a[i]);
    o[i] = sum;
}

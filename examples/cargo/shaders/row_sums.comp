#version 310 es
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer Table { int width; float cells[]; };
layout(std430, binding = 1) buffer Sums { float sums[]; };

void main() {
    int row = int(gl_GlobalInvocationID.x);
    sums[row] = 0.0;
    for (int column = 0; column < width; column++) {
        sums[row] += cells[row * width + column];
    }
}

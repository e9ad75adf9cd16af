#version 310 es
layout(local_size_x = 8, local_size_y = 8) in;
// The game of life on a torus.
//! prefetch cells
//! uniform side 19
//! buffer 0 i32 19*19 below 2
//! buffer 1 i32 19*19 zero
//! groups 3 3 1
uniform int side;
layout(std430, binding = 0) restrict buffer Cells { int cells[]; };
layout(std430, binding = 1) buffer Next { int next[]; };

void main() {
    int x = int(gl_GlobalInvocationID.x), y = int(gl_GlobalInvocationID.y);
    if (max(x, y) >= side) return;
    int west = (x + side - 1) % side, east = (x + 1) % side;
    int north = (y == 0 ? side - 1 : y - 1) * side, south = (y + 1 < side ? y + 1 : 0) * side;
    int row = y * side;
    int around = cells[north + west] + cells[north + x] + cells[north + east] + cells[row + west]
               + cells[row + east] + cells[south + west] + cells[south + x] + cells[south + east];
    next[row + x] = int((around | cells[row + x]) == 3);
}

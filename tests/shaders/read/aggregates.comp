#version 310 es
// Structs and arrays are values: they are built, copied, compared and returned.
//! buffer 0 i32 16 index
//! buffer 1 i32 10 zero
//! expect 1 2 1 1 0 6 30 5 3 23 1
layout(local_size_x = 1) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

struct Pair { int first, second; };
struct Row { ivec2 scale; Pair pairs[2]; };
const Row rows[2] = Row[](
    Row(ivec2(1, 2), Pair[](Pair(10, 11), Pair(12, 13))),
    Row(ivec2(3, 4), Pair[](Pair(20, 21), Pair(22, 23))));
const int grid[2][3] = int[][](int[](1, 2, 3), int[](4, 5, 6));

Pair ordered(Pair p) {
    if (p.first > p.second) return Pair(p.second, p.first);
    return p;
}

void main() {
    Pair p = Pair(a[1], a[2]);
    p = Pair(p.second, p.first);
    o[0] = p.first;
    o[1] = ordered(p).first;
    o[2] = int(p == Pair(2, 1));
    o[3] = int(p != (a[1] > 0 ? p : Pair(0, 0)));
    o[4] = grid[a[1]][a[2]];
    int many[100], copy[100];
    for (int i = 0; i < many.length(); i++) many[i] = i * a[3];
    copy = many;
    many[a[10]] = 0;
    o[5] = copy[a[10]];
    o[6] = grid.length() + grid[0].length();
    o[7] = rows[a[1]].scale[a[0]];
    Row row = rows[a[1]];
    o[8] = row.pairs[a[1]].second;
    o[9] = int(a.length() == 16);
}

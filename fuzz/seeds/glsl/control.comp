#version 310 es
precision mediump float;
layout(local_size_x = 4, local_size_y = 2) in;
struct Pair { vec2 v; int n[2]; };
layout(std430, binding = 0) buffer A { int count; Pair pairs[]; } a;
layout(std430, binding = 0) buffer Raw { highp uint raw[]; };
layout(std140, binding = 1) uniform U { layout(row_major) mat2 turn; };
shared int tile[8];
const int steps[] = int[](1, 2, 4);

bool advance(inout Pair p, out float rest) {
    rest = modf(p.v.x, p.v.y);
    if (p.n[0]++ > 3) return false;
    p.v.yx = turn * p.v;
    return true;
}

void main() {
    uint l = gl_LocalInvocationIndex;
    tile[l] = a.count;
    memoryBarrierShared();
    barrier();
    Pair p = a.pairs[l];
    float rest;
    for (int i = 0; i < a.pairs.length() && advance(p, rest); i += steps[i % 3]) {
        switch (tile[7u - l]) {
            case 0: continue;
            default: p.n[1] ^= i;
            case 2: break;
        }
        do { rest *= 0.5; } while (rest > 1.0);
    }
    a.pairs[l] = p;
    atomicAdd(raw[0], floatBitsToUint(rest));
}

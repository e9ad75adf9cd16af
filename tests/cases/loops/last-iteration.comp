#version 310 es
layout(local_size_x = 4) in;
// Neighbours leave each loop in different iterations, and use what their own last one has computed.
//! words 0 3 1 2 4 5 6 7 8
//! buffer 1 i32 20 zero
//! expect 1 72 33 57 102 403 202 304 507 7 5 6 8 5 6 7 8 0 1001 7014 31093
layout(std430, binding = 0) buffer A { int a[]; };
layout(std430, binding = 1) buffer O { int o[]; };

int first_above(int i, int least) {
    for (;; i++) {
        int found = a[i];
        // llvmpipe's idle lanes load zeros, and would never leave.
        if (found > least || found == 0) return found;
    }
}

void main() {
    int g = int(gl_LocalInvocationID.x), i = 0, m = g + 3, tripled;
    do { tripled = m * 3; m += 7; } while (i++ < a[g]);
    o[g] = tripled;

    ivec2 pair = ivec2(g, 1), before;
    i = 0;
    do { before = pair; pair += 1; } while (i++ < a[g]);
    o[4 + g] = before.x + before.y * 100;

    int loaded;
    i = 0;
    do { loaded = a[4 + i]; } while (++i < a[g]);
    o[8 + g] = loaded;

    o[12 + g] = first_above(g, 4 + g);

    int outer;
    pair = ivec2(g);
    i = 0;
    do {
        outer = pair.x;
        pair = pair * 3 + 1;
        ivec2 state = ivec2(g);
        int inner, j = 0;
        do { inner = state.x; state = state * 3 + 1; } while (++j < g);
        o[16 + g] += inner;
    } while (++i < g);
    o[16 + g] += outer * 1000;
}

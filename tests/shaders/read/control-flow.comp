#version 310 es
// Fall-through, jumps out of switches and functions, and operands that must not run.
//! buffer 0 i32 16 index
//! buffer 1 i32 8 zero
//! expect 1 1011 10 1100 1000 9 4 1 3
layout(local_size_x = 1) in;
layout(std430, binding = 0) restrict buffer A { int a[]; };
layout(std430, binding = 1) restrict buffer O { int o[]; };

int classify(int x) {
    int sum = 0;
    switch (x) {
        case 0: sum += 1;
        case 1:
            sum += 10;
            if (x == 1) break;
        case 5:
            if (x == 0) { sum += 1000; break; }
        default: sum += 100;
        case 2: return sum + 1000;
    }
    return sum;
}

int find(int wanted) {
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            if (a[i * 4 + j] == wanted) return i + j;
    return -1;
}

void mark(int at) { o[at] = 1; }

void main() {
    o[0] = classify(a[0]);
    o[1] = classify(a[1]);
    o[2] = classify(a[7]);
    o[3] = classify(a[2]);
    int sum = 0;
    for (int i = 0; i < 6; i++) {
        switch (a[i] % 2) {
            default: break;
            case 0: continue;
        }
        sum += i;
    }
    o[4] = sum;
    o[5] = find(7);
    a[1] > 100 && a[1000] > 0 ? mark(1000) : mark(6);
    int rounds = 0;
    while (bool more = rounds < a[3]) do { rounds++; if (more) continue; rounds = 50; } while (false);
    o[7] = rounds;
}

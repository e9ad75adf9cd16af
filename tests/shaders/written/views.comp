#version 310 es
// A binding is reached through one block, unless none can serve or nothing is gained.
//! buffer 0 u32 16 index
//! buffer 1 i32 4 index
//! buffer 2 f32 8 index
//! buffer 3 i32 4 index
layout(local_size_x = 1) in;
struct Pair { int key; float weight; };
// A struct's members are found among the words.
layout(std430, binding = 0) writeonly buffer Pairs { uint count; Pair pairs[]; };
layout(std430, binding = 0) readonly buffer Words { uint words[]; };
// Neither block has both atomics.
layout(std430, binding = 1) buffer Signed { int signs[]; };
layout(std430, binding = 1) buffer Unsigned { uint sizes[]; };
// Nothing is written, so the vector is loaded whole.
layout(std430, binding = 2) buffer Floats { float floats[]; };
layout(std430, binding = 2) buffer Vectors { vec4 vectors[]; };
// The first block would lower the precision of the second.
layout(std430, binding = 3) buffer Narrow { mediump int narrow[]; };
layout(std430, binding = 3) buffer Wide { int wide[]; };

void main() {
    pairs[words[2]].weight = dot(vectors[1], vec4(floats[1]));
    count = words[6];
    atomicMin(signs[0], -1);
    atomicMax(sizes[1], 0x80000000u);
    wide[0] = 100000;
    narrow[1] = 2;
}

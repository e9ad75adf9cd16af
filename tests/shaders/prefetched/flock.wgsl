// All pairs of an array of structs, in a loop that skips an iteration and counts to the array's length.
//! prefetch birds
//! buffer 0 f32 4*70 random
//! buffer 1 f32 2*70 zero
//! groups 3 1 1
struct Bird { at: vec2f, heading: vec2f }
@group(0) @binding(0) var<storage, read> birds: array<Bird>;
@group(0) @binding(1) var<storage, read_write> steering: array<vec2f>;

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let count = arrayLength(&birds);
    if id.x >= count { return; }
    var sum = vec2f();
    for (var other = 0u; other < count; other++) {
        if other == id.x { continue; }
        if birds[other].at.x < birds[id.x].at.x { sum += birds[other].heading; }
    }
    steering[id.x] = sum;
}

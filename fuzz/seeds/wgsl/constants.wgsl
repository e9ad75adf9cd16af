alias Pair = vec2<i32>;
const black = vec4(vec3f(), 1);
const steps = vec3(Pair(4, 5), 6);
@id(1) override width: i32 = 8;
override scale = black.w * 2;
@group(0) @binding(0) var<storage, read_write> o: array<vec4f>;
@compute @workgroup_size(width) fn main(@builtin(local_invocation_index) i: u32) {
    let size = vec3(Pair(), width) + select(vec3(0), steps, steps != vec3(5));
    var mixed = mix(vec2f(scale), vec2f(3), 0.5);
    o[i] = vec4(mixed, vec2f(size.yz)) + black.wzyx;
}

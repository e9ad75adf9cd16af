#version 450
layout(local_size_x = 8) in;
layout(binding = 0, r32ui) uniform coherent uimage2D counts;
layout(binding = 1, rgba8) uniform writeonly image2D pictures[2];
layout(binding = 0) uniform sampler2D source;
layout(binding = 0, offset = 4) uniform atomic_uint visits;
layout(location = 8) uniform dvec2 scale = dvec2(1.0lf);
void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy) % imageSize(counts);
    precise vec4 colour = fma(texelFetch(source, at, 0), vec4(scale.x), textureLod(source, vec2(at), 0.0));
    imageStore(pictures[1], at, mix(colour, vec4(1), lessThan(colour, vec4(0))));
    imageAtomicMax(counts, at, atomicCounterIncrement(visits));
}

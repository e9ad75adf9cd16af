#version 450
// Every family of function on samplers and images.
layout(local_size_x = 8) in;
layout(std430, binding = 0) buffer O { vec4 o[]; };
layout(binding = 0) uniform sampler2D planes[2];
uniform sampler1DShadow line;
uniform samplerCubeArrayShadow cubes;
uniform sampler2DArray layers;
uniform sampler2DRect rectangle;
uniform isamplerBuffer texels;
uniform usampler2DMS samples;
layout(location = 3, rgba16f) uniform image2DArray stack;
layout(r32ui, binding = 1) uniform uimage2DMS counts;
uniform writeonly imageCube faces;

vec4 corner(sampler2D plane) { return texelFetchOffset(plane, textureSize(plane, 0), 0, ivec2(-1)); }

void main() {
    vec4 p = o[0];
    const ivec2 offsets[4] = { ivec2(0), ivec2(1), ivec2(2), ivec2(3) };
    o[1] = corner(planes[1]) + textureProjLodOffset(planes[0], p, 1, ivec2(1));
    o[2] = textureGatherOffsets(planes[0], p.xy, offsets, 2) + textureGather(cubes, p, 0.5);
    o[3] = vec4(texture(line, p.xyz), texture(cubes, p, 0.5), textureQueryLevels(layers), textureSamples(samples));
    o[4] = textureGrad(layers, p.xyz, p.xy, p.zw) + texelFetch(rectangle, ivec2(p));
    o[5] = vec4(texelFetch(texels, 2)) + vec4(texelFetch(samples, ivec2(p), 1));
    imageStore(faces, imageSize(stack), imageLoad(stack, ivec3(p)));
    imageAtomicCompSwap(counts, ivec2(p), imageSamples(counts) - 1, 0, imageLoad(counts, ivec2(0), 2).x);
}

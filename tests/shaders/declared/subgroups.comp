#version 320 es
// Functions and variables of extensions are passed on by name.
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_clustered : require
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer O { uint o[]; };

void main() {
    uint own = o[gl_SubgroupInvocationID];
    uint sum = subgroupInclusiveAdd(own) + subgroupClusteredMax(own, 4u) + subgroupBroadcast(own, 1u);
    subgroupBarrier();
    if (subgroupElect()) {
        o[gl_SubgroupID] = sum + subgroupBallotBitCount(subgroupBallot(own > 1u) & gl_SubgroupLtMask);
        o[64] = uint(gl_MaxComputeWorkGroupSize.x);
    }
}

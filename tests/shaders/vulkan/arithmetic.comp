#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_subgroup_extended_types_float16 : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int TAPS = 3;
struct Block { float16_t scale; u8vec3 codes; int64_t wide; };
layout(binding = 0, scalar) readonly buffer Blocks { Block blocks[]; };
layout(binding = 1) buffer Totals { float total; uint flag; uint64_t big; f16vec4 o[]; };
shared f16vec2 tile[TAPS * 2];

void main() {
    uint i = gl_LocalInvocationIndex;
    float16_t sum = 0.0hf;
    [[unroll]] for (int k = 0; k < TAPS; k++) sum += blocks[k].scale * float16_t(blocks[i].codes[k % 3] >> 1us);
    tile[i] = f16vec2(subgroupAdd(sum), subgroupShuffleXor(sum, 1u));
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
    [[dont_flatten]] if (subgroupClusteredMax(i, 4u) > 1u) atomicAdd(total, subgroupQuadSwapDiagonal(float(sum)));
    atomicMax(big, uint64_t(blocks[i].wide * 3l) + pack64(u32vec2(i, 1)));
    o[i] = f16vec4(tile[0], unpackFloat2x16(atomicLoad(flag, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, gl_SemanticsAcquire)));
}

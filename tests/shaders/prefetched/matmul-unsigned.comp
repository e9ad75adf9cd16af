#version 310 es
layout(local_size_x = 8, local_size_y = 4) in;
// A product with a transposed operand, in vec4s, with running indices and a helper.
//! prefetch lhs.data rhs
//! buffer 0 f32 11*21*4 random
//! buffer 1 f32 13*21*4 random
//! buffer 2 f32 11*13 zero
//! groups 2 3 1
const uvec3 size = uvec3(11u, 13u, 21u);
layout(std430, binding = 0) restrict readonly buffer Lhs { vec4 data[]; } lhs;
layout(std430, binding = 1) restrict readonly buffer Rhs { vec4 data[]; } rhs;
layout(std430, binding = 2) writeonly buffer Out { float data[]; } result;

float product(uvec2 at, uint depth) {
    uint left = at.y * depth, right = at.x * depth;
    float sum = 0.0;
    for (uint k = 0u; k != depth; ++k) sum += dot(lhs.data[left++], rhs.data[right++]);
    return sum;
}

void main() {
    uvec2 at = gl_WorkGroupID.xy * gl_WorkGroupSize.xy + gl_LocalInvocationID.xy;
    if (all(lessThan(at, size.yx))) {
        result.data[at.y * size.y + at.x] = product(at, uint(lhs.data.length()) / size.x);
    }
}

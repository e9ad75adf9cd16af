#version 310 es
// Swizzles, constructors, lanes and matrices.
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer V { vec4 v[]; };
layout(std430, binding = 1) buffer M { mat2 m[]; };
uniform int k;

void main() {
    int i = int(gl_GlobalInvocationID.x);
    vec4 p = v[i];
    p.xy = m[i] * p.yx;
    p[k & 3] += 1.0;
    p.wzx *= 0.5;
    vec3 q = clamp(p.zyx * 2.0, -1.0, 1.0);
    if (all(lessThan(q, vec3(0.5)))) q = -q;
    v[i] = vec4(q, q.zyx[k % 3]);
    m[i] = matrixCompMult(m[i], mat2(p)) * mat2(2.0);
}

#version 430
#define JOIN(a, b) a ## b
#define AT(i) JOIN(da, ta)[(i) * \
    WIDTH]
#if !defined(GL_ES) && __VERSION__ >= 310
#define WIDTH (1 << 1)
#elif 0
#error no
#else
#undef WIDTH
#endif
#line 40
layout(local_size_x = 2) in;
layout(std430, binding = 0) buffer Data { uint data[]; };
void main() { AT(gl_GlobalInvocationID.x / 2u > 0u ? 1 : __LINE__) += 0xFFFFFFFFu; /* wraps */ }

// A native library with optimized shaders in it.

#include "blur.comp.h"
#include "blur.spv.h"
#include "blur.wgsl.h"
#include "blur_mali.comp.h"
#include "blur_wide.comp.h"

// The texts to hand to glShaderSource.
const char *filters_blur_source(void) { return blur_comp; }
const char *filters_blur_source_for_mali(void) { return blur_mali_comp; }
const char *filters_wide_blur_source(void) { return blur_wide_comp; }

// The modules for Vulkan and for WebGPU.
const uint32_t *filters_blur_spirv(void) { return blur_spv; }
const char *filters_blur_wgsl(void) { return blur_wgsl; }

// A native library with an optimized shader in it.

#include "blur.comp.h"

// The text to hand to glShaderSource.
const char *filters_blur_source(void) { return blur_comp; }

cmake_minimum_required(VERSION 3.21)
project(filters C)

include(Kerneline.cmake)

add_library(filters SHARED filters.c)
kerneline_shaders(filters SOURCES shaders/blur.comp OPTIONS --no-alias --target es310)

# Two variants of the same source.
kerneline_shaders(filters SOURCES shaders/blur.comp SUFFIX _wide OPTIONS --no-alias -DRADIUS=4)
kerneline_shaders(filters SOURCES shaders/blur.comp SUFFIX _mali OPTIONS --no-alias -O3 --gpu mali)

# The same for Vulkan and for WebGPU.
kerneline_shaders(filters SOURCES shaders/blur.comp SPIRV OPTIONS --no-alias)
kerneline_shaders(filters SOURCES shaders/blur.comp WGSL)

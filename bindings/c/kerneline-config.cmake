# What find_package(kerneline) gives: the targets kerneline::static and, if it was built,
# kerneline::shared, and the function kerneline_shaders.

cmake_policy(VERSION 3.21)
include("${CMAKE_CURRENT_LIST_DIR}/Kerneline.cmake")
if(TARGET kerneline::static)
  return()
endif()

# Paths are relative to this file, so the package may be moved.
cmake_path(SET _kerneline_prefix NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../..")

add_library(kerneline::static STATIC IMPORTED)
set_target_properties(kerneline::static PROPERTIES
  IMPORTED_LOCATION "${_kerneline_prefix}lib/libkerneline.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_kerneline_prefix}include"
  # What Rust's standard library needs, beyond what a C compiler links anyway.
  INTERFACE_LINK_LIBRARIES "m;${CMAKE_DL_LIBS};$<IF:$<PLATFORM_ID:Android>,log,pthread>")

if(EXISTS "${_kerneline_prefix}lib/libkerneline.so")
  add_library(kerneline::shared SHARED IMPORTED)
  set_target_properties(kerneline::shared PROPERTIES
    IMPORTED_LOCATION "${_kerneline_prefix}lib/libkerneline.so"
    IMPORTED_SONAME libkerneline.so
    INTERFACE_INCLUDE_DIRECTORIES "${_kerneline_prefix}include")
endif()

unset(_kerneline_prefix)

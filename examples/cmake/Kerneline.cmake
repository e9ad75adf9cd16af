# kerneline_shaders(TARGET SOURCES file... [OPTIONS flag...])
#
# Optimizes each shader while TARGET is built. For blur.comp or blur.wgsl, TARGET can then
# include "blur.comp.h", which defines the string blur_comp.

# The build runs this file as a script, to turn the file SHADER into a header.
if(CMAKE_SCRIPT_MODE_FILE)
  cmake_path(GET SHADER FILENAME name)
  string(MAKE_C_IDENTIFIER "${name}" name)
  file(READ "${SHADER}" bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  file(WRITE "${SHADER}.h" "static const char ${name}[] = {${bytes}0};\n")
  return()
endif()

# The command runs on the host, also where a toolchain file has set a sysroot.
find_program(GLSL_DUMP glsl-dump PATHS "$ENV{HOME}/.cargo/bin" REQUIRED NO_CMAKE_FIND_ROOT_PATH)

function(kerneline_shaders target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;OPTIONS")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}-shaders")
  target_include_directories(${target} PRIVATE "${folder}")
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM LAST_ONLY stem)
    set(shader "${folder}/${stem}.comp")
    add_custom_command(
      OUTPUT "${shader}" "${shader}.h"
      COMMAND "${GLSL_DUMP}" ${arg_OPTIONS} "${source}" -o "${shader}" --depfile "${shader}.d"
      COMMAND "${CMAKE_COMMAND}" "-DSHADER=${shader}" -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
      DEPENDS "${source}" "${GLSL_DUMP}"
      DEPFILE "${shader}.d"
      VERBATIM)
    target_sources(${target} PRIVATE "${shader}.h")
  endforeach()
endfunction()

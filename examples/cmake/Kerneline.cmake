# kerneline_shaders(TARGET SOURCES file... [SPIRV | WGSL] [SUFFIX text] [OPTIONS flag...])
#
# Optimizes each shader while TARGET is built. For blur.comp or blur.wgsl, TARGET can then
# include "blur.comp.h", which defines the string blur_comp. With SUFFIX _mali, they are
# "blur_mali.comp.h" and blur_mali_comp, so that further calls can build variants of one source.
# With SPIRV, "blur.spv.h" defines blur_spv, an array of uint32_t for Vulkan.
# With WGSL, "blur.wgsl.h" defines the string blur_wgsl, for WebGPU.

# The build runs this file as a script, to turn the file SHADER into a header.
if(CMAKE_SCRIPT_MODE_FILE)
  cmake_path(GET SHADER FILENAME name)
  string(MAKE_C_IDENTIFIER "${name}" name)
  file(READ "${SHADER}" bytes HEX)
  if(SHADER MATCHES "[.]spv$")
    string(REGEX REPLACE "(..)(..)(..)(..)" "0x\\4\\3\\2\\1," words "${bytes}")
    file(WRITE "${SHADER}.h" "#include <stdint.h>\nstatic const uint32_t ${name}[] = {${words}};\n")
  else()
    string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
    file(WRITE "${SHADER}.h" "static const char ${name}[] = {${bytes}0};\n")
  endif()
  return()
endif()

function(kerneline_shaders target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SPIRV;WGSL" "SUFFIX" "SOURCES;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "expected SOURCES, SPIRV, WGSL, SUFFIX or OPTIONS before `${arg_UNPARSED_ARGUMENTS}`")
  elseif(arg_SPIRV AND arg_WGSL)
    message(FATAL_ERROR "SPIRV and WGSL need a call each")
  elseif(NOT "${arg_SUFFIX}" MATCHES "^[A-Za-z0-9_]*$")
    message(FATAL_ERROR "SUFFIX `${arg_SUFFIX}` may have only letters, digits and `_`")
  endif()
  # The command runs on the host, also where a toolchain file has set a sysroot.
  find_program(GLSL_DUMP glsl-dump PATHS "$ENV{HOME}/.cargo/bin" REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}-shaders")
  target_include_directories(${target} PRIVATE "${folder}")
  set(ending "${arg_SUFFIX}.comp")
  if(arg_SPIRV)
    set(ending "${arg_SUFFIX}.spv")
  elseif(arg_WGSL)
    set(ending "${arg_SUFFIX}.wgsl")
  endif()
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM LAST_ONLY stem)
    set(shader "${folder}/${stem}${ending}")
    get_target_property(earlier ${target} SOURCES)
    if("${shader}.h" IN_LIST earlier)
      message(FATAL_ERROR "${target} already has ${stem}${ending}: give one of them another SUFFIX")
    endif()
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

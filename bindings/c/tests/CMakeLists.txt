# A user of the installed package. .ci/c builds and runs it.

cmake_minimum_required(VERSION 3.21)
project(tests C CXX)

find_package(kerneline 0.1 REQUIRED)

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 11)
# Compilers keep quiet about system headers, which kerneline.h would otherwise count as.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-g -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror)

foreach(kind static shared)
  add_executable(api-${kind} api.c)
  target_link_libraries(api-${kind} PRIVATE kerneline::${kind} pthread)
  target_compile_definitions(api-${kind} PRIVATE "VERSION=\"${kerneline_VERSION}\"")
  kerneline_shaders(api-${kind} SOURCES ../../../examples/cargo/shaders/row_sums.comp
    OPTIONS --no-alias -O3 --gpu mali)
endforeach()
target_compile_options(api-static PRIVATE -fsanitize=address)
target_link_options(api-static PRIVATE -fsanitize=address)
target_compile_options(api-shared PRIVATE $<$<C_COMPILER_ID:GNU>:-fanalyzer>)

# The manual's program, as C++.
file(READ ../../../docs/engine.md page)
string(REGEX MATCH "```c\n([^`]*)```" block "${page}")
file(WRITE "${PROJECT_BINARY_DIR}/manual.cpp" "${CMAKE_MATCH_1}")
add_executable(manual "${PROJECT_BINARY_DIR}/manual.cpp")
target_link_libraries(manual PRIVATE kerneline::shared)

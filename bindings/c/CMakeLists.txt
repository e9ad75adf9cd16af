# Installs the libraries that Cargo has built, as a package for find_package(kerneline).

cmake_minimum_required(VERSION 3.21)
cmake_path(SET checkout NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${checkout}/Cargo.toml")
file(STRINGS "${checkout}/Cargo.toml" version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version}")
# Nothing is compiled here, so a package for another platform needs no toolchain file.
project(kerneline VERSION "${version}" LANGUAGES NONE)

set(KERNELINE_BUILD "${checkout}/target/release" CACHE PATH "The folder with Cargo's libkerneline.a")
if(NOT EXISTS "${KERNELINE_BUILD}/libkerneline.a")
  message(FATAL_ERROR "There is no libkerneline.a in ${KERNELINE_BUILD}. "
    "Run `cargo build --release -p kerneline-c`, or name its folder with -DKERNELINE_BUILD=.")
endif()

include(CMakePackageConfigHelpers)
# As in Cargo, a minor version before 1.0 may break its users.
write_basic_package_version_file(kerneline-config-version.cmake COMPATIBILITY SameMinorVersion)

install(FILES include/kerneline.h DESTINATION include)
install(FILES "${KERNELINE_BUILD}/libkerneline.a" DESTINATION lib)
install(FILES "${KERNELINE_BUILD}/libkerneline.so" DESTINATION lib OPTIONAL)
install(
  FILES
    kerneline-config.cmake
    "${PROJECT_BINARY_DIR}/kerneline-config-version.cmake"
    "${checkout}/examples/cmake/Kerneline.cmake"
  DESTINATION lib/cmake/kerneline)
install(FILES "${checkout}/LICENSE-APACHE" "${checkout}/LICENSE-MIT" DESTINATION share/doc/kerneline)

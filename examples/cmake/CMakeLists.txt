cmake_minimum_required(VERSION 3.21)
project(filters C)

include(Kerneline.cmake)

add_library(filters SHARED filters.c)
kerneline_shaders(filters SOURCES shaders/blur.comp OPTIONS --no-alias --target es310)

# A project of its own, which builds against an installed vmesh. docs/aot.md has the commands.

cmake_minimum_required(VERSION 3.22)
project(moments LANGUAGES C)

find_package(vmesh REQUIRED)
vmesh_add_library(var_mean ../var_mean.mlir)

add_executable(moments moments.c)
target_link_libraries(moments PRIVATE var_mean)

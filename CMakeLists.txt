cmake_minimum_required(VERSION 3.22)
project(vmesh VERSION 0.1.0 LANGUAGES C CXX)

option(VMESH_BUILD_TESTS "Build the unit tests and configure lit" ON)
option(VMESH_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_package(Threads REQUIRED)
find_package(MLIR CONFIG HINTS /usr/lib/llvm-22)
if(NOT MLIR_FOUND OR NOT LLVM_VERSION_MAJOR EQUAL 22 OR NOT TARGET MLIR)
  message(FATAL_ERROR "vmesh needs LLVM and MLIR 22, built as shared libraries. On Debian, run "
                      "./dev build. Elsewhere, pass -DCMAKE_PREFIX_PATH=<their install prefix>.")
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(AddVMesh)
include(DetectCuda)

add_subdirectory(include/vmesh)
add_subdirectory(lib)
add_subdirectory(tools)
include(Install)
if(VMESH_BUILD_TESTS)
  add_subdirectory(test)
endif()

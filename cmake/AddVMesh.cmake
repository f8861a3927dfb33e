# The functions with which the project declares its libraries, tools and TableGen outputs.

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    $<$<BOOL:${VMESH_WERROR}>:-Werror>)
# The static libraries also go into shared ones. CMAKE_POSITION_INDEPENDENT_CODE would give the
# executables -fPIE, and they could then not share the precompiled header.
add_compile_options(-fPIC)
include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include)

# MLIR and LLVM. Wheel.cmake gives a wheel their static libraries.
add_library(VMeshUpstream INTERFACE)
if(NOT SKBUILD)
  target_link_libraries(VMeshUpstream INTERFACE MLIR LLVM)
endif()

add_custom_target(vmesh-headers)
add_custom_target(vmesh-docs)

# vmesh_tablegen(<file.td> <output> <mlir-tblgen flags>...)
# A .md output belongs to vmesh-docs, and any other to vmesh-headers.
function(vmesh_tablegen source output)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${output})
  get_filename_component(source ${source} ABSOLUTE)
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE upstream)
  add_custom_command(
    OUTPUT ${path}
    COMMAND mlir-tblgen ${ARGN} -I${PROJECT_SOURCE_DIR}/include ${upstream} --write-if-changed
            ${source} -o ${path} -d ${path}.d
    DEPENDS ${source}
    DEPFILE ${path}.d
    COMMENT "Generating ${output}")
  string(MAKE_C_IDENTIFIER "generate_${output}" target)
  add_custom_target(${target} DEPENDS ${path})
  if(output MATCHES "\\.md$")
    add_dependencies(vmesh-docs ${target})
  else()
    add_dependencies(vmesh-headers ${target})
  endif()
endfunction()

# Everything that includes MLIR shares one precompiled header, which makes a pass compile ten times
# as fast. It holds upstream headers only, so no change to the project rebuilds it.
function(vmesh_use_mlir target)
  target_include_directories(${target} SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake)
  target_link_libraries(${target} PUBLIC VMeshUpstream)
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  endif()
  if(target STREQUAL VMeshPrecompiled)
    # Not by its full path, so that checkouts in different folders can share a compiler cache.
    target_precompile_headers(${target} PRIVATE <Precompiled.h>)
  else()
    target_precompile_headers(${target} REUSE_FROM VMeshPrecompiled)
    add_dependencies(${target} vmesh-headers)
  endif()
endfunction()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(VMeshPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
vmesh_use_mlir(VMeshPrecompiled)

# vmesh_library(<name> <folder>... [NO_MLIR] [LINK <library>...]): every source in the folders.
function(vmesh_library name)
  cmake_parse_arguments(ARG "NO_MLIR" "" "LINK" ${ARGN})
  list(TRANSFORM ARG_UNPARSED_ARGUMENTS APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  if(NOT ARG_NO_MLIR)
    vmesh_use_mlir(${name})
  endif()
endfunction()

# vmesh_executable(<name> <folder> LINK <library>...)
function(vmesh_executable name folder)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  vmesh_use_mlir(${name})
endfunction()

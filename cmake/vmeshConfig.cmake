# The package that find_package(vmesh) loads.
#
#   vmesh::runtime   the runtime library and its C headers
#   vmesh::compile   vmesh-compile, if the tools are installed
#
#   vmesh_add_library(<name> <module.mlir> [ENTRY <function>] [TARGET cpu|cuda] [CPU <name>]
#                     [LIBRARIES <target or file>...] [FLAGS <flag of vmesh-compile>...])
#
# That compiles the module to lib<name>.so and <name>.h, and makes a target <name> to link.

include(${CMAKE_CURRENT_LIST_DIR}/vmeshRuntime.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/vmeshTools.cmake OPTIONAL)

function(vmesh_add_library name module)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "ENTRY;TARGET;CPU" "LIBRARIES;FLAGS")
  if(ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "vmesh_add_library does not take: ${ARG_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT TARGET vmesh::compile)
    message(FATAL_ERROR "vmesh_add_library needs vmesh-compile; install vmesh's component Tools")
  endif()

  set(flags ${ARG_FLAGS})
  foreach(key ENTRY TARGET CPU)
    if(DEFINED ARG_${key})
      string(TOLOWER ${key} flag)
      list(APPEND flags --${flag}=${ARG_${key}})
    endif()
  endforeach()
  if(CMAKE_C_COMPILER)
    list(APPEND flags --cc=${CMAKE_C_COMPILER})
  endif()
  get_filename_component(module ${module} ABSOLUTE)
  set(inputs ${module} vmesh::compile)
  foreach(library IN LISTS ARG_LIBRARIES)
    if(TARGET ${library})
      list(APPEND flags --library=$<TARGET_FILE:${library}>)
    else()
      get_filename_component(library ${library} ABSOLUTE)
      list(APPEND flags --library=${library})
    endif()
    list(APPEND inputs ${library})
  endforeach()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.vmesh)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${folder}/lib${name}.so ${folder}/${name}.h
    COMMAND vmesh::compile ${module} -o ${folder}/lib${name}.so --name=${name} ${flags}
    DEPENDS ${inputs}
    COMMENT "Compiling ${name} with vmesh"
    VERBATIM)
  add_custom_target(${name}-compiled DEPENDS ${folder}/lib${name}.so ${folder}/${name}.h)
  add_library(${name} SHARED IMPORTED GLOBAL)
  add_dependencies(${name} ${name}-compiled)
  set_target_properties(${name} PROPERTIES
    IMPORTED_LOCATION ${folder}/lib${name}.so
    IMPORTED_SONAME lib${name}.so
    INTERFACE_INCLUDE_DIRECTORIES ${folder}
    INTERFACE_LINK_LIBRARIES vmesh::runtime)
endfunction()

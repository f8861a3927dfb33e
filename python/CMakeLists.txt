# vmesh._native. It is built into python/vmesh, so that the package imports from the checkout.

find_package(Python 3.11 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python package needs Python 3.11 or later, with its headers and "
                      "nanobind. To build without it, pass -DVMESH_BUILD_PYTHON=OFF.")
endif()

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(vmesh-python STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(vmesh-python PRIVATE vmesh_compiler)
set_target_properties(vmesh-python PROPERTIES OUTPUT_NAME _native)
if(VMESH_SANITIZER)
  # ./dev sanitize puts a copy of the package around it.
  set_target_properties(vmesh-python PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/vmesh)
elseif(NOT SKBUILD)
  set_target_properties(vmesh-python PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/vmesh)
endif()

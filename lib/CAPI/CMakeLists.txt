# One shared library holds the compiler, the runtime and the C API of both.

vmesh_library(VMeshCAPI . LINK VMeshExecutionEngine VMeshRuntimeCAPI VMeshCudaRuntime
                               VMeshEmulator)

add_library(vmesh_compiler SHARED $<TARGET_OBJECTS:VMeshCAPI> $<TARGET_OBJECTS:VMeshRuntimeCAPI>)
target_link_libraries(vmesh_compiler PRIVATE VMeshCAPI)
# vmesh_compiler_identity reads the build id.
target_link_options(vmesh_compiler PRIVATE -Wl,--build-id=sha1 -Wl,--no-undefined)
set_target_properties(vmesh_compiler PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})

vmesh_library(VMeshToolsShared Shared LINK VMeshExecutionEngine)
target_include_directories(VMeshToolsShared PUBLIC Shared)

vmesh_executable(vmesh-opt vmesh-opt LINK VMeshPipelines)
vmesh_executable(vmesh-run vmesh-run LINK VMeshToolsShared VMeshReference VMeshEmulator ${CMAKE_DL_LIBS})
vmesh_executable(vmesh-lsp-server vmesh-lsp-server LINK VMeshPipelines)

vmesh_executable(vmesh-compile vmesh-compile LINK VMeshToolsShared)
add_dependencies(vmesh-compile vmesh_runtime)
set_property(SOURCE vmesh-compile/Linker.cpp PROPERTY COMPILE_DEFINITIONS
             VMESH_RUNTIME_PATH="${CMAKE_INSTALL_LIBDIR}/$<TARGET_SONAME_FILE_NAME:vmesh_runtime>")

vmesh_library(VMeshToolsShared Shared LINK VMeshExecutionEngine)
target_include_directories(VMeshToolsShared PUBLIC Shared)
set_property(SOURCE Shared/ToolProcess.cpp
             PROPERTY COMPILE_DEFINITIONS VMESH_RELEASE="${PROJECT_VERSION}")

vmesh_executable(vmesh-opt vmesh-opt LINK VMeshToolsShared)
vmesh_executable(vmesh-run vmesh-run LINK VMeshToolsShared VMeshReference VMeshEmulator ${CMAKE_DL_LIBS})
# A wheel has zlib already, among the static libraries that LLVM needs.
if(NOT SKBUILD)
  find_package(ZLIB REQUIRED)
  target_link_libraries(vmesh-run PUBLIC ZLIB::ZLIB)
endif()
vmesh_executable(vmesh-lsp-server vmesh-lsp-server LINK VMeshToolsShared)

vmesh_executable(vmesh-compile vmesh-compile LINK VMeshToolsShared)
add_dependencies(vmesh-compile vmesh_runtime)
set_property(SOURCE vmesh-compile/Linker.cpp PROPERTY COMPILE_DEFINITIONS
             VMESH_RUNTIME_PATH="${CMAKE_INSTALL_LIBDIR}/$<TARGET_SONAME_FILE_NAME:vmesh_runtime>")

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

find_program(VMESH_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} DOC "LLVM's test runner")
if(VMESH_LIT)
  add_custom_target(check-vmesh
    COMMAND ${VMESH_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
    DEPENDS vmesh-opt vmesh-run vmesh-lsp-server
    COMMENT "Running the lit tests"
    USES_TERMINAL)
else()
  message(STATUS "No lit, so no check-vmesh target: 'pip install lit', or pass -DVMESH_LIT=<path>")
endif()

find_package(GTest)
if(GTest_FOUND)
  add_subdirectory(Unit)
endif()

add_subdirectory(Fuzz)

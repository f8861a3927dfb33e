# Every build compiles the fuzzer, so that it keeps up. Only one with ASan has what it links.
vmesh_library(VMeshFuzzTargets . LINK VMeshExecutionEngine)
target_include_directories(VMeshFuzzTargets PRIVATE ${PROJECT_SOURCE_DIR}/tools/vmesh-run)

if(VMESH_SANITIZER STREQUAL address)
  add_executable(vmesh-fuzz $<TARGET_OBJECTS:VMeshFuzzTargets>
                            ${PROJECT_SOURCE_DIR}/tools/vmesh-run/Archives.cpp)
  vmesh_use_mlir(vmesh-fuzz)
  target_link_libraries(vmesh-fuzz PRIVATE VMeshExecutionEngine z)
  # With the shared ASan, libFuzzer would put the C++ library ahead of it.
  target_link_options(vmesh-fuzz PRIVATE -fsanitize=fuzzer -static-libsan)
endif()

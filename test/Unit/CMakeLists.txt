vmesh_executable(vmesh-unittests . LINK VMeshExecutionEngine VMeshRuntimeCAPI VMeshReference VMeshCudaRuntime
                 VMeshEmulator GTest::gtest)
set_property(SOURCE PlacementTest.cpp
             PROPERTY COMPILE_DEFINITIONS VMESH_EXAMPLES_DIR="${PROJECT_SOURCE_DIR}/examples")
if(VMESH_HAVE_CUDA)
  add_subdirectory(Emulator)
  add_subdirectory(CudaRuntime)
endif()

# The runtime's tests alone, so that TSan need not build the compiler.
if(VMESH_SANITIZER STREQUAL thread)
  add_executable(vmesh-runtime-tests CpuWorldTest.cpp RuntimeApiTest.cpp ThreadTransportTest.cpp
                                     WireTransportTest.cpp)
  target_link_libraries(vmesh-runtime-tests PRIVATE VMeshRuntimeCAPI GTest::gtest_main)
  if(VMESH_HAVE_CUDA)
    target_link_libraries(vmesh-runtime-tests PRIVATE VMeshCudaRuntimeTests VMeshEmulator)
  endif()
endif()

vmesh_executable(vmesh-unittests . LINK VMeshExecutionEngine VMeshRuntimeCAPI VMeshReference VMeshCudaRuntime
                 VMeshEmulator GTest::gtest)
set_property(SOURCE PlacementTest.cpp
             PROPERTY COMPILE_DEFINITIONS VMESH_EXAMPLES_DIR="${PROJECT_SOURCE_DIR}/examples")
if(VMESH_HAVE_CUDA)
  add_subdirectory(Emulator)
  add_subdirectory(CudaRuntime)
endif()

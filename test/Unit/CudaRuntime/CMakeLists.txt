# An object library, since nothing refers to a test.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(VMeshCudaRuntimeTests OBJECT ${sources})
target_link_libraries(VMeshCudaRuntimeTests PRIVATE VMeshCudaHeaders GTest::gtest)
set_property(SOURCE DnnTest.cpp WorldTest.cpp PROPERTY COMPILE_DEFINITIONS
             VMESH_DRIVER_STUB="${VMESH_CUDA_ROOT}/lib64/stubs/libcuda.so")
vmesh_embed_kernels(VMeshCudaRuntimeTests Kernels/Samples.cpp Samples.bc)
target_link_libraries(vmesh-unittests PRIVATE VMeshCudaRuntimeTests VMeshCudaRuntime VMeshEmulator)

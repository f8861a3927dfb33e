# The emulator uses LLVM alone, but the precompiled header that holds LLVM's is MLIR's.
if(VMESH_HAVE_CUDA)
  vmesh_library(VMeshEmulator . LINK VMeshBase Threads::Threads ${CMAKE_DL_LIBS})
  target_link_libraries(VMeshEmulator PRIVATE VMeshCudaHeaders)
else()
  vmesh_library(VMeshEmulator Absent NO_MLIR)
  target_sources(VMeshEmulator PRIVATE Counters.cpp)
endif()

if(NOT VMESH_HAVE_CUDA)
  vmesh_library(VMeshCudaRuntime Absent NO_MLIR LINK VMeshRuntime)
  return()
endif()

vmesh_library(VMeshCudaRuntime . NO_MLIR LINK VMeshRuntime ${CMAKE_DL_LIBS})
target_link_libraries(VMeshCudaRuntime PRIVATE $<BUILD_INTERFACE:VMeshCudaHeaders>)
set_source_files_properties(
  Libraries.cpp PROPERTIES COMPILE_DEFINITIONS VMESH_CUDA_LIBRARY_DIR="${VMESH_CUDA_ROOT}/lib64")

vmesh_embed_kernels(VMeshCudaRuntime Kernels/Blocks.cpp Blocks.ptx)
vmesh_embed_kernels(VMeshCudaRuntime Kernels/Blocks.cpp Blocks.bc)

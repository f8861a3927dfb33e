if(NOT VMESH_HAVE_CUDA)
  vmesh_library(VMeshCudaRuntime Absent NO_MLIR LINK VMeshRuntime)
  return()
endif()

set(dnn Routines/Absent)
if(VMESH_HAVE_CUDNN)
  set(dnn Routines/Dnn)
  # Its symbols stay hidden, since PyTorch has a copy of another version.
  set_source_files_properties(Routines/Dnn/Dnn.cpp PROPERTIES
    COMPILE_OPTIONS "-isystem${VMESH_CUDNN_FRONTEND_DIR};-fvisibility=hidden"
    COMPILE_DEFINITIONS "NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING;CUDNN_FRONTEND_SKIP_JSON_LIB")
endif()
vmesh_library(VMeshCudaRuntime . Routines ${dnn} NO_MLIR LINK VMeshRuntime ${CMAKE_DL_LIBS})
target_link_libraries(VMeshCudaRuntime PRIVATE $<BUILD_INTERFACE:VMeshCudaHeaders>)
set_source_files_properties(
  Libraries.cpp PROPERTIES COMPILE_DEFINITIONS VMESH_CUDA_LIBRARY_DIR="${VMESH_CUDA_ROOT}/lib64")

vmesh_embed_kernels(VMeshCudaRuntime Kernels/Blocks.cpp Blocks.ptx)
vmesh_embed_kernels(VMeshCudaRuntime Kernels/Blocks.cpp Blocks.bc)

# Looks for what the CUDA back end is built with. Nothing of CUDA's is linked.
#
#   VMESH_HAVE_CUDA     whether all of it was found
#   VMESH_CUDA_ROOT     the toolkit's folder
#   VMESH_HAVE_CUDNN    whether cuDNN's headers and those of its front end were found too
#   VMESH_CLANG         compiles the runtime's own kernels
#   VMeshCudaHeaders    a target with the headers and the macro VMESH_HAVE_CUDA, or an empty one

option(VMESH_ENABLE_CUDA "Build the CUDA back end if the toolkit and NCCL are found" ON)

add_library(VMeshCudaHeaders INTERFACE)
set(VMESH_HAVE_CUDA OFF)

find_path(VMESH_CUDA_ROOT include/cublasLt.h
          HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda
          DOC "The CUDA toolkit")
find_path(VMESH_NCCL_INCLUDE_DIR nccl.h HINTS ${VMESH_CUDA_ROOT}/include DOC "The folder of nccl.h")
find_program(VMESH_CLANG NAMES clang-${LLVM_VERSION_MAJOR} clang HINTS ${LLVM_TOOLS_BINARY_DIR}
             DOC "A clang of LLVM's version")

if(NOT VMESH_ENABLE_CUDA)
  message(STATUS "Building for the CPU only: VMESH_ENABLE_CUDA is off")
elseif(NOT VMESH_CUDA_ROOT)
  message(STATUS "Building for the CPU only: no CUDA toolkit; pass -DVMESH_CUDA_ROOT=<folder>")
elseif(NOT VMESH_NCCL_INCLUDE_DIR)
  message(STATUS "Building for the CPU only: no nccl.h; pass -DVMESH_NCCL_INCLUDE_DIR=<folder>")
elseif(NOT VMESH_CLANG)
  message(STATUS "Building for the CPU only: no clang for GPU code; pass -DVMESH_CLANG=<path>")
else()
  message(STATUS "Building for the CPU and for CUDA, with ${VMESH_CUDA_ROOT}")
  set(VMESH_HAVE_CUDA ON)
  target_include_directories(VMeshCudaHeaders SYSTEM
                             INTERFACE ${VMESH_CUDA_ROOT}/include ${VMESH_NCCL_INCLUDE_DIR})
  target_compile_definitions(VMeshCudaHeaders INTERFACE VMESH_HAVE_CUDA)

  # pip's nvidia-cudnn-frontend puts its headers beside the packages.
  find_package(Python QUIET COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(*sys.path, sep=';', end='')"
                  OUTPUT_VARIABLE python_folders ERROR_QUIET)
  find_path(VMESH_CUDNN_FRONTEND_DIR cudnn_frontend.h HINTS ${python_folders} PATH_SUFFIXES include
            NO_CACHE)
  find_path(VMESH_CUDNN_INCLUDE_DIR cudnn.h HINTS ${VMESH_CUDA_ROOT}/include
            DOC "The folder of cudnn.h")
  if(VMESH_CUDNN_FRONTEND_DIR AND VMESH_CUDNN_INCLUDE_DIR)
    set(VMESH_HAVE_CUDNN ON)
    target_include_directories(VMeshCudaHeaders SYSTEM INTERFACE ${VMESH_CUDNN_INCLUDE_DIR})
    target_compile_definitions(VMeshCudaHeaders INTERFACE VMESH_HAVE_CUDNN)
  else()
    message(STATUS "Building without cuDNN: it needs cudnn.h, and pip's nvidia-cudnn-frontend")
  endif()
endif()

# vmesh_embed_kernels(<target> <source> <name>.ptx|<name>.bc)
# Compiles freestanding C++ to PTX for any GPU from Turing on, or to bitcode for the emulator. The
# target can then include the output's name with `.inc` as the initializer of an array of bytes.
function(vmesh_embed_kernels target source output)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/EmbedKernels.cmake)
  set(format -S)
  if(output MATCHES "\\.bc$")
    set(format -c -emit-llvm)
  endif()
  add_custom_command(
    OUTPUT ${output}.inc
    BYPRODUCTS ${output}
    COMMAND ${VMESH_CLANG} --target=nvptx64-nvidia-cuda -march=sm_75 --cuda-feature=+ptx70
            -std=c++20 -O2 -ffreestanding -fno-exceptions -ffp-contract=off -fno-unroll-loops -Wall
            ${format} ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${output} -P ${script}
    DEPENDS ${source} ${script}
    COMMENT "Compiling ${output}")
  target_sources(${target} PRIVATE ${output}.inc)
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

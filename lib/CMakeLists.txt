# The layers, lowest first. Each links only those above it in this file.

vmesh_library(VMeshBase Base NO_MLIR LINK ${CMAKE_DL_LIBS})
vmesh_library(VMeshRuntime Runtime Runtime/Files Runtime/Threads Runtime/Wires Runtime/Ranks
              Runtime/Kernels NO_MLIR LINK VMeshBase Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(VMeshRuntime PRIVATE -O3)
add_subdirectory(Runtime/Vectors)
add_subdirectory(Runtime/Cuda)
vmesh_library(VMeshRuntimeCAPI Runtime/CAPI NO_MLIR LINK VMeshRuntime)
include(RuntimeLibraries)

vmesh_library(VMeshInterfaces Interfaces LINK VMeshBase)
vmesh_library(VMeshDialect Dialect/VMesh/IR LINK VMeshInterfaces)
include(OpFamilies)
vmesh_library(VMeshCommDialect Dialect/Comm/IR LINK VMeshDialect)
vmesh_library(VMeshKernelDialect Dialect/Kernel/IR LINK VMeshCommDialect)
vmesh_library(VMeshReference Reference LINK VMeshCommDialect Threads::Threads)

vmesh_library(VMeshTransforms
              Transforms/Import Transforms/Inline Transforms/Specialize Transforms/Check
              Transforms/Normalize Transforms/Batching Transforms/Factors Transforms/Algebra
              Transforms/Raising Transforms/Placement Transforms/Propagation Transforms/Partitioning
              Transforms/Scheduling LINK VMeshKernelDialect)
vmesh_library(VMeshLowering Lowering/Rewrites Lowering/Kernels Lowering/Fusion Lowering/Buffers
              Lowering/Memory LINK VMeshTransforms)
vmesh_library(VMeshCodegen Codegen LINK VMeshKernelDialect)
vmesh_library(VMeshCodegenCPU Codegen/CPU LINK VMeshCodegen VMeshRuntime)
vmesh_library(VMeshCodegenGPU Codegen/GPU LINK VMeshCodegen)
vmesh_library(VMeshPipelines Pipelines LINK VMeshLowering VMeshCodegenCPU VMeshCodegenGPU)
vmesh_library(VMeshExecutionEngine ExecutionEngine LINK VMeshPipelines VMeshCudaRuntime)
target_link_libraries(VMeshExecutionEngine PRIVATE $<BUILD_INTERFACE:VMeshCudaHeaders>)

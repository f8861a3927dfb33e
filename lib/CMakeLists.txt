# The layers, lowest first. Each links only those above it in this file.

vmesh_library(VMeshBase Base NO_MLIR)
vmesh_library(VMeshRuntime Runtime NO_MLIR LINK VMeshBase Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(VMeshRuntime PRIVATE -O3)
add_subdirectory(Runtime/Cuda)
vmesh_library(VMeshRuntimeCAPI Runtime/CAPI NO_MLIR LINK VMeshRuntime)
include(RuntimeLibraries)

vmesh_library(VMeshInterfaces Interfaces LINK VMeshBase)
vmesh_library(VMeshDialect Dialect/VMesh/IR LINK VMeshInterfaces)
vmesh_library(VMeshCommDialect Dialect/Comm/IR LINK VMeshDialect)
vmesh_library(VMeshKernelDialect Dialect/Kernel/IR LINK VMeshCommDialect)
vmesh_library(VMeshReference Reference LINK VMeshCommDialect Threads::Threads)

vmesh_library(VMeshImport Transforms/Import LINK VMeshKernelDialect)
vmesh_library(VMeshDecompose Transforms/Decompose LINK VMeshImport)
vmesh_library(VMeshSpecialize Transforms/Specialize LINK VMeshDecompose)
vmesh_library(VMeshBatching Transforms/Batching LINK VMeshDecompose)
vmesh_library(VMeshAlgebra Transforms/Algebra LINK VMeshDecompose)
vmesh_library(VMeshSharding Transforms/Sharding LINK VMeshDecompose)
vmesh_library(VMeshConversion Conversion LINK VMeshDecompose)
vmesh_library(VMeshCodegen Codegen LINK VMeshKernelDialect)
vmesh_library(VMeshCodegenCPU Codegen/CPU LINK VMeshCodegen)
vmesh_library(VMeshCodegenGPU Codegen/GPU LINK VMeshCodegen ${CMAKE_DL_LIBS})
vmesh_library(VMeshPipelines Pipelines
              LINK VMeshSpecialize VMeshBatching VMeshAlgebra VMeshSharding VMeshConversion
                   VMeshCodegenCPU VMeshCodegenGPU)
vmesh_library(VMeshExecutionEngine ExecutionEngine LINK VMeshPipelines VMeshCudaRuntime)
target_link_libraries(VMeshExecutionEngine PRIVATE $<BUILD_INTERFACE:VMeshCudaHeaders>)

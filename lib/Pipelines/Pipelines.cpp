//===- Pipelines.cpp - The passes, in order -------------------------------===//

#include "vmesh/Pipelines/Pipelines.h"

#include "vmesh/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"

namespace vmesh {

void buildSpmdPipeline(OpPassManager &passes, const SpmdOptions &options) {
  passes.addPass(createCheckPass({options.implicitReplication}));
  passes.addPass(createEliminateVmapPass({options.fallback}));
  if (!options.keepOrder)
    passes.addPass(createReassociatePass());
  passes.addPass(createPropagateShardingPass());
  passes.addPass(createPartitionPass({options.strictCollectives}));
  passes.addPass(createExpandSumsPass());
}

static void expandToBranches(OpPassManager &passes) {
  passes.addPass(arith::createArithExpandOpsPass({.includeBf16 = true}));
  passes.addPass(createSCFToControlFlowPass());
}

static void convertToLlvm(OpPassManager &passes) {
  passes.addPass(createConvertVectorToLLVMPass());
  passes.addPass(createConvertMathToLLVMPass());
  passes.addPass(createArithToLLVMConversionPass());
  passes.addPass(createConvertControlFlowToLLVMPass());
  passes.addPass(createConvertFuncToLLVMPass());
  passes.addPass(createUBToLLVMConversionPass());
  passes.addPass(createReconcileUnrealizedCastsPass());
}

void buildCpuPipeline(OpPassManager &passes, cpu::VectorUnit unit) {
  passes.addPass(createToKernelsPass());
  passes.addPass(createTileKernelsPass());
  passes.addPass(createPlanMemoryPass());
  passes.addPass(createGenerateCpuPass(
      {static_cast<unsigned>(unit.bits), static_cast<unsigned>(unit.registers), unit.streams}));
  expandToBranches(passes);
  convertToLlvm(passes);
}

void buildCudaPipeline(OpPassManager &passes, const cuda::TargetOptions &target) {
  passes.addPass(createToKernelsPass({.gpu = true}));
  passes.addPass(createMapToGpuPass({target.atomicScatter}));
  passes.addPass(createPlanMemoryPass());
  passes.addPass(createGenerateCudaPass());
  expandToBranches(passes);
  passes.addPass(createAssembleCudaPass({target.format, llvm::to_vector(target.architectures)}));
  convertToLlvm(passes);
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<VMeshDialect, comm::CommDialect, kernel::KernelDialect, arith::ArithDialect,
                  cf::ControlFlowDialect, func::FuncDialect, gpu::GPUDialect, linalg::LinalgDialect,
                  LLVM::LLVMDialect, math::MathDialect, memref::MemRefDialect, NVVM::NVVMDialect,
                  scf::SCFDialect, tensor::TensorDialect, ub::UBDialect, vector::VectorDialect>();
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

namespace {

template <typename Flags>
struct SpmdFlagsFor : PassPipelineOptions<Flags> {
  template <typename T>
  using Option = typename PassPipelineOptions<Flags>::template Option<T>;

  Option<bool> implicitReplication{
      *this, "implicit-replication",
      llvm::cl::desc("Treat every factory and argument as marked implicit_replication")};
  Option<std::string> fallback{*this, "fallback", llvm::cl::init("warn"),
                               llvm::cl::desc("What a fallback does: warn, ignore or error")};
  Option<bool> strictCollectives{
      *this, "strict-collectives",
      llvm::cl::desc("Refuse a collective that the program does not ask for")};
  Option<bool> keepOrder{*this, "keep-order",
                         llvm::cl::desc("Compute each sum of products as it is written")};

  SpmdOptions get() const { return {implicitReplication, fallback, strictCollectives, keepOrder}; }
};

struct SpmdFlags : SpmdFlagsFor<SpmdFlags> {};

struct CpuFlags : SpmdFlagsFor<CpuFlags> {
  Option<unsigned> vectorBits{*this, "vector-bits",
                              llvm::cl::desc("The width of a vector (default: this machine's)")};
  Option<unsigned> vectorRegisters{*this, "vector-registers",
                                   llvm::cl::desc("How many there are (default: this machine's)")};
};

struct CudaFlags : SpmdFlagsFor<CudaFlags> {
  ListOption<std::string> architectures{
      *this, "architectures",
      llvm::cl::desc("Those that get a cubin (default: sm_80,sm_90,sm_100)")};
  Option<std::string> format{
      *this, "format", llvm::cl::init("fatbin"),
      llvm::cl::desc("fatbin (cubins and PTX), ptx, or bitcode (for the emulator)")};
  Option<bool> atomicScatter{*this, "atomic-scatter",
                             llvm::cl::desc("Let a scatter add floats in any order")};
};

} // namespace

static cpu::VectorUnit chooseVectorUnit(const CpuFlags &flags) {
  cpu::VectorUnit unit{128, 16};
  if (auto host = llvm::expectedToOptional(cpu::createTargetMachine("native")))
    unit = cpu::getVectorUnit(**host);
  return {flags.vectorBits ? flags.vectorBits : unit.bits,
          flags.vectorRegisters ? flags.vectorRegisters : unit.registers, unit.streams};
}

void registerPassesAndPipelines() {
  registerVMeshPasses();
  PassPipelineRegistration<SpmdFlags>("vmesh-to-spmd",
                                      "Compile to one rank's program, with comm ops",
                                      [](OpPassManager &passes, const SpmdFlags &flags) {
                                        buildSpmdPipeline(passes, flags.get());
                                      });
  PassPipelineRegistration<CpuFlags>("vmesh-to-cpu", "Compile to the LLVM dialect, for the CPU",
                                     [](OpPassManager &passes, const CpuFlags &flags) {
                                       buildSpmdPipeline(passes, flags.get());
                                       buildCpuPipeline(passes, chooseVectorUnit(flags));
                                     });
  PassPipelineRegistration<CudaFlags>(
      "vmesh-to-cuda", "Compile to the LLVM dialect, with kernels for NVIDIA's GPUs",
      [](OpPassManager &passes, const CudaFlags &flags) {
        buildSpmdPipeline(passes, flags.get());
        buildCudaPipeline(passes, {{flags.architectures.begin(), flags.architectures.end()},
                                   flags.format,
                                   flags.atomicScatter});
      });
}

} // namespace vmesh

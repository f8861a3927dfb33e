//===- Pipelines.cpp - The passes, in order -------------------------------===//

#include "vmesh/Pipelines/Pipelines.h"

#include "Fit.h"
#include "Phases.h"
#include "Plan.h"
#include "vmesh/Lowering/Buffers/Registration.h"
#include "vmesh/Passes.h"

#include "vmesh/Dialect/Comm/IR/CommDialect.h.inc"

#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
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

void buildSpmdPipeline(OpPassManager &passes, const SpmdOptions &options, Stage last) {
  addChecks(passes, options.implicitReplication);
  if (last >= Stage::Core)
    addNormalization(passes);
  if (last == Stage::Batched)
    addBatching(passes, options.fallback);
  if (last >= Stage::Sharded)
    passes.addPass(createPlanPass(options, last));
}

void buildMemoryPipeline(OpPassManager &passes, const SpmdOptions &options) {
  addLowering(passes, options.isForGpu, options.kernels);
  passes.addPass(createFitPass(options));
  addArena(passes, options);
}

static void expandToBranches(OpPassManager &passes) {
  passes.addPass(arith::createArithExpandOpsPass({.includeBf16 = true}));
  passes.addPass(createSCFToControlFlowPass());
}

static void convertToLlvm(OpPassManager &passes) {
  passes.addPass(createConvertToLlvmPass());
  passes.addPass(createReconcileUnrealizedCastsPass());
}

void buildCpuPipeline(OpPassManager &passes, cpu::VectorUnit unit) {
  passes.addPass(createShareKernelsPass());
  passes.addPass(createGenerateCpuPass(
      {static_cast<unsigned>(unit.bits), static_cast<unsigned>(unit.registers), unit.streams,
       static_cast<unsigned>(unit.mathBits),
       cpu::kBf16UnitNames[static_cast<size_t>(unit.bf16)].str()}));
  expandToBranches(passes);
  convertToLlvm(passes);
}

void buildCudaPipeline(OpPassManager &passes, const cuda::TargetOptions &target) {
  passes.addPass(createGenerateCudaPass({llvm::to_vector(target.tf32), target.anyOrder}));
  expandToBranches(passes);
  passes.addPass(createAssembleCudaPass({target.format, llvm::to_vector(target.architectures)}));
  convertToLlvm(passes);
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<VMeshDialect, comm::CommDialect, kernel::KernelDialect, arith::ArithDialect,
                  cf::ControlFlowDialect, func::FuncDialect, gpu::GPUDialect, linalg::LinalgDialect,
                  LLVM::LLVMDialect, math::MathDialect, memref::MemRefDialect, NVVM::NVVMDialect,
                  scf::SCFDialect, tensor::TensorDialect, ub::UBDialect, vector::VectorDialect>();
  registerOpLowerings(registry);
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

} // namespace vmesh

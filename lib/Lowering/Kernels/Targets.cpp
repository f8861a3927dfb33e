//===- Targets.cpp - Each target's kernels for structured ops -------------===//
//
// These tables are all that the compiler knows of what a target does well. An op that is not in
// its target's, or that its kernel declines, is decomposed, or else computed an element at a time.
//
//===----------------------------------------------------------------------===//

#include "Targets.h"

namespace vmesh {

/// A convolution and the gradient of its weight are not here. They decompose into a contraction
/// with a view, which that kernel reads in place.
static const llvm::StringMap<TargetKernel> &getCpuKernels() {
  static const llvm::StringMap<TargetKernel> kTable = {
      {"vmesh.attention", kCpuAttention},
      {"vmesh.attention_grad", kCpuAttentionGrad},
      {"vmesh.cholesky", kCpuMatrices},
      {"vmesh.contract", kCpuContraction},
      {"vmesh.convolution_input_grad", kCpuConvolutionInputGrad},
      {"vmesh.extremum", kCpuExtremum},
      {"vmesh.fft", kCpuFourier},
      {"vmesh.lu", kCpuMatrices},
      {"vmesh.qr", kCpuMatrices},
      {"vmesh.ragged_contract", kCpuRaggedContraction},
      {"vmesh.triangular_solve", kCpuMatrices},
  };
  return kTable;
}

static const llvm::StringMap<TargetKernel> &getGpuKernels() {
  static const llvm::StringMap<TargetKernel> kTable = {
      {"vmesh.contract", kGpuContraction},
  };
  return kTable;
}

static const llvm::StringMap<TargetKernel> &getGpuRewrites() {
  static const llvm::StringMap<TargetKernel> kTable = {
      {"vmesh.attention", kGpuAttention},
      {"vmesh.attention_grad", kGpuAttentionGrad},
      {"vmesh.cholesky", kGpuMatrices},
      {"vmesh.contract", kGpuLinear},
      {"vmesh.convolution", kGpuConvolution},
      {"vmesh.convolution_input_grad", kGpuConvolution},
      {"vmesh.convolution_weight_grad", kGpuConvolution},
      {"vmesh.fft", kGpuFourier},
      {"vmesh.lu", kGpuMatrices},
      {"vmesh.qr", kGpuMatrices},
      {"vmesh.ragged_contract", kGpuRaggedContraction},
      {"vmesh.triangular_solve", kGpuMatrices},
  };
  return kTable;
}

std::optional<Target> Target::get(bool isGpu, StringRef kernels, Location loc) {
  if (!llvm::is_contained<StringRef>({"auto", "always", "never"}, kernels)) {
    emitError(loc) << "'kernels' is auto, always or never, not '" << kernels << "'";
    return std::nullopt;
  }
  Target target;
  target.kernels = isGpu ? &getGpuKernels() : &getCpuKernels();
  target.rewrites = isGpu ? &getGpuRewrites() : nullptr;
  if (kernels != "never")
    target.least = kernels == "auto" ? Fit::Better : Fit::Possible;
  return target;
}

const TargetKernel *Target::find(const Table &table, Operation *op) const {
  auto found = table.find(op->getName().getStringRef());
  if (!least || found == table.end())
    return nullptr;
  // No kernel has a loop that does not run.
  for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (getNumElements(tensor) == 0)
      return nullptr;
  return found->second.fit(op) >= *least ? &found->second : nullptr;
}

} // namespace vmesh

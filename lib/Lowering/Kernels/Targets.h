//===- Targets.h - Each target's kernels for structured ops ---------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

enum class Fit : uint8_t {
  Impossible,
  /// The kernel can do the op, but its decomposition is as fast.
  Possible,
  Better,
};

/// One way to compute an op of one rank's program.
struct TargetKernel {
  Fit (*fit)(Operation *op);
  /// Has a kernel.on_buffers compute the results of the op, and perhaps of some that follow it. The
  /// ops that nothing uses then are erased later.
  void (*build)(Operation *op, function_ref<bool(Value)> isStoredAnyway);
};

class Target {
public:
  /// `kernels` is auto, always or never. Null, with an error, for any other.
  static std::optional<Target> get(bool isGpu, StringRef kernels, Location loc);

  /// Null if `op` is to do without.
  const TargetKernel *findKernel(Operation *op) const { return find(*kernels, op); }
  /// One whose `build` gives other ops on tensors, which are then lowered as any are.
  const TargetKernel *findRewrite(Operation *op) const {
    return rewrites ? find(*rewrites, op) : nullptr;
  }

private:
  using Table = llvm::StringMap<TargetKernel>;
  const TargetKernel *find(const Table &table, Operation *op) const;

  const Table *kernels = nullptr, *rewrites = nullptr;
  std::optional<Fit> least;
};

extern const TargetKernel kCpuContraction, kCpuRaggedContraction, kCpuConvolutionInputGrad,
    kCpuAttention, kCpuAttentionGrad, kCpuExtremum, kCpuFourier, kCpuMatrices, kGpuContraction,
    kGpuLinear, kGpuRaggedContraction, kGpuAttention, kGpuAttentionGrad, kGpuConvolution,
    kGpuFourier, kGpuMatrices;

} // namespace vmesh

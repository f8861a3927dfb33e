//===- Target.h - The GPUs that code is generated for ---------------------===//

#pragma once

#include <string>
#include <vector>

namespace vmesh::cuda {

struct TargetOptions {
  /// Such as `sm_90`. None means sm_80, sm_90 and sm_100.
  std::vector<std::string> architectures;
  /// `fatbin` is a cubin for each architecture, and PTX for later ones. `ptx` is that alone.
  /// `bitcode` is for the emulator.
  std::string format = "fatbin";
  /// `matmul`, `convolution` or both: those that may round f32 operands to TF32.
  std::vector<std::string> tf32;
  /// Whether a library may add floats in an order that differs from run to run.
  bool anyOrder = false;
};

} // namespace vmesh::cuda

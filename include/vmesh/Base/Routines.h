//===- Routines.h - What a GPU's libraries are asked to do ----------------===//

#pragma once

#include "vmesh/Base/Array.h"

#include <array>
#include <string_view>

namespace vmesh {

struct RoutineForm {
  std::string_view name, library;
  /// A letter for each dim of each tensor. All are dense and row-major.
  std::string_view tensors;
  size_t numOptions;
};

/// Stored libraries hold these names, so a row may be added, and never changed.
inline constexpr auto kRoutineForms = std::to_array<RoutineForm>({
    // x w + bias. The options: whether w has the depth first, and whether a tanh GELU follows.
    {"linear", "cuBLASLt", "mk,nk,n->mn", 2},
    {"linear", "cuBLASLt", "mk,kn,n->mn", 2},
    // The query, the key, the value and any bias give the result and either the log of each row's
    // sum, or its peak and its sum below that. The options: the scale, and whether it is causal.
    {"attention", "cuDNN", "bhqd,bhkd,bhke->bhqe,bhq", 2},
    {"attention", "cuDNN", "bhqd,bhkd,bhke->bhqe,bhq,bhq", 2},
    {"attention", "cuDNN", "bhqd,bhkd,bhke,b1qk->bhqe,bhq", 2},
    {"attention", "cuDNN", "bhqd,bhkd,bhke,b1qk->bhqe,bhq,bhq", 2},
    // After the value come the result, its gradient, and the log of each row's sum.
    {"attention_grad", "cuDNN", "bhqd,bhkd,bhke,bhqe,bhqe,bhq->bhqd,bhkd,bhke", 2},
    {"attention_grad", "cuDNN", "bhqd,bhkd,bhke,bhqe,bhqe,bhq,b1qk->bhqd,bhkd,bhke", 2},
    // In groups `g`, with channels last. The options: the strides, the padding and the dilations.
    {"convolution", "cuDNN", "nhwgc,gorsc->npqgo", 6},
    {"convolution", "cuDNN", "ndhwgc,gotrsc->nzpqgo", 9},
    {"convolution_input_grad", "cuDNN", "npqgo,gorsc->nhwgc", 6},
    {"convolution_input_grad", "cuDNN", "nzpqgo,gotrsc->ndhwgc", 9},
    {"convolution_weight_grad", "cuDNN", "nhwgc,npqgo->gorsc", 6},
    {"convolution_weight_grad", "cuDNN", "ndhwgc,nzpqgo->gotrsc", 9},
    // Of complex lines, or of real ones into `n / 2 + 1` terms. The option: whether it is inverse.
    {"fft", "cuFFT", "ln2->ln2", 1},
    {"fft", "cuFFT", "ln->lh2", 1},
    // These three take and give transposes, as LAPACK does. Only a factor's own triangle counts.
    // The i32s are the first minor that is not positive or 0, and the pivots counted from 1.
    {"cholesky", "cuSOLVER", "bnn->bnn,b", 0},
    {"lu", "cuSOLVER", "bnm->bnm,bk", 0},
    // R, and then Q.
    {"qr", "cuSOLVER", "bnm->bnm,bkm", 0},
    // The options: whether the triangle is the upper, and whether its diagonal counts as ones.
    {"triangular_solve", "cuBLAS", "bnn,bnp->bnp", 2},
});

/// One use of a routine.
struct RoutineCall {
  std::string name;
  /// The operands, and then the results.
  std::vector<ArrayType> tensors;
  size_t numOperands = 0;
  std::vector<double> options;

  /// Null if the tensors and the options fit no form.
  const RoutineForm *findForm() const;
  /// `fft(8x512xf32 -> 8x257x2xf32) [0]`
  std::string getTitle() const;
  size_t countResults() const { return tensors.size() - numOperands; }
};

} // namespace vmesh

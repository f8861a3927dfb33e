//===- Target.h - The CPU that code is generated for ----------------------===//

#pragma once

#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

namespace vmesh::cpu {

/// What multiplies bf16: a vector of dot products of pairs, as in AVX-512, or AMX's tiles.
enum class Bf16Unit : uint8_t { None, Pairs, Tiles };
constexpr std::array<llvm::StringRef, 3> kBf16UnitNames = {"none", "pairs", "tiles"};

struct VectorUnit {
  int64_t bits;
  int64_t registers;
  /// Whether a store past the caches is faster than one that first reads its line.
  bool streams = true;
  /// The width of the vectors that the C library's math functions take, or 0.
  int64_t mathBits = 0;
  Bf16Unit bf16 = Bf16Unit::None;
};

/// `cpu` is LLVM's name for a CPU of this machine's architecture, or `native`. Features may follow
/// it, as in `native,-amx-bf16`.
llvm::Expected<std::unique_ptr<llvm::TargetMachine>> createTargetMachine(llvm::StringRef cpu);

VectorUnit getVectorUnit(const llvm::TargetMachine &target);

/// The start of the name of each math function for vectors of so many bits.
llvm::StringRef getVectorMathPrefix(int64_t bits);

/// Fails if `target` has a vector extension that this machine lacks.
llvm::Error checkRunsHere(const llvm::TargetMachine &target);

} // namespace vmesh::cpu

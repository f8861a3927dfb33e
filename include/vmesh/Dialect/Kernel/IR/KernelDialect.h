//===- KernelDialect.h - Flat buffers, and the functions that take them ---===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#include "vmesh/Dialect/Kernel/IR/KernelDialect.h.inc"

namespace vmesh::kernel {

/// How to call a function once it takes buffers: its arguments, its results, and last an arena. It
/// is an attribute of the function from then on, through every later stage.
struct EntryInfo {
  static constexpr llvm::StringLiteral kAttrName = "kernel.entry";

  /// The global types. They are builtin if the function has no mesh.
  FunctionType type;
  /// The arguments that a call may overwrite.
  SmallVector<int64_t> donated;
  /// For each result, the argument whose buffer it shares, or -1.
  SmallVector<int64_t> donors;
  int64_t arenaBytes = 0;

  /// Null if `function` has no such attribute, or a malformed one.
  static std::optional<EntryInfo> readFrom(Operation *function);
  void writeTo(Operation *function) const;
};

/// On a function whose structured ops a target has seen, until it takes buffers.
constexpr llvm::StringLiteral kSelectedAttr = "kernel.selected";

/// Whether `buffer`, as a function or a kernel in it names it, is an argument that holds a result.
/// The caller sees what is stored there even if the run fails.
bool isDonor(Value buffer);
/// Whether `op` is a kernel that stores to one.
bool writesDonor(Operation *op);

/// The most elements of a row that a GPU kernel keeps in the registers of one block.
constexpr int64_t kLongestRow = 32768;

/// The most elements of a buffer, and iterations of a nest. Their bits can be counted in an i64.
constexpr int64_t kLongestBuffer = int64_t{1} << 56;

/// The most that a kernel.scratch can hold.
constexpr int64_t kMostTileBytes = 3 << 20;

/// A signless integer of 1, 8, 16, 32 or 64 bits, or an f16, bf16, f32 or f64.
bool isScalar(Type type);
/// A memref of such scalars, i1 excepted, with one static dim and no layout.
bool isBuffer(Type type);

/// The flat buffer that holds a tensor.
MemRefType getBufferType(Type tensor);

} // namespace vmesh::kernel

//===- Footprint.h - What one rank holds during a call --------------------===//

#pragma once

#include "vmesh/Lowering/Memory/Lifetimes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vmesh {

/// Tensors that are alike but for the numbers in their names, as those of a model's layers are.
struct Holding {
  /// Of an argument or a result, with `*` for the numbers that differ. Empty for a temporary.
  std::string name;
  Location loc;
  /// Of one rank's part.
  std::string type;
  int64_t count = 0;
  /// Of all of them.
  double bytes = 0;

  std::string str() const;
};

/// Each takes a function on buffers. The first counts its arguments, its results, and the backups
/// of those that are partial.
double getFixedBytes(func::FuncOp function);
/// The largest first.
std::vector<Holding> listHoldingsAtPeak(func::FuncOp function, const Lifetimes &lifetimes);

/// As its location has it, or else `Argument 3`.
std::string getArgumentName(BlockArgument argument);
/// With `*` for each number.
std::string dropNumbers(StringRef name);

} // namespace vmesh

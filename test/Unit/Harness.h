//===- Harness.h - Compiled code against the reference interpreter --------===//

#pragma once

#include "vmesh/Runtime/Program.h"

namespace mlir {
class MLIRContext;
} // namespace mlir

namespace vmesh::test {

/// An argument holds `step` times whole numbers from `low` to `high`, as far as its type can.
struct Interval {
  int64_t low = -4, high = 4;
  double step = 1;
};

/// A module with a @main. It may call the C symbol @reverse, which reverses a tensor's elements.
struct Program {
  std::string text;
  std::vector<Interval> arguments;
  /// How far each float result may be from the reference's. Other results must be equal.
  std::vector<double> tolerances;
};

struct Expectation {
  std::vector<Array> arguments, results;
};

/// Draws the arguments, and interprets the program on them.
Result<Expectation> runReference(const Program &program, uint64_t seed);

struct Outcome {
  /// Empty if all is well. What comes before the first colon names the kind of failure.
  std::string failure;
  rt::EntryType type;
  size_t numCollectives = 0;
  std::vector<Array> results;
};

/// Runs the compiled program twice: on shards as a GlobalCall cuts them, and on shards that are
/// as awkward as their types allow. There the padding is NaN or -1, and the parts of a partial
/// value all differ. Also checks that replicas agree, and that only donated arguments change.
/// The last three are the compiler's options.
Outcome runAgainstReference(const Program &program, uint64_t seed, const char *kernels = "auto",
                            const std::string &memory = "", const std::string &hardware = "");

mlir::MLIRContext &getContext();

} // namespace vmesh::test

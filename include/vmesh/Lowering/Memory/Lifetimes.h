//===- Lifetimes.h - When each temporary buffer is needed -----------------===//

#pragma once

#include "vmesh/Interfaces/MLIR.h"

namespace vmesh {

/// A buffer lives from its first use to its last, and through the whole of any loop that uses it
/// but does not define it.
struct Lifetimes {
  /// The temporaries are the results of memref.alloc, and once those are placed, of memref.view.
  explicit Lifetimes(Block &block);

  struct Temporary {
    Value buffer;
    /// Rounded up to the arena's alignment.
    int64_t bytes;
    /// Positions in `steps`, of which both count.
    size_t first, last;
  };

  /// The ops in order. Those in a branch or a loop follow it.
  std::vector<Operation *> steps;
  std::vector<Temporary> temporaries;
  /// For each step, the bytes that are live. There is always an entry.
  std::vector<int64_t> load;

  size_t findPeak() const { return llvm::max_element(load) - load.begin(); }
  int64_t getPeakBytes() const { return load[findPeak()]; }

private:
  void add(Block &block);
};

/// The room that a temporary takes.
int64_t getAlignedBytes(Value buffer);

} // namespace vmesh

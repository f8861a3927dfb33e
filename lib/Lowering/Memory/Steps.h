//===- Steps.h - A block of kernels, as steps that make versions of buffers ===//

#pragma once

#include "vmesh/Dialect/Kernel/IR/Work.h"
#include "vmesh/Transforms/Placement/Hardware.h"

#include <deque>

namespace vmesh {

struct Step;

/// What a buffer holds between two writes.
struct Version {
  Value buffer;
  /// Zero unless the block allocates it.
  int64_t bytes = 0;
  /// Null for what it holds when the block begins.
  Step *maker = nullptr;
  /// The version whose buffer it takes. Its maker counts as reading that, and is its overwriter.
  Version *replaces = nullptr;
  Step *overwriter = nullptr;
  SmallVector<Step *, 2> readers;
  /// The program's own version with these contents, and for such a one, all that have them.
  Version *origin = nullptr;
  SmallVector<Version *, 1> copies;

  /// The position of the last step that needs it.
  size_t getEnd() const;
};

struct Step {
  Operation *op;
  /// Itself, unless it runs another's op again.
  Step *origin = nullptr;
  size_t position = 0, firstPosition = 0;
  SmallVector<Version *, 3> reads, writes;
  double seconds = 0;
  /// The peak of the temporaries of a branch or a loop.
  int64_t innerBytes = 0;
  bool keepsItsPlace = false, communicates = false;
  /// Whether it only fills temporaries, and so may run any number of times.
  bool isPure = false;
  bool isDropped = false;
};

/// The block stays as it is until `rewrite`.
class Steps {
public:
  Steps(Block &block, const Machine &machine);

  /// False if some buffer has two names.
  static bool canModel(Block &block);

  /// Forgets the steps that are dropped, and gives the others their positions.
  void renumber();
  /// For each position, the bytes that are live. There is always an entry.
  std::vector<int64_t> getLoad() const;
  /// A step that runs the op of `origin` again. It is in no order yet, and reads nothing.
  Step *repeat(Step *origin);
  Version *addCopy(Version *origin, Step *maker);
  void rewrite();

  std::vector<Step *> order;

private:
  Block &block;
  std::deque<Step> steps;
  std::deque<Version> versions;
};

} // namespace vmesh

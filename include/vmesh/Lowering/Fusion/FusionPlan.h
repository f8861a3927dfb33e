//===- FusionPlan.h - Which values are stored, and which are fused --------===//
//
// A stored value gets a buffer and a kernel of its own. A fused one is computed, an element at a
// time, inside each kernel that needs it. The plan walks a block backwards, and so knows at each op
// every loop nest that reads the result, and at which indices. It fuses when that repeats no real
// work. A value is computed outside the loops that it does not depend on, so a row's maximum can
// fuse into the loop over that row.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

class FusionPlan {
public:
  /// How many kernels a sum may be put off for, to join its user. Its operands live that long.
  static constexpr int kMostPassed = 4;

  FusionPlan(Block &body, bool isForGpu);

  bool isForGpu() const { return forGpu; }

  bool isStored(Value tensor) const { return stored.contains(tensor); }

  /// Buffers are flat, so a view that keeps the order of its operand needs none of its own.
  static bool sharesBuffer(Operation *op);

  /// Whether kernels compute `tensor` from its indices, even if some other op needs it stored.
  bool isSourceless(Value tensor) const { return sourceless.contains(tensor); }

  /// The stored values whose buffers `op` may overwrite with its result: nothing reads them later,
  /// and `op` reads each element only as it writes the same one.
  SmallVector<Value> getOverwritable(Operation *op) const;
  /// The op for which `tensor` is one of those, or null.
  Operation *getOverwriter(Value tensor) const;
  /// Whether `op` is that op, or comes after all that read `tensor`. The two are of one block.
  bool mayOverwrite(Operation *op, Value tensor) const;
  /// Whether `op` gets a kernel that stores each element of its result once.
  bool isMap(Operation *op) const { return op->getNumResults() == 1 && domains.contains(op); }

private:
  /// A loop of some kernel, as a position in `parents`. kNoLoop indexes a dim of size one.
  using Loop = int;
  static constexpr Loop kNoLoop = -1;

  /// The kernel of `root` reads a tensor. `loops` indexes each dim, unless the index is computed.
  struct Access {
    Operation *root;
    std::optional<SmallVector<Loop, 4>> loops;
    bool operator==(const Access &) const = default;
  };

  struct Reader {
    Operation *root;
    /// It reads each element only as it writes the same element of its result.
    bool isInStep;
  };

  class OpReads;

  void findSourceless(Block &block);
  void plan(Block &block);
  void planElemental(ElementalOpInterface op);
  void planOther(Operation *op);
  bool shouldFuse(ElementalOpInterface op, const Signature &signature) const;
  bool mayRepeat(ElementalOpInterface op, const Signature &signature, ArrayRef<Access> uses) const;
  bool isRedundant(const Access &access) const;
  void propagate(Operation *op, const Signature &signature, const Access &access);

  Access startKernel(Operation *root, Value domain);
  Loop addLoop(Loop parent);
  void addAccess(Value tensor, const Access &access);
  void requireBuffer(Value tensor, Reader reader);
  void noteOverwriter(Value tensor);

  bool forGpu;
  /// How many collectives come after the op that is being planned, and after each kernel.
  int laterCollectives = 0;
  DenseMap<Operation *, int> collectivesAfter;
  /// The same for all the ops that do not fuse.
  int laterKernels = 0;
  DenseMap<Operation *, int> kernelsAfter;
  /// For each loop, the one around it.
  std::vector<Loop> parents;
  /// For each kernel, the access to its own result, and how many ops it holds.
  DenseMap<Operation *, Access> domains;
  DenseMap<Operation *, int> kernelSizes;
  /// Values that are cheap functions of their indices.
  DenseSet<Value> sourceless;
  DenseMap<Value, SmallVector<Access, 1>> accesses;
  DenseMap<Value, SmallVector<Reader, 2>> readers;
  /// For a stored value that is read: the last op of its block that does.
  DenseMap<Value, Reader> lastReaders;
  DenseSet<Value> stored;
  DenseMap<Operation *, SmallVector<Value, 1>> overwritable;
};

} // namespace vmesh

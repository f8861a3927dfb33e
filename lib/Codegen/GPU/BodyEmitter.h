//===- BodyEmitter.h - The scalar code of a kernel.loops, in a GPU kernel -===//
//
// The caller decides which thread runs which iteration, and binds the loops' indices to say so.
// Equal code is emitted once, loads included. That is how a row stays in registers from one
// reduction to the next: unrolled, they ask for the same positions.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "DeviceKernel.h"
#include "KernelCode.h"

namespace vmesh::cuda {

/// What has been emitted on the way to some point of the nest.
struct Scope {
  DenseMap<Value, Lanes> values;
  SmallVector<Value> boundLoops;
  /// The loop of which the thread runs `lanes` neighbouring iterations.
  Value vectorLoop;
  int64_t lanes = 1;
  /// False in a thread that has no iteration, and is here only to take part in shuffles.
  Value mask;
};

/// Threads that deal the iterations of a nest out among themselves, `lanes` at a time.
struct Team {
  Index member;
  int64_t size = 1;
  /// Zero leaves the choice to each nest.
  int64_t lanes = 0;
  bool isUnrolled = false;
};

class BodyEmitter {
public:
  BodyEmitter(DeviceKernel &k, const NestAnalysis &analysis) : k(k), analysis(analysis) {}

  /// Enters iterations `first` to `first + lanes` of `nest`, which lie in one run of its last loop.
  /// The scope's lanes stay as they are unless `lanes` exceeds 1.
  Scope enter(Scope scope, ArrayRef<Loop> nest, Index first, int64_t lanes = 1);
  /// The same for the `chunk`th run of `lanes`, which must divide the size of the last loop.
  Scope enterChunk(Scope scope, ArrayRef<Loop> nest, Index chunk, int64_t lanes);

  /// Runs this member's share of `nest`, and threads `carried` through it.
  Lanes share(const Scope &scope, ArrayRef<Loop> nest, const Team &team, Lanes carried,
              function_ref<Lanes(Scope &, Lanes)> body);

  /// Emits what `roots` need, as far as the loops that are bound allow.
  void hoist(ValueRange roots, Scope &scope);
  void hoistOperands(ArrayRef<Operation *> effects, Scope &scope);
  /// A value for each of the scope's lanes.
  Lanes get(Value value, Scope &scope);

  /// This member's part of a reduction. `nest` is its loops, collapsed.
  Lanes reduce(kernel::ReduceOp op, ArrayRef<Loop> nest, Scope &scope, const Team &team);
  Value combine(kernel::ReduceOp op, Value lhs, Value rhs);

  /// A store that combines is atomic if `isAtomic`.
  void emitEffects(ArrayRef<Operation *> effects, Scope &scope, bool isAtomic = false);

private:
  Lanes emitOp(Operation *op, Scope &scope);
  Lanes lookup(Value value, const Scope &scope);
  Lanes emitLoad(kernel::LoadOp op, const Scope &scope);
  Lanes readOnce(Value buffer, Value position, int64_t count, Value mask);
  void emitStore(kernel::StoreOp op, Scope &scope, bool isAtomic);
  void emitCheck(kernel::CheckOp op, Scope &scope);
  bool varies(Value value, const Scope &scope) const {
    return scope.lanes > 1 && analysis.dependsOn(value, scope.vectorLoop);
  }

  DeviceKernel &k;
  const NestAnalysis &analysis;
  /// By buffer, position and mask.
  DenseMap<std::tuple<Value, Value, Value>, Lanes> loaded;
  DenseMap<Operation *, Value> checkNumbers;
};

/// How to do a store's combining with one atomic instruction, if the GPU has one.
std::optional<LLVM::AtomicBinOp> getAtomicForm(kernel::StoreOp op);

} // namespace vmesh::cuda

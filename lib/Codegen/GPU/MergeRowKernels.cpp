//===- MergeRowKernels.cpp - One kernel for several results of a row ------===//
//
// Fusion gives each stored value a kernel, so a row's mean and its variance would each read the
// row. A kernel that reduces rows is therefore moved into the next one, if that runs over the same
// rows. The second then takes the first's results from registers.
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace vmesh::cuda {
namespace {

/// A kernel's loads and stores, by the buffers of the host's code.
struct Accesses {
  explicit Accesses(kernel::LoopsOp op) : op(op), analysis(op) {
    op.walk([&](kernel::LoadOp load) { loads[getOuterValue(load.getBuffer())].push_back(load); });
    op.walk([&](kernel::StoreOp store) { stores[getOuterValue(store.getBuffer())] = store; });
  }

  /// The stride of `position` along each of the first `count` loops.
  SmallVector<std::optional<int64_t>> getStrides(Value position, size_t count) const {
    SmallVector<std::optional<int64_t>> strides;
    for (const Loop &loop : getLoops(op))
      strides.push_back(analysis.getStride(position, loop.index));
    strides.resize(count, 0);
    return strides;
  }

  /// Whether it is a plain store to every element of its buffer.
  bool fillsItsBuffer(kernel::StoreOp store) const {
    int64_t elements = 1;
    for (const Loop &loop : getLoops(op)) {
      std::optional<int64_t> stride = analysis.getStride(store.getPosition(), loop.index);
      elements *= !stride ? 0 : *stride ? loop.size : 1;
    }
    return !store.getCombiner() && !store.getCondition() &&
           elements == getLength(store.getBuffer());
  }

  /// Views of the arena are left alone, since different ones may be the same memory.
  bool isPlain() const {
    kernel::LoopsOp kernel = op;
    return kernel.getParallel() == std::ssize(kernel.getSizes()) &&
           getEffects(kernel).size() == stores.size() &&
           llvm::all_of(stores.values(), [&](auto store) { return fillsItsBuffer(store); }) &&
           llvm::none_of(kernel.getInputs(),
                         [](Value v) { return v.getDefiningOp<memref::ViewOp>(); });
  }

  kernel::LoopsOp op;
  NestAnalysis analysis;
  llvm::MapVector<Value, SmallVector<kernel::LoadOp>> loads;
  llvm::MapVector<Value, kernel::StoreOp> stores;
};

} // namespace

static bool isInReduction(Operation *op) { return isa<kernel::ReduceOp>(op->getParentOp()); }

static bool isWorthMerging(Accesses &first, Accesses &second) {
  constexpr int64_t kMostCode = 512;
  ArrayRef<int64_t> rows = first.op.getSizes(), loops = second.op.getSizes();
  auto reductions = first.op.getBody()->getOps<kernel::ReduceOp>();
  if (reductions.empty() || loops.take_front(rows.size()) != rows ||
      countElements(loops.drop_front(rows.size())) > kernel::kLongestRow ||
      getCodeSize(first.op) + getCodeSize(second.op) > kMostCode ||
      llvm::any_of(reductions, [&](kernel::ReduceOp reduce) {
        return countTerms(reduce) > kernel::kLongestRow ||
               first.analysis.reducesColumns(reduce, getLoops(first.op));
      }))
    return false;
  return llvm::any_of(second.loads.keys(), [&](Value buffer) {
    return llvm::any_of(first.loads.lookup(buffer), isInReduction) ||
           (rows == loops && first.stores.contains(buffer));
  });
}

/// Two accesses with the same strides to a buffer that one of them fills are to the same element,
/// or, where the strides are only those of the rows, within the same row.
static bool canMerge(Accesses &first, Accesses &second) {
  size_t rows = first.op.getSizes().size(), loops = second.op.getSizes().size();
  auto isOfKernel = [&](Value loop) { return loop.getParentBlock() == second.op.getBody(); };
  for (auto [buffer, store] : first.stores) {
    if (first.loads.contains(buffer) || second.stores.contains(buffer))
      return false;
    for (kernel::LoadOp load : second.loads.lookup(buffer))
      if (!second.analysis.dependsOnlyOn(load.getPosition(), isOfKernel) ||
          second.getStrides(load.getPosition(), loops) !=
              first.getStrides(store.getPosition(), loops))
        return false;
  }
  // The second may overwrite a row once the row's reductions are done, if one team has the row. A
  // reduction of its own for each part of a row gives each part a team, and all would read the row.
  Nest nest = getLoops(second.op);
  bool hasOneTeam =
      llvm::none_of(second.op.getBody()->getOps<kernel::ReduceOp>(), [&](Value total) {
        return llvm::any_of(ArrayRef(nest).drop_front(rows), [&](const Loop &loop) {
          return second.analysis.dependsOn(total, loop.index);
        });
      });
  for (auto [buffer, store] : second.stores)
    for (kernel::LoadOp load : first.loads.lookup(buffer))
      if (!isInReduction(load) || rows == loops || !hasOneTeam ||
          first.getStrides(load.getPosition(), rows) !=
              second.getStrides(store.getPosition(), rows))
        return false;
  return first.isPlain() && second.isPlain();
}

static void merge(Accesses &first, Accesses &second) {
  Block *source = first.op.getBody(), *target = second.op.getBody();
  for (auto [buffer, store] : first.stores) {
    for (kernel::LoadOp load : second.loads.lookup(buffer)) {
      load.replaceAllUsesWith(store.getValue());
      load.erase();
    }
  }
  size_t rows = first.op.getSizes().size();
  for (BlockArgument argument : source->getArguments()) {
    if (argument.getArgNumber() < rows) {
      argument.replaceAllUsesWith(target->getArgument(argument.getArgNumber()));
      continue;
    }
    second.op.getInputsMutable().append(getOuterValue(argument));
    argument.replaceAllUsesWith(target->addArgument(argument.getType(), argument.getLoc()));
  }
  target->getOperations().splice(target->begin(), source->getOperations());
  first.op.erase();
}

void mergeRowKernels(Block &block) {
  kernel::LoopsOp previous;
  for (Operation &op : block) {
    auto current = dyn_cast<kernel::LoopsOp>(op);
    if (current && previous) {
      Accesses first(previous), second(current);
      if (isWorthMerging(first, second) && canMerge(first, second))
        merge(first, second);
    }
    if (current || !(isa<memref::AllocOp>(op) || isMemoryEffectFree(&op)))
      previous = current;
    if (!current)
      for (Region &region : op.getRegions())
        llvm::for_each(region, mergeRowKernels);
  }
}

} // namespace vmesh::cuda

//===- LoopNest.cpp - The loops of a kernel, and how they walk memory -----===//

#include "LoopNest.h"

#include "DeviceKernel.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/RegionUtils.h"

namespace vmesh::cuda {

Nest getLoops(Operation *op) {
  auto reduce = dyn_cast<kernel::ReduceOp>(op);
  ArrayRef<int64_t> sizes = reduce ? reduce.getSizes() : cast<kernel::LoopsOp>(op).getSizes();
  Nest nest;
  for (auto [index, size] : llvm::zip(op->getRegion(0).getArguments(), sizes))
    nest.push_back({index, size, {}});
  return nest;
}

SmallVector<int64_t> getSizes(ArrayRef<Loop> nest) {
  return llvm::map_to_vector(nest, [](const Loop &loop) { return loop.size; });
}

int64_t countIterations(ArrayRef<Loop> nest) { return countElements(getSizes(nest)); }

SmallVector<Operation *> getEffects(kernel::LoopsOp kernel) {
  return llvm::filter_to_vector(llvm::make_pointer_range(*kernel.getBody()),
                                llvm::IsaPred<kernel::StoreOp, kernel::CheckOp>);
}

Value getOuterValue(Value argument) {
  auto kernel = cast<kernel::LoopsOp>(argument.getParentBlock()->getParentOp());
  return kernel
      .getInputs()[cast<BlockArgument>(argument).getArgNumber() - kernel.getSizes().size()];
}

SmallVector<Operation *> getSlice(ValueRange roots, function_ref<bool(Value)> isKnown) {
  SmallVector<Value> pending(roots);
  SetVector<Operation *> found;
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (!op || isKnown(value) || !found.insert(op))
      continue;
    llvm::append_range(pending, op->getOperands());
    visitUsedValuesDefinedAbove(op->getRegions(),
                                [&](OpOperand *use) { pending.push_back(use->get()); });
  }
  // All the blocks enclose one place, and an outer block's ops that it uses come before it.
  SmallVector<Operation *> slice(found.getArrayRef());
  llvm::sort(slice, [](Operation *a, Operation *b) {
    return a->getBlock() == b->getBlock()
               ? a->isBeforeInBlock(b)
               : a->getParentRegion()->isProperAncestor(b->getParentRegion());
  });
  return slice;
}

int64_t getCodeSize(Operation *root) {
  constexpr int64_t kLibraryCall = 16;
  int64_t size = 0;
  root->walk([&](Operation *op) {
    bool isCall = isa<math::MathDialect>(op->getDialect()) || isa<arith::DivFOp>(op);
    if (isCall)
      size += kLibraryCall * (op->getResult(0).getType().isF64() ? 4 : 1);
    else if (!isa<arith::ConstantOp>(op))
      ++size;
  });
  return size;
}

bool NestAnalysis::dependsOn(Operation *effect, Value loop) const {
  return llvm::any_of(effect->getOperands(), [&](Value value) { return dependsOn(value, loop); });
}

Nest NestAnalysis::collapse(ArrayRef<Loop> nest, ArrayRef<Nest> alike) const {
  Nest merged;
  for (size_t position : llvm::seq(nest.size())) {
    auto allows = [&](ArrayRef<Loop> loops) {
      Loop inner = loops[position];
      return canCollapse(*inner.index.getParentBlock(), loops[position - 1].index, inner.index,
                         inner.size);
    };
    Loop loop = nest[position];
    if (position > 0 && allows(nest) && llvm::all_of(alike, [&](const Nest &other) {
          return getSizes(other) != getSizes(nest) || allows(other);
        })) {
      Loop outer = merged.pop_back_val();
      loop.size *= outer.size;
      loop.absorbed = outer.absorbed;
      loop.absorbed.push_back(outer.index);
    }
    merged.push_back(loop);
  }
  return merged;
}

int NestAnalysis::countScatteredLoads(Operation *root, Value loop) const {
  int count = 0;
  root->walk([&](kernel::LoadOp load) {
    std::optional<int64_t> stride = getStride(load.getPosition(), loop);
    count += stride != 0 && stride != 1;
  });
  return count;
}

int64_t NestAnalysis::getVectorLength(Operation *root, Value loop) const {
  constexpr int64_t kLongCode = 64, kLanesOfLongCode = 8;
  int64_t widest = 0;
  auto note = [&](auto access) {
    if (getStride(access.getPosition(), loop) == 1)
      widest = std::max(widest, getElementBytes(access.getBuffer()));
  };
  root->walk([&](kernel::LoadOp load) { note(load); });
  root->walk([&](kernel::StoreOp store) { note(store); });
  if (widest == 0)
    return 1;
  return std::min(kVectorBytes / widest,
                  getCodeSize(root) > kLongCode ? kLanesOfLongCode : kVectorBytes);
}

bool NestAnalysis::reducesColumns(kernel::ReduceOp op, ArrayRef<Loop> outer) const {
  return !outer.empty() && countScatteredLoads(op, outer.back().index) <
                               countScatteredLoads(op, op.getBody()->getArguments().back());
}

} // namespace vmesh::cuda

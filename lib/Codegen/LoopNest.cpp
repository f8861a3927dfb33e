//===- LoopNest.cpp - The loops of a kernel, and how they walk memory -----===//

#include "vmesh/Codegen/LoopNest.h"

namespace vmesh {

Nest getLoops(Operation *op) {
  auto reduce = dyn_cast<kernel::ReductionOpInterface>(op);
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

Value getOuterValue(Value argument) {
  auto kernel = cast<kernel::LoopsOp>(argument.getParentBlock()->getParentOp());
  return kernel
      .getInputs()[cast<BlockArgument>(argument).getArgNumber() - kernel.getSizes().size()];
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

bool NestAnalysis::reducesColumns(kernel::ReductionOpInterface op, ArrayRef<Loop> outer) const {
  return !outer.empty() && countScatteredLoads(op, outer.back().index) <
                               countScatteredLoads(op, op.getTerms().getArguments().back());
}

} // namespace vmesh

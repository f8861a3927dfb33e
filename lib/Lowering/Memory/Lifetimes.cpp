//===- Lifetimes.cpp - When each temporary buffer is needed ---------------===//

#include "vmesh/Lowering/Memory/Lifetimes.h"

#include "vmesh/Base/Buffer.h"
#include "vmesh/Dialect/Kernel/IR/Work.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <numeric>

namespace vmesh {

int64_t getAlignedBytes(Value buffer) {
  return llvm::alignTo(std::max<int64_t>(1, kernel::getBytes(buffer)), Buffer::kAlignment);
}

Lifetimes::Lifetimes(Block &block) {
  add(block);
  load.resize(steps.size() + 1);
  for (const Temporary &temporary : temporaries) {
    load[temporary.first] += temporary.bytes;
    load[temporary.last + 1] -= temporary.bytes;
  }
  std::partial_sum(load.begin(), load.end(), load.begin());
}

void Lifetimes::add(Block &block) {
  DenseMap<Operation *, std::pair<size_t, size_t>> spans;
  for (Operation &op : block) {
    size_t first = steps.size();
    steps.push_back(&op);
    if (kernel::holdsSteps(&op))
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          add(inner);
    spans[&op] = {first, steps.size() - 1};
  }
  for (Operation &op : block) {
    if (!isa<memref::AllocOp, memref::ViewOp>(op))
      continue;
    Temporary temporary{op.getResult(0), getAlignedBytes(op.getResult(0)), SIZE_MAX,
                        spans[&op].first};
    for (Operation *user : op.getUsers()) {
      auto [first, last] = spans[block.findAncestorOpInBlock(*user)];
      temporary.first = std::min(temporary.first, first);
      temporary.last = std::max(temporary.last, last);
    }
    temporary.first = std::min(temporary.first, temporary.last);
    temporaries.push_back(temporary);
  }
}

} // namespace vmesh

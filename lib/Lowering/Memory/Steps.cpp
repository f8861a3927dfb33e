//===- Steps.cpp - A block of kernels, as steps that make versions of buffers ===//

#include "Steps.h"

#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"
#include "vmesh/Lowering/Memory/Lifetimes.h"
#include "vmesh/Lowering/Memory/Schedule.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <numeric>

namespace vmesh {

size_t Version::getEnd() const {
  size_t end = maker ? maker->position : 0;
  for (Step *reader : readers)
    end = std::max(end, reader->position);
  return end;
}

bool Steps::canModel(Block &block) {
  return block.mightHaveTerminator() && llvm::all_of(block, [](Operation &op) {
           return isa<memref::AllocOp, memref::GetGlobalOp>(op) ||
                  llvm::none_of(op.getResultTypes(), llvm::IsaPred<MemRefType>);
         });
}

Steps::Steps(Block &block, const Machine &machine) : block(block) {
  auto isOwn = [&](Value buffer) {
    return buffer.getDefiningOp<memref::AllocOp>() && buffer.getParentBlock() == &block;
  };
  auto add = [&](Value buffer) {
    Version &version =
        versions.emplace_back(Version{buffer, isOwn(buffer) ? getAlignedBytes(buffer) : 0});
    version.copies = {version.origin = &version};
    return &version;
  };
  DenseMap<Value, Version *> latest;
  for (Operation &op : block.without_terminator()) {
    if (isa<memref::AllocOp>(op))
      continue;
    kernel::Work work(&op);
    Step &step = steps.emplace_back(Step{&op});
    step.origin = &step;
    step.position = step.firstPosition = order.size();
    order.push_back(&step);
    step.seconds = predictSeconds(&op, machine);
    step.keepsItsPlace = work.keepsItsPlace;
    step.communicates = work.communicates;
    for (Region &region : op.getRegions())
      if (kernel::holdsSteps(&op) && !region.empty())
        step.innerBytes = std::max(step.innerBytes, Lifetimes(region.front()).getPeakBytes());

    // A temporary that is read before any write holds anything, and so is made by that read.
    for (Value buffer : work.reads)
      if (isOwn(buffer) && !latest.contains(buffer))
        work.writes.push_back(buffer);
    for (Value buffer : llvm::concat<Value>(work.reads, work.writes)) {
      if (!isOwn(buffer) && !latest.contains(buffer))
        latest[buffer] = add(buffer);
      if (Version *read = latest.lookup(buffer))
        step.reads.emplace_back(read)->readers.push_back(&step);
    }
    for (Value buffer : work.writes) {
      Version *made = step.writes.emplace_back(add(buffer));
      made->maker = &step;
      made->replaces = std::exchange(latest[buffer], made);
      if (made->replaces)
        made->replaces->overwriter = &step;
    }
    step.isPure =
        !work.keepsItsPlace && op.getNumResults() == 0 && llvm::all_of(work.writes, isOwn);
  }
}

void Steps::renumber() {
  std::erase_if(order, [](Step *step) { return step->isDropped; });
  for (auto [position, step] : llvm::enumerate(order))
    step->position = position;
}

std::vector<int64_t> Steps::getLoad() const {
  std::vector<int64_t> load(order.size() + 1);
  for (Step *step : order) {
    load[step->position] += step->innerBytes;
    load[step->position + 1] -= step->innerBytes;
    for (Version *made : step->writes) {
      load[step->position + (made->replaces != nullptr)] += made->bytes;
      load[made->getEnd() + 1] -= made->bytes;
    }
  }
  std::partial_sum(load.begin(), load.end(), load.begin());
  return load;
}

Step *Steps::repeat(Step *origin) {
  Step &step = steps.emplace_back(*origin);
  step.reads.clear();
  step.writes.clear();
  step.isDropped = false;
  return &step;
}

Version *Steps::addCopy(Version *origin, Step *maker) {
  Version &copy = versions.emplace_back(Version{origin->buffer, origin->bytes, maker});
  copy.origin = origin;
  origin->copies.push_back(&copy);
  return maker->writes.emplace_back(&copy);
}

void Steps::rewrite() {
  SmallVector<Operation *> stale = llvm::to_vector_of<Operation *>(block.getOps<memref::AllocOp>());
  for (Step &step : steps)
    if (step.isDropped && step.origin == &step)
      stale.push_back(step.op);
  for (Step *step : order) {
    if (step->origin == step)
      continue;
    block.push_front(step->op = step->op->clone());
    note::add(step->op, note::kAgain, UnitAttr::get(step->op->getContext()));
  }

  auto b = OpBuilder::atBlockTerminator(&block);
  DenseMap<Version *, Value> homes;
  for (Step *step : order) {
    for (Version *made : step->writes)
      if (made->bytes > 0)
        homes[made] = made->replaces
                          ? homes.at(made->replaces)
                          : b.cloneWithoutRegions(*made->buffer.getDefiningOp())->getResult(0);
    llvm::SmallDenseMap<Value, Value> renamed;
    for (Version *version : llvm::concat<Version *>(step->reads, step->writes))
      if (version->bytes > 0)
        renamed[version->buffer] = homes.at(version);
    step->op->moveBefore(block.getTerminator());
    step->op->walk<WalkOrder::PreOrder>([&](Operation *op) {
      for (OpOperand &use : op->getOpOperands())
        use.set(renamed.lookup_or(use.get(), use.get()));
      return kernel::holdsSteps(op) ? WalkResult::advance() : WalkResult::skip();
    });
  }
  for (Operation *op : llvm::reverse(stale))
    op->erase();
}

} // namespace vmesh

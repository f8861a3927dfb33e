//===- Order.cpp - Run early the steps that free memory -------------------===//

#include "Steps.h"
#include "vmesh/Lowering/Memory/Schedule.h"

#include <set>

namespace vmesh {
namespace {

class Hoisting {
public:
  explicit Hoisting(ArrayRef<Step *> steps)
      : steps(steps), waits(steps.size()), followers(steps.size()), isDone(steps.size()) {
    DenseMap<Operation *, Step *> stepOf;
    Step *fence = nullptr, *message = nullptr;
    for (Step *step : steps) {
      stepOf[step->op] = step;
      for (Value operand : step->op->getOperands())
        follow(step, stepOf.lookup(operand.getDefiningOp()));
      for (Version *read : step->reads) {
        follow(step, read->maker);
        unread[read] = read->readers.size();
      }
      for (Version *made : step->writes) {
        if (made->replaces)
          followReaders(step, made->replaces, made->bytes == 0 ? kDerivedDepth : 0);
        // The caller must not find what was written after a failure.
        follow(step, made->bytes == 0 ? fence : nullptr);
      }
      follow(step, step->communicates ? message : nullptr);
      fence = step->keepsItsPlace ? step : fence;
      message = step->keepsItsPlace && step->communicates ? step : message;
    }
  }

  std::vector<Step *> order() {
    for (Step *step : steps) {
      // A scalar takes no room, and a kernel may be waiting only for that.
      if (step->op->getNumResults() > 0)
        candidates.insert(step->position);
    }
    for (Step *step : steps) {
      if (!isDone[step->position])
        run(step);
      while (!candidates.empty())
        if (Step *next = steps[candidates.extract(candidates.begin()).value()];
            isWorthRunning(next))
          run(next);
    }
    return std::move(done);
  }

private:
  /// An argument stays as it is while its gathered or cast copies are in use, so that those can be
  /// made again.
  static constexpr int kDerivedDepth = 3;

  void follow(Step *step, Step *earlier) {
    if (!earlier || earlier->position >= step->position)
      return;
    ++waits[step->position];
    followers[earlier->position].push_back(step);
  }

  void followReaders(Step *step, Version *version, int depth) {
    for (Step *reader : version->readers) {
      follow(step, reader);
      if (depth > 0 && reader != step && reader->isPure && reader->reads.size() == 1)
        for (Version *derived : reader->writes)
          followReaders(step, derived, depth - 1);
    }
  }

  bool isWorthRunning(Step *step) const {
    if (isDone[step->position] || waits[step->position] > 0 || step->keepsItsPlace)
      return false;
    int64_t gain = 0;
    // A small summary of a large buffer, such as its norm, brings that buffer's end nearer.
    for (Version *read : step->reads)
      gain += unread.lookup(read) == 1 ? read->bytes : read->bytes / 64;
    for (Version *made : step->writes)
      gain -= made->bytes;
    return gain >= 0;
  }

  void run(Step *step) {
    isDone[step->position] = true;
    done.push_back(step);
    for (Step *follower : followers[step->position])
      if (--waits[follower->position] == 0)
        candidates.insert(follower->position);
    for (Version *read : step->reads)
      if (--unread[read] == 1)
        for (Step *reader : read->readers)
          candidates.insert(reader->position);
  }

  ArrayRef<Step *> steps;
  std::vector<size_t> waits;
  std::vector<SmallVector<Step *>> followers;
  std::vector<bool> isDone;
  DenseMap<Version *, size_t> unread;
  std::set<size_t> candidates;
  std::vector<Step *> done;
};

} // namespace

void orderForMemory(Block &block, const Machine &machine) {
  // A collective in one side of a branch may meet one in the other, so those keep their order.
  for (Operation &op : block)
    for (Region &region : op.getRegions())
      if (kernel::holdsSteps(&op) && !region.empty() &&
          (kernel::getTurns(&op) > 1 || !kernel::Work(&op).communicates))
        orderForMemory(region.front(), machine);
  if (!Steps::canModel(block))
    return;
  Steps steps(block, machine);
  int64_t before = std::ranges::max(steps.getLoad());
  steps.order = Hoisting(steps.order).order();
  steps.renumber();
  if (std::ranges::max(steps.getLoad()) < before - before / 100)
    steps.rewrite();
}

} // namespace vmesh

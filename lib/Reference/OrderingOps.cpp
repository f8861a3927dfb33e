//===- OrderingOps.cpp - Ops that depend on the order along a dim ---------===//

#include "vmesh/Dialect/VMesh/IR/OrderingOps.h"
#include "Arithmetic.h"
#include "Evaluator.h"
#include "LoopNest.h"
#include "vmesh/Dialect/VMesh/IR/ReductionOps.h"

namespace vmesh::reference {

static void evaluate(Evaluator &eval, ScanOp op) {
  Tensor input = eval.get(op.getInput()), result = eval.get(op.getResult());
  input.visitWideType([&]<typename T>(T) {
    forEachLane(input.getShape(), op.getDim(), [&](int64_t, Lane lane) {
      T total = 0;
      for (int64_t i = 0; i < lane.size; ++i) {
        T element = input.get<T>(lane[i]);
        total = i == 0 ? element : combine(op.getCombiner(), total, element);
        result.set(lane[i], total);
      }
    });
  });
}

/// NaN is greater than every number.
template <typename T>
static bool isLess(T a, T b) {
  return a < b || (!std::isnan(a) && std::isnan(b));
}

/// Fills the two results of `op` with as many keys and labels as they hold. Without `labels`, a
/// key's label is its index.
static void sortLanes(Evaluator &eval, Operation *op, int64_t dim, bool descending,
                      const Tensor *labels = nullptr) {
  Tensor keys = eval.get(op->getOperand(0));
  Tensor sortedKeys = eval.get(op->getResult(0)), sortedLabels = eval.get(op->getResult(1));
  keys.visitRealType([&]<typename T>(T) {
    forEachLane(sortedKeys.getShape(), dim, [&](int64_t number, Lane to) {
      Lane from(keys.getShape(), dim, number);
      auto getLabel = [&](int64_t i) { return labels ? labels->get<int64_t>(from[i]) : i; };
      Dims order = countFrom(0, from.size);
      llvm::sort(order, [&](int64_t i, int64_t j) {
        T a = keys.get<T>(from[i]), b = keys.get<T>(from[j]);
        if (isLess(a, b) || isLess(b, a))
          return isLess(a, b) != descending;
        return std::pair(getLabel(i), i) < std::pair(getLabel(j), j);
      });
      for (int64_t i = 0; i < to.size; ++i) {
        sortedKeys.copy(to[i], keys, from[order[i]]);
        sortedLabels.set(to[i], getLabel(order[i]));
      }
    });
  });
}

static void evaluate(Evaluator &eval, SortByOp op) {
  Tensor labels = eval.get(op.getLabels());
  sortLanes(eval, op, op.getDim(), op.getDescending(), &labels);
}

static void evaluate(Evaluator &eval, SortOp op) {
  sortLanes(eval, op, op.getDim(), op.getDescending());
}

static void evaluate(Evaluator &eval, TopKOp op) {
  sortLanes(eval, op, op.getDim(), !op.getSmallest());
}

/// The last result of `op` is the index. If it has another, that is the element.
static void findExtremum(Evaluator &eval, Operation *op, int64_t dim, bool isMax) {
  Tensor input = eval.get(op->getOperand(0));
  Tensors results = eval.getAll(op->getResults());
  input.visitRealType([&]<typename T>(T) {
    forEachLane(input.getShape(), dim, [&](int64_t number, Lane lane) {
      int64_t best = 0;
      for (int64_t i = 1; i < lane.size; ++i) {
        T held = input.get<T>(lane[best]), next = input.get<T>(lane[i]);
        if ((isMax ? next > held : next < held) || (std::isnan(next) && !std::isnan(held)))
          best = i;
      }
      results.back().set(number, best);
      if (results.size() > 1)
        results.front().copy(number, input, lane[best]);
    });
  });
}

static void evaluate(Evaluator &eval, ExtremumOp op) {
  findExtremum(eval, op, op.getDim(), op.getCombiner() == Combiner::Max);
}

static void evaluate(Evaluator &eval, ArgmaxOp op) { findExtremum(eval, op, op.getDim(), true); }
static void evaluate(Evaluator &eval, ArgminOp op) { findExtremum(eval, op, op.getDim(), false); }

void addOrderingOps(OpTable &table) {
  table.add<ScanOp>(evaluate);
  table.add<SortByOp>(evaluate);
  table.add<SortOp>(evaluate);
  table.add<TopKOp>(evaluate);
  table.add<ExtremumOp>(evaluate);
  table.add<ArgmaxOp>(evaluate);
  table.add<ArgminOp>(evaluate);
}

} // namespace vmesh::reference

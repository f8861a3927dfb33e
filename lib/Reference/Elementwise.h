//===- Elementwise.h - Applying a function to broadcast operands ----------===//

#pragma once

#include "Evaluator.h"
#include "LoopNest.h"

namespace vmesh::reference {

/// Sets each element of the result of `op` to `compute` of its `N` operands, read as `T`.
template <typename T, size_t N, typename Fn>
void mapElements(Evaluator &eval, Operation *op, Fn &&compute) {
  Tensor result = eval.get(op->getResult(0));
  Tensors operands = eval.getAll(op->getOperands());
  [&]<size_t... K>(std::index_sequence<K...>) {
    forEachPosition(
        result.getShape(),
        [&](int64_t i, auto... at) { result.set<T>(i, compute(operands[K].get<T>(at)...)); },
        getTrailingStrides(operands[K].getShape(), result.getNdim())...);
  }(std::make_index_sequence<N>());
}

} // namespace vmesh::reference

//===- RaggedOps.cpp - Products in which each row picks its matrix --------===//

#include "vmesh/Dialect/VMesh/IR/RaggedOps.h"
#include "Arithmetic.h"
#include "Evaluator.h"
#include "LoopNest.h"

namespace vmesh::reference {

static void evaluate(Evaluator &eval, RaggedContractOp op) {
  auto [product, idLetters] = op.getEinsum();
  Tensor lhs = eval.get(op.getLhs()), rhs = eval.get(op.getRhs()), ids = eval.get(op.getIds());
  Tensor result = eval.get(op.getResult());
  LetterLoops loops({product.lhs, product.rhs, idLetters, product.result}, {lhs, rhs, ids, result});
  bool scatters = op.getEinsum().scatters();
  ArrayRef<int64_t> matrices =
      (scatters ? result : rhs)
          .getShape()
          .drop_front((scatters ? product.result : product.rhs).find(RaggedEinsum::kPicked));
  int64_t stride = countElements(matrices.drop_front());
  lhs.visitRealType([&]<typename T>(T) {
    std::vector<T> sums(result.getNumElements());
    forEachPosition(
        loops.sizes,
        [&](int64_t, int64_t left, int64_t right, int64_t row, int64_t target) {
          auto id = ids.get<int64_t>(row);
          if (id < 0 || id >= matrices.front())
            return;
          (scatters ? target : right) += id * stride;
          sums[target] = add(sums[target], multiply(lhs.get<T>(left), rhs.get<T>(right)));
        },
        loops.strides[0], loops.strides[1], loops.strides[2], loops.strides[3]);
    for (auto [position, sum] : llvm::enumerate(sums))
      result.set<T>(static_cast<int64_t>(position), sum);
  });
}

void addRaggedOps(OpTable &table) { table.add<RaggedContractOp>(evaluate); }

} // namespace vmesh::reference

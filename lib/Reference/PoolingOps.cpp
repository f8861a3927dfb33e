//===- PoolingOps.cpp - Combining the windows of an image -----------------===//

#include "vmesh/Dialect/VMesh/IR/PoolingOps.h"
#include "Arithmetic.h"
#include "Evaluator.h"
#include "LoopNest.h"
#include "SlidingWindow.h"

namespace vmesh::reference {

static void evaluate(Evaluator &eval, PoolOp op) {
  Tensor input = eval.get(op.getInput()), result = eval.get(op.getResult());
  size_t ndim = op.getWindow().size();
  SlidingWindow sliding{input.getShape().take_back(ndim), op.getWindow(),
                        result.getShape().take_back(ndim), op.getStrides().value_or(op.getWindow()),
                        op.getPadding().value_or(ArrayRef<int64_t>())};
  Combiner combiner = op.getCombiner();
  int64_t numPlanes = countElements(result.getShape().drop_back(ndim));
  int64_t area = countElements(sliding.output);
  input.visitWideType([&]<typename T>(T) {
    T identity = getIdentity<T>(combiner, input.getElementType());
    for (int64_t at = 0; at < area; ++at) {
      Dims covered = sliding.cover(at);
      for (int64_t plane = 0; plane < numPlanes; ++plane) {
        T total = identity;
        for (int64_t position : covered)
          total = combine(combiner, total, sliding.read(input, plane, position, identity));
        result.set(plane * area + at, finish(combiner, total, static_cast<double>(covered.size())));
      }
    }
  });
}

void addPoolingOps(OpTable &table) { table.add<PoolOp>(evaluate); }

} // namespace vmesh::reference

//===- FourierOps.cpp - The discrete Fourier transform --------------------===//

#include "vmesh/Dialect/VMesh/IR/FourierOps.h"
#include "Evaluator.h"
#include "LoopNest.h"

#include <numbers>

namespace vmesh::reference {

static void evaluate(Evaluator &eval, FftOp op) {
  Tensor input = eval.get(op.getInput()), result = eval.get(op.getResult());
  int64_t length = op.getLength();
  double step = (op.getInverse() ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  forEachLane(input.getShape(), op.getDim(), [&](int64_t number, Lane from) {
    Lane to(result.getShape(), op.getDim(), number);
    for (int64_t k = 0; k < to.size; ++k) {
      Complex sum;
      for (int64_t j = 0; j < from.size; ++j)
        sum += input.get<Complex>(from[j]) *
               std::polar(1.0, step * static_cast<double>(j * k % length));
      result.set(to[k], sum);
    }
  });
}

void addFourierOps(OpTable &table) { table.add<FftOp>(evaluate); }

} // namespace vmesh::reference

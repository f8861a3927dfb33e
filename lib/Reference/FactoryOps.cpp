//===- FactoryOps.cpp - Tensors made from nothing -------------------------===//

#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "Arithmetic.h"
#include "Evaluator.h"

namespace vmesh::reference {

static void evaluate(Evaluator &eval, FullOp op) { eval.get(op.getResult()).fill(op.getValue()); }

static void evaluate(Evaluator &eval, ArangeOp op) {
  Tensor result = eval.get(op.getResult());
  auto fill = [&]<typename T>(T) {
    T start = getNumber<T>(op.getStartAttr(), 0), step = getNumber<T>(op.getStepAttr(), 1);
    for (int64_t i = 0, count = result.getNumElements(); i < count; ++i)
      result.set(i, add(start, multiply(step, static_cast<T>(i))));
  };
  if (isa_and_present<FloatAttr>(op.getStartAttr()) || isa_and_present<FloatAttr>(op.getStepAttr()))
    fill(double{});
  else
    result.visitRealType(fill);
}

static LogicalResult evaluate(Evaluator &eval, ConstantOp op) {
  Tensor result = eval.get(op.getResult());
  int64_t position = 0;
  if (isComplex(op.getResult())) {
    if (auto numbers = op.getValue().tryGetValues<std::complex<APFloat>>()) {
      for (const std::complex<APFloat> &value : *numbers)
        result.set(position++,
                   Complex(value.real().convertToDouble(), value.imag().convertToDouble()));
      return success();
    }
  } else if (getElementType(op.getResult()).isFloat()) {
    if (auto reals = op.getValue().tryGetValues<APFloat>()) {
      for (const APFloat &value : *reals)
        result.set(position++, value.convertToDouble());
      return success();
    }
  } else if (auto integers = op.getValue().tryGetValues<APInt>()) {
    for (const APInt &value : *integers)
      result.set(position++, value.getZExtValue());
    return success();
  }
  return emitRunError(op) << "has elements that the reference interpreter cannot read; write them "
                             "as dense<...>";
}

static void evaluate(Evaluator &eval, EyeOp op) {
  Tensor result = eval.get(op.getResult());
  int64_t rows = result.getShape()[0], columns = result.getShape()[1];
  for (int64_t i = 0; i < std::min(rows, columns); ++i)
    result.set<int64_t>(i * columns + i, 1);
}

void addFactoryOps(OpTable &table) {
  table.add<FullOp>(evaluate);
  table.add<ArangeOp>(evaluate);
  table.add<ConstantOp>(evaluate);
  table.add<EyeOp>(evaluate);
}

} // namespace vmesh::reference

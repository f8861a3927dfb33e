//===- RandomOps.cpp - Keys, initialisers and dropout ---------------------===//

#include "vmesh/Dialect/VMesh/IR/RandomOps.h"
#include "Arithmetic.h"
#include "Elementwise.h"
#include "Philox.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"

#include <numbers>

namespace vmesh::reference {

using std::numbers::sqrt2;
using std::numbers::sqrt3;

namespace {
/// The numbers that one run of a random op draws, by position.
class Stream {
public:
  Stream(Evaluator &eval, Value keyOperand, bool isDouble)
      : key(eval.get(keyOperand).get<uint64_t>(0)), isDouble(isDouble) {
    for (int64_t example : eval.randomExamples)
      key = foldIn(key, example);
  }

  /// In [0, 1).
  double getUnit(int64_t i) const {
    return static_cast<double>(isDouble ? bits64(key, i) >> 11 : bits32(key, i) >> 8) * getStep();
  }
  /// In (-1, 1), and symmetric about zero. Both additions are exact in this order.
  double getCentred(int64_t i) const { return (2 * getUnit(i) - 1) + getStep(); }

private:
  double getStep() const { return isDouble ? 0x1p-53 : 0x1p-24; }

  uint64_t key;
  bool isDouble;
};
} // namespace

/// `op` is an initialiser, whose one operand is its key.
static void fill(Evaluator &eval, Operation *op,
                 function_ref<double(const Stream &, int64_t)> draw) {
  Tensor result = eval.get(op->getResult(0));
  Stream stream(eval, op->getOperand(0), result.getElementType() == ElementType::F64);
  for (int64_t i = 0, count = result.getNumElements(); i < count; ++i)
    result.set(i, draw(stream, i));
}

static void fillUniform(Evaluator &eval, Operation *op, double from, double to) {
  fill(eval, op,
       [&](const Stream &stream, int64_t i) { return from + stream.getUnit(i) * (to - from); });
}

static void fillNormal(Evaluator &eval, Operation *op, double mean, double deviation) {
  fill(eval, op, [&](const Stream &stream, int64_t i) {
    return mean + deviation * sqrt2 * erfinv(stream.getCentred(i));
  });
}

static void evaluate(Evaluator &eval, UniformOp op) {
  fillUniform(eval, op, op.getLow(), op.getHigh());
}

static void evaluate(Evaluator &eval, NormalOp op) {
  fillNormal(eval, op, op.getMean(), op.getStd());
}

static void evaluate(Evaluator &eval, TruncNormalOp op) {
  double mean = op.getMean(), scale = op.getStd() * sqrt2, from = op.getLow(), to = op.getHigh();
  double a = std::erf((from - mean) / scale), b = std::erf((to - mean) / scale);
  double limit = std::nextafter(1.0, 0.0);
  fill(eval, op, [&](const Stream &stream, int64_t i) {
    double within = (a + b) / 2 + stream.getCentred(i) * (b - a) / 2;
    double value = mean + scale * erfinv(std::clamp(within, -limit, limit));
    return minimum(maximum(value, from), to);
  });
}

/// The product of all dims but one: dim 0 for the fan-in, and dim 1 for the fan-out.
static double getFan(Value weights, size_t skippedDim) {
  double fan = 1;
  for (auto [dim, size] : llvm::enumerate(getShape(weights)))
    if (dim != skippedDim)
      fan *= static_cast<double>(size);
  return fan;
}

template <typename OpTy>
static double getKaimingDeviation(OpTy op) {
  return op.getGain() / std::sqrt(getFan(op.getResult(), op.getFanOut() ? 1 : 0));
}

template <typename OpTy>
static double getXavierDeviation(OpTy op) {
  return op.getGain() * std::sqrt(2 / (getFan(op.getResult(), 0) + getFan(op.getResult(), 1)));
}

static void evaluate(Evaluator &eval, KaimingUniformOp op) {
  double bound = sqrt3 * getKaimingDeviation(op);
  fillUniform(eval, op, -bound, bound);
}

static void evaluate(Evaluator &eval, KaimingNormalOp op) {
  fillNormal(eval, op, 0, getKaimingDeviation(op));
}

static void evaluate(Evaluator &eval, XavierUniformOp op) {
  double bound = sqrt3 * getXavierDeviation(op);
  fillUniform(eval, op, -bound, bound);
}

static void evaluate(Evaluator &eval, XavierNormalOp op) {
  fillNormal(eval, op, 0, getXavierDeviation(op));
}

/// The mask is the same for every element type.
static void evaluate(Evaluator &eval, DropoutOp op) {
  Tensor input = eval.get(op.getInput()), result = eval.get(op.getResult());
  Stream stream(eval, op.getKey(), /*isDouble=*/false);
  double p = op.getP();
  for (int64_t i = 0, count = result.getNumElements(); i < count; ++i)
    if (stream.getUnit(i) >= static_cast<float>(p))
      result.set(i, input.get<double>(i) / (1 - p));
}

static void evaluate(Evaluator &eval, KeyOp op) {
  Tensor result = eval.get(op.getResult());
  uint64_t key = foldIn(eval.options.seed, op.getStream());
  for (int64_t i = 0, count = result.getNumElements(); i < count; ++i)
    result.set(i, key);
}

static void evaluate(Evaluator &eval, FoldInOp op) { mapElements<uint64_t, 2>(eval, op, foldIn); }

static void evaluate(Evaluator &eval, RandomBitsOp op) {
  bool isWide = getElementType(op.getResult()).isInteger(64);
  mapElements<uint64_t, 2>(eval, op, isWide ? bits64 : bits32);
}

void addRandomOps(OpTable &table) {
  table.add<KeyOp>(evaluate);
  table.add<FoldInOp>(evaluate);
  table.add<RandomBitsOp>(evaluate);
  table.add<UniformOp>(evaluate);
  table.add<NormalOp>(evaluate);
  table.add<TruncNormalOp>(evaluate);
  table.add<KaimingUniformOp>(evaluate);
  table.add<KaimingNormalOp>(evaluate);
  table.add<XavierUniformOp>(evaluate);
  table.add<XavierNormalOp>(evaluate);
  table.add<DropoutOp>(evaluate);
}

} // namespace vmesh::reference

//===- NormalizationOps.cpp - Softmax and the norms -----------------------===//

#include "vmesh/Dialect/VMesh/IR/NormalizationOps.h"
#include "Arithmetic.h"
#include "Evaluator.h"
#include "LoopNest.h"

namespace vmesh::reference {

static SmallVector<double> computeLogSoftmax(const Tensor &input, Lane lane) {
  double peak = -HUGE_VAL, sum = 0;
  for (int64_t i = 0; i < lane.size; ++i)
    peak = maximum(peak, input.get<double>(lane[i]));
  SmallVector<double> logs;
  for (int64_t i = 0; i < lane.size; ++i) {
    logs.push_back(input.get<double>(lane[i]) - peak);
    sum += std::exp(logs.back());
  }
  for (double &log : logs)
    log -= std::log(sum);
  return logs;
}

template <typename OpTy>
static void evaluateSoftmax(Evaluator &eval, OpTy op) {
  Tensor input = eval.get(op.getInput()), result = eval.get(op.getResult());
  forEachLane(input.getShape(), op.getDim(), [&](int64_t, Lane lane) {
    for (auto [i, log] : llvm::enumerate(computeLogSoftmax(input, lane)))
      result.set<double>(lane[i], std::is_same_v<OpTy, SoftmaxOp> ? std::exp(log) : log);
  });
}

static LogicalResult evaluate(Evaluator &eval, CrossEntropyOp op) {
  Tensor logits = eval.get(op.getLogits()), labels = eval.get(op.getLabels());
  if (failed(checkInRange(op, labels, logits.getShape().back())))
    return failure();
  Tensor result = eval.get(op.getResult());
  forEachLane(logits.getShape(), getNdim(op.getLogits()) - 1, [&](int64_t i, Lane lane) {
    result.set(i, -computeLogSoftmax(logits, lane)[labels.get<int64_t>(i)]);
  });
  return success();
}

static void evaluate(Evaluator &eval, LayerNormOp op) {
  Tensor input = eval.get(op.getInput()), result = eval.get(op.getResult());
  Tensor weight = eval.get(op.getWeight()), bias = eval.get(op.getBias());
  int64_t length = weight.getNumElements();
  for (int64_t first = 0, count = input.getNumElements(); first < count; first += length) {
    double squares = 0, mean = computeMean(static_cast<double>(length), [&](auto add) {
                          for (int64_t i = 0; i < length; ++i)
                            add(input.get<double>(first + i));
                        });
    auto center = [&](int64_t i) { return input.get<double>(first + i) - mean; };
    for (int64_t i = 0; i < length; ++i)
      squares += center(i) * center(i);
    double deviation = std::sqrt(squares / static_cast<double>(length) + op.getEps());
    for (int64_t i = 0; i < length; ++i)
      result.set(first + i, center(i) / deviation * weight.get<double>(i) + bias.get<double>(i));
  }
}

/// For each row along `dims`, in order: its elements' positions.
static std::vector<Dims> listRows(const Tensor &input, ArrayRef<int64_t> dims) {
  std::vector<Dims> rows;
  forEachGroup(input, dims, [&](int64_t, auto forEachElement) {
    rows.emplace_back();
    forEachElement([&](int64_t at) { rows.back().push_back(at); });
  });
  return rows;
}

static double average(const Dims &row, function_ref<double(int64_t)> term) {
  return computeMean(static_cast<double>(row.size()), [&](auto add) {
    for (int64_t position : row)
      add(term(position));
  });
}

static void evaluate(Evaluator &eval, NormalizeOp op) {
  Tensor input = eval.get(op.getInput());
  Tensors results = eval.getAll(op.getResults());
  for (auto [number, row] : llvm::enumerate(listRows(input, op.getDims()))) {
    double mean = average(row, [&](int64_t i) { return input.get<double>(i); });
    double variance =
        average(row, [&](int64_t i) { return std::pow(input.get<double>(i) - mean, 2); });
    double scale = 1 / std::sqrt(variance + op.getEps());
    for (int64_t i : row)
      results[0].set(i, (input.get<double>(i) - mean) * scale);
    results[1].set(static_cast<int64_t>(number), mean);
    results[2].set(static_cast<int64_t>(number), scale);
  }
}

static void evaluate(Evaluator &eval, NormalizeGradOp op) {
  Tensor gradient = eval.get(op.getGradient()), input = eval.get(op.getInput());
  Tensor result = eval.get(op.getResult());
  for (auto [number, row] : llvm::enumerate(listRows(input, op.getDims()))) {
    auto mean = eval.get(op.getMean()).get<double>(static_cast<int64_t>(number));
    auto scale = eval.get(op.getScale()).get<double>(static_cast<int64_t>(number));
    auto normal = [&](int64_t i) { return (input.get<double>(i) - mean) * scale; };
    double level = average(row, [&](int64_t i) { return gradient.get<double>(i); });
    double along = average(row, [&](int64_t i) { return gradient.get<double>(i) * normal(i); });
    for (int64_t i : row)
      result.set(i, (gradient.get<double>(i) - level - normal(i) * along) * scale);
  }
}

void addNormalizationOps(OpTable &table) {
  table.add<SoftmaxOp>(evaluateSoftmax<SoftmaxOp>);
  table.add<LogSoftmaxOp>(evaluateSoftmax<LogSoftmaxOp>);
  table.add<CrossEntropyOp>(evaluate);
  table.add<NormalizeOp>(evaluate);
  table.add<NormalizeGradOp>(evaluate);
  table.add<LayerNormOp>(evaluate);
}

} // namespace vmesh::reference

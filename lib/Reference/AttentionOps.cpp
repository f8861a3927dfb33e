//===- AttentionOps.cpp - Scaled dot-product attention, and its gradient --===//

#include "vmesh/Dialect/VMesh/IR/AttentionOps.h"
#include "Arithmetic.h"
#include "Evaluator.h"
#include "LoopNest.h"
#include "Philox.h"

namespace vmesh::reference {

namespace {

/// One query's row of scores.
template <typename OpTy>
struct Row {
  Row(Evaluator &eval, OpTy op, int64_t number) : number(number) {
    Tensor query = eval.get(op.getQuery()), key = eval.get(op.getKey());
    ArrayRef<int64_t> rows = query.getShape().drop_back();
    int64_t width = query.getShape().back(), keys = key.getShape().drop_back().back();
    // Neighbouring heads share one of the keys'.
    int64_t group =
        rows.size() < 2 ? 1 : rows.drop_back().back() / key.getShape().drop_back(2).back();
    firstKey = number / rows.back() / group * keys;

    int64_t seen = op.getCausal() ? number % rows.back() + 1 : keys;
    if (op.getLimits()) {
      Tensor limits = eval.get(op.getLimits());
      seen = std::min(seen, limits.get<int64_t>(locate(limits, rows, number)));
    }
    scale = op.getScale() ? op.getScale()->convertToDouble()
                          : 1 / std::sqrt(std::max<double>(width, 1));
    Dims all(rows);
    all.push_back(keys);
    for (int64_t j = 0; j < keys; ++j) {
      double score = 0;
      for (int64_t d = 0; d < width; ++d)
        score +=
            query.get<double>(number * width + d) * key.get<double>((firstKey + j) * width + d);
      score *= scale;
      if (op.getMask()) {
        Tensor mask = eval.get(op.getMask());
        int64_t position = locate(mask, all, number * keys + j);
        bool isBoolean = getElementType(op.getMask()).isInteger(1);
        score += !isBoolean                     ? mask.get<double>(position)
                 : mask.get<uint64_t>(position) ? 0
                                                : -HUGE_VAL;
      }
      scores.push_back(j < seen ? score : -HUGE_VAL);
      kept.push_back(1);
      if (op.getSeeds()) {
        Tensor seeds = eval.get(op.getSeeds());
        uint64_t bits = bits32(seeds.get<uint64_t>(locate(seeds, rows, number)), j);
        kept.back() = std::ldexp(bits >> 8, -24) < op.getDropout() ? 0 : 1 / (1 - op.getDropout());
      }
    }
  }

  /// The element of `tensor` that it has at `position` when it is broadcast to `shape`.
  static int64_t locate(const Tensor &tensor, ArrayRef<int64_t> shape, int64_t position) {
    int64_t own = 0;
    Dims strides = getTrailingStrides(tensor.getShape(), shape.size());
    for (size_t dim = shape.size(); dim-- > 0; position /= shape[dim])
      own += position % shape[dim] * strides[dim];
    return own;
  }

  int64_t number;
  /// Among the rows of all the keys.
  int64_t firstKey;
  double scale;
  /// The second is what dropout multiplies a weight by.
  SmallVector<double> scores, kept;
};

} // namespace

static void evaluate(Evaluator &eval, AttentionOp op) {
  Tensor value = eval.get(op.getValue());
  Tensors results = eval.getAll(op.getResults());
  int64_t width = value.getShape().back();
  for (int64_t i = 0; i < results[1].getNumElements(); ++i) {
    Row row(eval, op, i);
    double peak = -HUGE_VAL, total = 0;
    for (double score : row.scores)
      peak = maximum(peak, score);
    if (peak == -HUGE_VAL)
      continue;
    for (double score : row.scores)
      total += std::exp(score - peak);
    for (int64_t e = 0; e < width; ++e) {
      double sum = 0;
      for (int64_t j = 0; j < std::ssize(row.scores); ++j)
        sum += std::exp(row.scores[j] - peak) * row.kept[j] *
               value.get<double>((row.firstKey + j) * width + e);
      results[0].set(i * width + e, sum / total);
    }
    results[1].set(i, peak);
    results[2].set(i, std::log(total));
  }
}

static void evaluate(Evaluator &eval, AttentionGradOp op) {
  Tensor query = eval.get(op.getQuery()), key = eval.get(op.getKey()),
         value = eval.get(op.getValue());
  Tensor gradient = eval.get(op.getGradient()), peak = eval.get(op.getPeak());
  Tensor logTotal = eval.get(op.getLogTotal()), delta = eval.get(op.getDelta());
  int64_t width = query.getShape().back(), valueWidth = value.getShape().back();
  std::array sums = {std::vector<double>(query.getNumElements()),
                     std::vector<double>(key.getNumElements()),
                     std::vector<double>(value.getNumElements())};
  for (int64_t i = 0; i < peak.getNumElements(); ++i) {
    Row row(eval, op, i);
    for (int64_t j = 0; j < std::ssize(row.scores); ++j) {
      int64_t k = row.firstKey + j;
      double weight = std::exp(row.scores[j] - peak.get<double>(i) - logTotal.get<double>(i)),
             pull = 0;
      for (int64_t e = 0; e < valueWidth; ++e) {
        pull += gradient.get<double>(i * valueWidth + e) * value.get<double>(k * valueWidth + e);
        sums[2][k * valueWidth + e] +=
            weight * row.kept[j] * gradient.get<double>(i * valueWidth + e);
      }
      double slope = weight * (pull * row.kept[j] - delta.get<double>(i)) * row.scale;
      for (int64_t d = 0; d < width; ++d) {
        sums[0][i * width + d] += slope * key.get<double>(k * width + d);
        sums[1][k * width + d] += slope * query.get<double>(i * width + d);
      }
    }
  }
  for (auto [result, all] : llvm::zip_equal(eval.getAll(op.getResults()), sums))
    for (auto [position, sum] : llvm::enumerate(all))
      result.set<double>(static_cast<int64_t>(position), sum);
}

void addAttentionOps(OpTable &table) {
  table.add<AttentionOp>(evaluate);
  table.add<AttentionGradOp>(evaluate);
}

} // namespace vmesh::reference

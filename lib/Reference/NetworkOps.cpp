//===- NetworkOps.cpp - The usual layers of a neural network --------------===//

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

namespace {
/// A window that slides over an image, which is the last dims of a tensor.
struct SlidingWindow {
  ArrayRef<int64_t> image, window, output;
  /// Each has an entry for every dim, or none.
  ArrayRef<int64_t> strides, padding, dilations;

  static constexpr int64_t kInPadding = -1;

  /// The positions in the image of what the window covers, for one position of the output.
  Dims cover(int64_t inOutput) const {
    Shape outputStrides = computeStrides(output);
    Dims positions = {0};
    for (size_t dim = 0; dim < image.size(); ++dim) {
      auto entry = [&](ArrayRef<int64_t> list, int64_t absent) {
        return list.empty() ? absent : list[dim];
      };
      int64_t first =
          inOutput / outputStrides[dim] % output[dim] * entry(strides, 1) - entry(padding, 0);
      for (int64_t outer : std::exchange(positions, {}))
        for (int64_t tap = 0; tap < window[dim]; ++tap) {
          int64_t index = first + tap * entry(dilations, 1);
          bool inside = outer != kInPadding && index >= 0 && index < image[dim];
          positions.push_back(inside ? outer * image[dim] + index : kInPadding);
        }
    }
    return positions;
  }

  /// Element `position` of image number `plane` of `input`.
  template <typename T>
  T read(const Tensor &input, int64_t plane, int64_t position, T filler) const {
    return position == kInPadding ? filler : input.get<T>(plane * countElements(image) + position);
  }
};
} // namespace

static void evaluate(Evaluator &eval, ConvOp op) {
  Tensor input = eval.get(op.getInput()), weight = eval.get(op.getWeight());
  Tensor result = eval.get(op.getResult());
  size_t ndim = weight.getNdim() - 2;
  SlidingWindow sliding{input.getShape().take_back(ndim),
                        weight.getShape().take_back(ndim),
                        result.getShape().take_back(ndim),
                        op.getStrides().value_or(ArrayRef<int64_t>()),
                        op.getPadding().value_or(ArrayRef<int64_t>()),
                        op.getDilations().value_or(ArrayRef<int64_t>())};
  int64_t numFilters = weight.getShape()[0], numChannels = weight.getShape()[1];
  int64_t numPlanes = countElements(result.getShape().drop_back(ndim));
  int64_t area = countElements(sliding.output);
  input.visitWideType([&]<typename T>(T) {
    for (int64_t at = 0; at < area; ++at) {
      Dims covered = sliding.cover(at);
      for (int64_t plane = 0; plane < numPlanes; ++plane) {
        int64_t firstChannel = plane / numFilters * numChannels;
        int64_t inWeight = plane % numFilters * numChannels * std::ssize(covered);
        T sum = 0;
        for (int64_t channel = 0; channel < numChannels; ++channel)
          for (int64_t position : covered)
            sum = add(sum, multiply(sliding.read<T>(input, firstChannel + channel, position, 0),
                                    weight.get<T>(inWeight++)));
        result.set(plane * area + at, sum);
      }
    }
  });
}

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

void addNetworkOps(OpTable &table) {
  table.add<SoftmaxOp>(evaluateSoftmax<SoftmaxOp>);
  table.add<LogSoftmaxOp>(evaluateSoftmax<LogSoftmaxOp>);
  table.add<CrossEntropyOp>(evaluate);
  table.add<LayerNormOp>(evaluate);
  table.add<ConvOp>(evaluate);
  table.add<PoolOp>(evaluate);
}

} // namespace vmesh::reference

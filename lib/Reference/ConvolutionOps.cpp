//===- ConvolutionOps.cpp - Products with a window that slides over an image ===//

#include "vmesh/Dialect/VMesh/IR/ConvolutionOps.h"
#include "Arithmetic.h"
#include "Evaluator.h"
#include "LoopNest.h"
#include "SlidingWindow.h"

namespace vmesh::reference {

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

/// The three ops have the same terms. Each sums them into a different one of the three tensors.
template <typename OpTy>
static void evaluateProduct(Evaluator &eval, OpTy op) {
  Einsum einsum = Einsum::parse(op.getEquation());
  Tensors tensors = {eval.get(op->getOperand(0)), eval.get(op->getOperand(1)),
                     eval.get(op->getResult(0))};
  size_t ndim = tensors[0].getNdim() - einsum.lhs.size();
  auto getLast = [&](Value tensor) { return getShape(tensor).take_back(ndim); };
  SlidingWindow sliding{getLast(op.getImage()),
                        getLast(op.getWeight()),
                        getLast(op.getOutput()),
                        op.getStrides().value_or(ArrayRef<int64_t>()),
                        op.getPadding().value_or(ArrayRef<int64_t>()),
                        op.getDilations().value_or(ArrayRef<int64_t>())};
  LetterLoops loops({einsum.lhs, einsum.rhs, einsum.result}, tensors);
  tensors[0].visitWideType([&]<typename T>(T) {
    std::vector<T> sums(tensors[2].getNumElements());
    for (int64_t at = 0; at < countElements(sliding.output); ++at) {
      for (auto [index, place] : llvm::enumerate(sliding.cover(at))) {
        auto tap = static_cast<int64_t>(index);
        bool isPadding = place == SlidingWindow::kInPadding;
        std::array<int64_t, 3> within = {place, tap, at};
        if constexpr (std::is_same_v<OpTy, ConvolutionInputGradOp>)
          within = {at, tap, place};
        else if constexpr (std::is_same_v<OpTy, ConvolutionWeightGradOp>)
          within = {place, at, tap};
        if (isPadding && std::is_same_v<OpTy, ConvolutionInputGradOp>)
          continue;
        forEachPosition(
            loops.sizes,
            [&](int64_t, int64_t lhs, int64_t rhs, int64_t result) {
              T &sum = sums[result + within[2]];
              sum = add(sum, multiply(isPadding ? T() : tensors[0].get<T>(lhs + within[0]),
                                      tensors[1].get<T>(rhs + within[1])));
            },
            loops.strides[0], loops.strides[1], loops.strides[2]);
      }
    }
    for (auto [position, sum] : llvm::enumerate(sums))
      tensors[2].set<T>(static_cast<int64_t>(position), sum);
  });
}

void addConvolutionOps(OpTable &table) {
  table.add<ConvOp>(evaluate);
  table.add<ConvolutionOp>(evaluateProduct<ConvolutionOp>);
  table.add<ConvolutionInputGradOp>(evaluateProduct<ConvolutionInputGradOp>);
  table.add<ConvolutionWeightGradOp>(evaluateProduct<ConvolutionWeightGradOp>);
}

} // namespace vmesh::reference

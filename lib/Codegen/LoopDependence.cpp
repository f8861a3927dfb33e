//===- LoopDependence.cpp - How a kernel's values vary with its loops -----===//
//
// Coefficients are unsigned, so that they wrap exactly as the i64 arithmetic that they describe.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Codegen/LoopDependence.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace vmesh {

LoopDependence::LoopDependence(kernel::LoopsOp kernel) {
  analyse(*kernel.getBody(), kernel.getSizes().size());
}

std::optional<SmallVector<uint64_t, 2>> LoopDependence::getWeights(Operation *op) {
  using Weights = SmallVector<uint64_t, 2>;
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isSignlessInteger(64))
    return std::nullopt;
  if (isa<arith::AddIOp>(op))
    return Weights{1, 1};
  if (isa<arith::SubIOp>(op))
    return Weights{1, ~uint64_t{0}};
  if (isa<arith::MulIOp>(op)) {
    for (unsigned constant : {1, 0}) {
      if (std::optional<int64_t> factor = getConstantIntValue(op->getOperand(constant))) {
        Weights weights(2, 0);
        weights[1 - constant] = *factor;
        return weights;
      }
    }
  }
  return std::nullopt;
}

void LoopDependence::analyse(Block &block, size_t numLoops) {
  for (Value loop : block.getArguments().take_front(numLoops))
    forms[loop].coefficients[loop] = 1;
  for (Operation &op : block) {
    Form form;
    auto absorb = [&](Value operand, std::optional<uint64_t> weight) {
      auto found = forms.find(operand);
      if (found == forms.end())
        return;
      form.others.insert_range(found->second.others);
      for (auto [loop, coefficient] : found->second.coefficients) {
        if (weight)
          form.coefficients[loop] += coefficient * *weight;
        else
          form.others.insert(loop);
      }
    };

    auto weights = getWeights(&op);
    for (auto [index, operand] : llvm::enumerate(op.getOperands()))
      absorb(operand, weights ? std::optional((*weights)[index]) : std::nullopt);
    // A term that cancels is still computed from its index, and must not be hoisted above it.
    for (auto [loop, coefficient] : form.coefficients)
      if (coefficient == 0)
        form.others.insert(loop);

    if (auto reduce = dyn_cast<kernel::ReductionOpInterface>(op)) {
      Block &body = reduce.getTerms();
      analyse(body, body.getNumArguments());
      for (Value term : body.getTerminator()->getOperands())
        absorb(term, std::nullopt);
      for (Value loop : body.getArguments())
        form.others.erase(loop);
    }
    for (Value result : op.getResults())
      forms[result] = form;
  }
}

std::optional<int64_t> LoopDependence::getStride(Value value, Value loop) const {
  auto found = forms.find(value);
  if (found == forms.end())
    return 0;
  if (found->second.others.contains(loop))
    return std::nullopt;
  return found->second.coefficients.lookup(loop);
}

bool LoopDependence::dependsOnlyOn(Value value, function_ref<bool(Value)> isAllowed) const {
  auto found = forms.find(value);
  return found == forms.end() || (llvm::all_of(found->second.others, isAllowed) &&
                                  llvm::all_of(found->second.coefficients.keys(), isAllowed));
}

bool LoopDependence::canCollapse(Block &block, Value outer, Value inner, int64_t innerSize) const {
  WalkResult walked = block.walk([&](Operation *op) {
    if (getWeights(op))
      return WalkResult::advance();
    for (Value operand : op->getOperands()) {
      auto found = forms.find(operand);
      if (found != forms.end() && found->second.coefficients.lookup(outer) !=
                                      found->second.coefficients.lookup(inner) * innerSize)
        return WalkResult::interrupt();
    }
    return WalkResult::advance();
  });
  return !walked.wasInterrupted();
}

} // namespace vmesh

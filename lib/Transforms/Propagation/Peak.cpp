//===- Peak.cpp - What a global program holds at its fullest --------------===//

#include "vmesh/Transforms/Propagation/Peak.h"

#include <numeric>

namespace vmesh {

static bool isView(Value value) { return value.getDefiningOp<ViewOpInterface>() != nullptr; }

static double getStoredBytes(Value value) {
  if (isView(value) || !isa<ShapedType>(value.getType()) || hasUnknownSize(value.getType()))
    return 0;
  return static_cast<double>(getNumElements(value)) * getByteWidth(getElementType(value));
}

Peak::Peak(func::FuncOp function) {
  SmallVector<Operation *> ops;
  function.getBody().walk([&](Operation *op) { ops.push_back(op); });
  llvm::MapVector<Value, std::pair<size_t, size_t>> spans;
  for (Value argument : function.getArguments())
    spans[argument] = {0, ops.size() - 1};
  for (auto [position, op] : llvm::enumerate(ops)) {
    for (Value operand : op->getOperands()) {
      while (isView(operand))
        operand = operand.getDefiningOp()->getOperand(0);
      if (auto *span = spans.find(operand); span != spans.end())
        span->second.second = std::max(span->second.second, position);
    }
    for (Value result : op->getResults())
      spans[result] = {position, position};
  }

  std::vector<double> load(ops.size() + 1);
  for (auto [value, span] : spans) {
    load[span.first] += getStoredBytes(value);
    load[span.second + 1] -= getStoredBytes(value);
  }
  std::partial_sum(load.begin(), load.end(), load.begin());
  size_t fullest = llvm::max_element(load) - load.begin();
  bytes = load[fullest];
  for (auto [value, span] : spans)
    if (span.first <= fullest && fullest <= span.second && !isView(value))
      live.insert(value);
}

bool Peak::counts(Value value) const {
  return live.contains(value) || getStoredBytes(value) > bytes / 16;
}

} // namespace vmesh

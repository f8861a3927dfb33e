//===- PartialSums.cpp - Which linear ops may run on the parts of a sum ---===//

#include "PartialSums.h"

#include "vmesh/Interfaces/OpInterfaces.h"

namespace vmesh {
namespace {

class BoundsFinder {
public:
  Bounds find(Value value) {
    constexpr size_t kMostValues = 128;
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Type element = getElementType(value);
    if (element.isInteger(1))
      return {0, 1};
    auto op = value.getDefiningOp<AlgebraOpInterface>();
    if (!element.isFloat() || !op || value != op->getResult(0) || known.size() == kMostValues)
      return {};
    known[value] = {};
    Bounds bounds = op.getBounds([&](Value other) { return find(other); });
    // A bound that the type cannot hold becomes an infinity, or a zero.
    double greatest = element.isF16() ? 0x1p15 : 0x1p127;
    double least = element.isF16() ? 0x1p-14 : 0x1p-126;
    auto loosen = [&](double high) {
      return high > greatest ? HUGE_VAL : std::abs(high) < least && high < 0 ? 0 : high;
    };
    return known[value] = {-loosen(-bounds.low), loosen(bounds.high)};
  }

private:
  DenseMap<Value, Bounds> known;
};

} // namespace

bool mayRunOnParts(Operation *op, ArrayRef<unsigned> linear) {
  // A greater factor could make the parts overflow, far from where their sum would.
  constexpr double kGreatestFactor = 0x1p24;
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    if (llvm::is_contained(linear, operand.getOperandNumber()) ||
        !getElementType(operand.get()).isFloat())
      return true;
    Bounds bounds = BoundsFinder().find(operand.get());
    return (getRoleOf(op) == Role::Divide ? bounds.invert() : bounds).getGreatestSize() <=
           kGreatestFactor;
  });
}

} // namespace vmesh

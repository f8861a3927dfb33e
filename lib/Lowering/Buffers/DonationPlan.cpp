//===- DonationPlan.cpp - Which values lie in a donated argument's buffer -===//

#include "DonationPlan.h"
#include "vmesh/Dialect/VMesh/IR/DonationOps.h"

namespace vmesh {

/// Communication only passes on the failures of other ranks, which can come at any time.
static bool mayFail(Operation *op) {
  WalkResult walked = op->walk([](Operation *inner) {
    bool isSafe =
        inner->getNumRegions() > 0 || isMemoryEffectFree(inner) || isa<GroupOpInterface>(inner);
    return isSafe ? WalkResult::advance() : WalkResult::interrupt();
  });
  return walked.wasInterrupted();
}

/// What a transport writes may be left half done, so that is never a donated buffer.
static bool isReceived(Value value) {
  Operation *op = value.getDefiningOp();
  return isa<GroupOpInterface>(op) && !isa<ElementalOpInterface>(op);
}

/// A table that is computed in place should wait for the check of its scatter's coordinates.
static void delayTable(Operation &scatter) {
  Value table = getAccumulator(&scatter);
  if (table && table.getDefiningOp<ElementalOpInterface>() && table.hasOneUse())
    table.getDefiningOp()->moveBefore(&scatter);
}

DonationPlan::DonationPlan(func::FuncOp function)
    : function(function), body(function.front()), globalType(getGlobalType(function)),
      donors(function.getNumResults(), -1) {
  for (int64_t argument : llvm::seq<int64_t>(function.getNumArguments()))
    if (function.getArgAttr(argument, kDonateAttr))
      donated.push_back(argument);
  noteAssignments();
  if (llvm::any_of(donated, [&](int64_t argument) { return !getNamedResult(argument); }))
    llvm::for_each(body, delayTable);
}

std::optional<int64_t> DonationPlan::getNamedResult(int64_t argument) const {
  func::FuncOp op = function;
  auto result = op.getArgAttrOfType<IntegerAttr>(argument, kDonateAttr);
  return result ? std::optional(result.getInt()) : std::nullopt;
}

/// If nothing can fail between the two, a value may as well be written where it is computed.
/// Otherwise its `assign` stays, as the kernel that writes it.
void DonationPlan::noteAssignments() {
  DenseSet<Operation *> sinceLastFailure;
  function.walk([&](Operation *op) {
    bool isOutermost = op->getBlock() == &body;
    auto assign = dyn_cast<AssignOp>(op);
    if (!assign) {
      if (isOutermost && mayFail(op))
        sinceLastFailure.clear();
      else if (isOutermost)
        sinceLastFailure.insert(op);
      return;
    }
    Value input = assign.getInput();
    int64_t argument = assign.getArgument();
    bool counts = isOutermost && argument < function.getNumArguments() && getNamedResult(argument);
    bool stays = counts && input != body.getArgument(argument) &&
                 !assigned.contains({input, argument}) &&
                 (!sinceLastFailure.contains(input.getDefiningOp()) || isReceived(input));
    if (counts)
      assigned.insert({stays ? assign.getResult() : input, argument});
    if (!stays) {
      assign.replaceAllUsesWith(input);
      assign.erase();
    }
  });
}

bool DonationPlan::fits(BlockArgument argument, int64_t result) const {
  return donors[result] < 0 &&
         globalType.getInput(argument.getArgNumber()) == globalType.getResult(result);
}

/// An argument that names no result gets the one that a chain of ops can compute over it.
std::optional<int64_t> DonationPlan::findResult(BlockArgument argument,
                                                const FusionPlan &fusion) const {
  if (std::optional<int64_t> named = getNamedResult(argument.getArgNumber()))
    return fits(argument, *named) ? named : std::nullopt;
  Value last = argument;
  for (Operation *op = fusion.getOverwriter(last);
       op && op->getNumResults() == 1 && op->getResult(0).getType() == argument.getType();
       op = fusion.getOverwriter(last))
    last = op->getResult(0);
  for (OpOperand &returned : body.getTerminator()->getOpOperands())
    if (returned.get() == last && fits(argument, returned.getOperandNumber()))
      return returned.getOperandNumber();
  return std::nullopt;
}

/// `user` computes a version from `value`.
bool DonationPlan::isVersion(Value value, BlockArgument argument, Operation *user) const {
  if (getNamedResult(argument.getArgNumber()))
    return value == argument || assigned.contains({value, argument.getArgNumber()});
  return getAccumulator(user) != nullptr;
}

/// Gives the argument's buffer to `last`, and to as many of the versions before it as can each be
/// overwritten by the next.
bool DonationPlan::place(Value last, BlockArgument argument, const FusionPlan &fusion) {
  auto isStoredByItsOp = [&](Value value) {
    Operation *op = value.getDefiningOp();
    return op && (fusion.isMap(op) || getAccumulator(op)) && !homes.contains(value);
  };
  SmallVector<Value> latestFirst;
  for (Value value = last; value && isStoredByItsOp(value);) {
    latestFirst.push_back(value);
    Operation *op = std::exchange(value, nullptr).getDefiningOp();
    for (Value input : fusion.getOverwritable(op))
      if (input.getType() == argument.getType() && isVersion(input, argument, op) &&
          isStoredByItsOp(input))
        value = input;
  }
  // The first must wait until nothing needs the old contents. A scatter starts from its table.
  auto mayComeFirst = [&](Operation *op) {
    Value table = getAccumulator(op);
    return fusion.mayOverwrite(op, argument) && (!table || isVersion(table, argument, op));
  };
  while (!latestFirst.empty() && !mayComeFirst(latestFirst.back().getDefiningOp()))
    latestFirst.pop_back();
  for (Value value : latestFirst)
    homes[value] = argument;
  return !latestFirst.empty();
}

void DonationPlan::choose(const FusionPlan &fusion) {
  for (int64_t number : llvm::reverse(donated)) {
    BlockArgument argument = body.getArgument(number);
    std::optional<int64_t> result = findResult(argument, fusion);
    if (!result)
      continue;
    Value last = body.getTerminator()->getOperand(*result);
    if (last == argument || place(last, argument, fusion))
      donors[*result] = number;
  }
}

} // namespace vmesh

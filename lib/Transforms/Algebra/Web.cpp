//===- Web.cpp - Ops whose results are needed only by some sums -----------===//

#include "Web.h"

namespace vmesh::algebra {

bool isProduct(Operation *op) {
  Role role = getRole(op);
  if (role == Role::Scale)
    return isa<MulOp>(op) && llvm::all_of(op->getOperands(), [](Value operand) {
             auto broadcast = operand.getDefiningOp<BroadcastOp>();
             return broadcast && getNumElements(broadcast.getInput()) < getNumElements(operand);
           });
  return role == Role::Scatter || (role == Role::Sum && isa<ContractOp>(op));
}

/// A sum that only drops dims of size one, or goes straight into another, is not the last step.
static bool isPartOfSum(Operation *op) {
  auto reduce = dyn_cast<ReduceOp>(op);
  if (!reduce || !isa<RankedTensorType>(reduce.getType()))
    return false;
  return getNumElements(reduce) == getNumElements(reduce.getInput()) ||
         (op->hasOneUse() && isa<ReduceOp>(*op->user_begin()) &&
          getRole(*op->user_begin()) == Role::Sum);
}

/// A keep_batch reads only the placement of a model.
static bool isModel(OpOperand &use) {
  return isa<KeepBatchOp>(use.getOwner()) && use.getOperandNumber() > 0;
}

/// Whether `value` is a product that has at most been moved, scaled and added to.
static bool comesFromProduct(Value value, int depth = 0) {
  constexpr int kMostDepth = 8;
  Operation *op = value.getDefiningOp();
  if (isProduct(op))
    return true;
  Role role = getRole(op);
  if (depth == kMostDepth || !llvm::is_contained({Role::View, Role::Add, Role::Scale}, role))
    return false;
  return llvm::any_of(op->getOperands().take_front(role == Role::View ? 1 : 2), [&](Value operand) {
    return getNumElements(operand) == getNumElements(value) && comesFromProduct(operand, depth + 1);
  });
}

std::optional<Web> Web::find(Operation *product, bool joinsProducts) {
  constexpr size_t kMostOps = 64;
  Web web;
  web.inner.insert(product);
  for (size_t next = 0; next < web.inner.size(); ++next) {
    Operation *op = web.inner[next];
    if (next == kMostOps || op->getBlock() != product->getBlock() ||
        !isa<RankedTensorType>(op->getResult(0).getType()) || !web.addInputs(op) ||
        !llvm::all_of(op->getUses(), [&](OpOperand &use) { return web.addUser(use); }))
      return std::nullopt;
    if (!joinsProducts)
      continue;
    if (!isProduct(op))
      web.addOtherProducts(op);
    for (Operation *user : op->getUsers())
      web.addOtherProducts(user);
  }
  web.sums.set_subtract(web.inner);
  bool isLocal = llvm::all_of(
      web.sums, [&](Operation *sum) { return sum->getBlock() == product->getBlock(); });
  return isLocal && !web.sums.empty() ? std::optional(web) : std::nullopt;
}

/// What is added to a product must be a product too.
bool Web::addInputs(Operation *op) {
  Role role = getRole(op);
  if (role != Role::View && role != Role::Add)
    return true;
  for (Value operand : op->getOperands().take_front(role == Role::Add ? 2 : 1)) {
    Operation *source = operand.getDefiningOp();
    if (!inner.contains(source) && !isProduct(source) &&
        !llvm::is_contained({Role::View, Role::Add}, getRole(source)))
      return false;
    inner.insert(source);
  }
  return true;
}

void Web::addOtherProducts(Operation *op) {
  if (!isa<MulOp, DivOp, ContractOp>(op))
    return;
  for (Value operand : op->getOperands().take_front(isa<DivOp>(op) ? 1 : 2))
    if (comesFromProduct(operand))
      inner.insert(operand.getDefiningOp());
}

bool Web::addUser(OpOperand &use) {
  Operation *user = use.getOwner();
  Role role = getRole(user);
  if (isModel(use))
    return true;
  if (role == Role::None || role == Role::Scatter)
    return false;
  (role == Role::Sum && !isPartOfSum(user) ? sums : inner).insert(user);
  return true;
}

} // namespace vmesh::algebra

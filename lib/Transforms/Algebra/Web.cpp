//===- Web.cpp - Ops whose results are needed only by some sums -----------===//

#include "Web.h"

namespace vmesh::algebra {

constexpr size_t kMostOps = 64;

bool isProduct(Operation *op) {
  Role role = getRole(op);
  if (role == Role::Multiply)
    return llvm::all_of(op->getOperands(), [](Value operand) {
      Operation *source = operand.getDefiningOp();
      return getRoleOf(source) == Role::Broadcast &&
             getNumElements(source->getOperand(0)) < getNumElements(operand);
    });
  return role == Role::Scatter || role == Role::Product;
}

/// A sum that only drops dims of size one, or goes straight into another, is not the last step.
static bool isPartOfSum(Operation *op) {
  if (getRole(op) != Role::Sum || !isUnplaced(op->getResult(0)))
    return false;
  return getNumElements(op->getResult(0)) == getNumElements(op->getOperand(0)) ||
         (op->hasOneUse() && getRole(*op->user_begin()) == Role::Sum);
}

/// Only the placement of a model is read.
static bool isModel(OpOperand &use) {
  return getRoleOf(use.getOwner()) == Role::Identity && use.getOperandNumber() > 0;
}

/// Whether `value` is a product that has at most been moved, scaled and added to.
static bool comesFromProduct(Value value, int depth = 0) {
  constexpr int kMostDepth = 8;
  Operation *op = value.getDefiningOp();
  if (isProduct(op))
    return true;
  Role role = getRole(op);
  if (depth == kMostDepth || !(isView(role) || role == Role::Add || scales(role)))
    return false;
  return llvm::any_of(op->getOperands().take_front(isView(role) ? 1 : 2), [&](Value operand) {
    return getNumElements(operand) == getNumElements(value) && comesFromProduct(operand, depth + 1);
  });
}

std::optional<Web> Web::find(Operation *product, bool joinsProducts) {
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

bool Web::leadsOnlyToSums(Value value) {
  Web web;
  auto follow = [&](auto uses) {
    return llvm::all_of(uses, [&](OpOperand &use) { return web.addUser(use); });
  };
  bool leads = follow(value.getUses());
  for (size_t next = 0; leads && next < web.inner.size(); ++next)
    leads = next < kMostOps && follow(web.inner[next]->getUses());
  return leads && !web.sums.empty();
}

/// What is added to a product must be a product too.
bool Web::addInputs(Operation *op) {
  Role role = getRole(op);
  if (!isView(role) && role != Role::Add)
    return true;
  for (Value operand : op->getOperands().take_front(role == Role::Add ? 2 : 1)) {
    Operation *source = operand.getDefiningOp();
    if (!inner.contains(source) && !isProduct(source) && !isView(getRole(source)) &&
        getRole(source) != Role::Add)
      return false;
    inner.insert(source);
  }
  return true;
}

void Web::addOtherProducts(Operation *op) {
  Role role = getRole(op);
  if (!scales(role) && role != Role::Product)
    return;
  for (Value operand : op->getOperands().take_front(role == Role::Divide ? 1 : 2))
    if (comesFromProduct(operand))
      inner.insert(operand.getDefiningOp());
}

bool Web::addUser(OpOperand &use) {
  Operation *user = use.getOwner();
  Role role = getRole(user);
  if (isModel(use))
    return true;
  // In another order, a chain of products would have an operand of f32, which is far slower on a
  // unit for bf16.
  if (role == Role::None || role == Role::Scatter ||
      (role == Role::Product && getElementType(use.get()).isBF16()))
    return false;
  (algebra::sums(role) && !isPartOfSum(user) ? sums : inner).insert(user);
  return true;
}

} // namespace vmesh::algebra

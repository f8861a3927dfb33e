//===- CheckCopies.cpp - A rank checks every index that it uses -----------===//
//
// Ranks may share out the check of indices of which each already holds a whole copy. One of them
// then fails, and that is enough to fail the call. But the others go on for a while with the bad
// index, and might write what comes of it to a donated argument. So each checks its copy as well.
//
//===----------------------------------------------------------------------===//

#include "mlir/IR/Dominance.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/PlacementOps.h"
#include "vmesh/Passes.h"

namespace vmesh {

#define GEN_PASS_DEF_CHECKCOPIESPASS
#include "vmesh/Passes.h.inc"

static Value getOriginal(Value value) {
  while (auto change = value.getDefiningOp<RedistributeOp>())
    value = change.getInput();
  return value;
}

static ArrayRef<Placement> getPlacements(Value value) {
  auto type = dyn_cast<ShardedTensorType>(value.getType());
  return type ? type.getPlacements() : ArrayRef<Placement>();
}

/// Whether each element of its result comes from the same element of its operands, and scalars.
static bool isElementwise(Operation *op) {
  if (!isa_and_present<ElementalOpInterface>(op))
    return false;
  Signature signature = cast<SignatureOpInterface>(op).getSignature();
  return signature.pinnedAxes.empty() &&
         llvm::all_of(signature.factors,
                      [](const Factor &f) { return f.kind == FactorKind::Parallel; }) &&
         llvm::all_of(signature.operands, [&](const DimFactors &dims) {
           return dims.empty() || dims == signature.results[0];
         });
}

/// Gives `value` the placements of `copy`: by computing it again from that, as far as it can.
static Value placeLike(Builder &b, Value value, Value copy, int depth = 0) {
  constexpr int kMaxDepth = 6;
  if (getNdim(value) == 0)
    return value;
  value = getOriginal(value);
  if (value == getOriginal(copy))
    return copy;
  auto like = cast<ShardedTensorType>(copy.getType());
  auto type = ShardedTensorType::get(value.getType(), like.getMesh(), like.getPlacements());
  Operation *op = value.getDefiningOp();
  if (depth == kMaxDepth || !isElementwise(op) ||
      llvm::any_of(getPlacements(value), std::mem_fn(&Placement::isPartial)))
    return RedistributeOp::create(b, type, value,
                                  b.getStringAttr("each rank checks the indices that it holds"));
  OpRebuild again{b, {}, {type}};
  for (Value operand : op->getOperands())
    again.operands.push_back(placeLike(b, operand, copy, depth + 1));
  return again.clone(op)->getResult(0);
}

/// Whether a rank that holds `held` of a tensor has elements that are not in `checked`.
static bool exceeds(ArrayRef<Placement> held, ArrayRef<Placement> checked) {
  return llvm::none_of(held, std::mem_fn(&Placement::isPartial)) &&
         llvm::any_of(llvm::zip(held, checked), [](auto pair) {
           return std::get<1>(pair).isShard() && std::get<0>(pair) != std::get<1>(pair);
         });
}

/// A copy that is gathered after the check needs none: a rank that has failed does not send.
static void checkCopiesOf(CheckOp check, DominanceInfo &dominance) {
  ArrayRef<Placement> checked = getPlacements(check.getWitness());
  auto isUncheckedUse = [&](Operation *user) {
    auto change = dyn_cast<RedistributeOp>(user);
    return !dominance.dominates(user, check) && !isa<CheckOp>(user) &&
           (!change || exceeds(getPlacements(change), checked));
  };
  SmallVector<Value> copies = {getOriginal(check.getWitness())};
  for (size_t next = 0; next < copies.size(); ++next) {
    Value copy = copies[next];
    for (Operation *user : copy.getUsers())
      if (isa<RedistributeOp>(user) && dominance.dominates(user, check))
        copies.push_back(user->getResult(0));
    if (!exceeds(getPlacements(copy), checked) || llvm::none_of(copy.getUsers(), isUncheckedUse))
      continue;
    Builder b(check.getLoc(), check);
    CheckOp::create(b, placeLike(b, check.getCondition(), copy), copy, check.getMessage());
  }
}

static void checkCopies(func::FuncOp function) {
  if (llvm::none_of(llvm::seq(function.getNumArguments()),
                    [&](unsigned number) { return function.getArgAttr(number, kDonateAttr); }))
    return;
  DominanceInfo dominance(function);
  function.walk([&](CheckOp check) { checkCopiesOf(check, dominance); });
}

namespace {

struct CheckCopiesPass : impl::CheckCopiesPassBase<CheckCopiesPass> {
  void runOnOperation() override {
    llvm::for_each(getGlobalFunctions(getOperation()), checkCopies);
  }
};

} // namespace
} // namespace vmesh

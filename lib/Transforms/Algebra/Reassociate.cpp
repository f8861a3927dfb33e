//===- Reassociate.cpp - Compute sums of products in a cheaper order ------===//
//
// Before and after: no vmap is left, and placements are not chosen yet.
//
// 1. From a product, follow every use through views, scaling and addition, until each ends in a
// sum.
//    If any other op needs the product, it must be built anyway, and is left alone.
// 2. Write each of those sums as a polynomial in the product's factors.
// 3. Build the polynomials, each in its cheapest order.
// 4. Keep the new ops or the old, whichever cost less.
//
// So the squared norm of x^T d becomes the sum of (x x^T) * (d d^T), and the sum over a batch of
// s * x^T d becomes one matrix product. A difference is never opened: its square would cancel.
//
//===----------------------------------------------------------------------===//

#include "Evaluation.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Decompose/Decompose.h"

namespace vmesh {

#define GEN_PASS_DEF_REASSOCIATEPASS
#include "vmesh/Passes.h.inc"

namespace algebra {

/// Whether the op's result may be much larger than what it is made from.
static bool isProduct(Operation *op) {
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

namespace {

/// Ops whose results are needed only by each other, and by some sums.
struct Web {
  SetVector<Operation *> inner, sums;

  static std::optional<Web> find(Operation *product) {
    constexpr size_t kMostOps = 64;
    Web web;
    web.inner.insert(product);
    for (size_t next = 0; next < web.inner.size(); ++next) {
      Operation *op = web.inner[next];
      if (next == kMostOps || op->getBlock() != product->getBlock() ||
          !isa<RankedTensorType>(op->getResult(0).getType()) || !web.addInputs(op) ||
          !llvm::all_of(op->getUses(), [&](OpOperand &use) { return web.addUser(use); }))
        return std::nullopt;
    }
    web.sums.set_subtract(web.inner);
    bool isLocal = llvm::all_of(
        web.sums, [&](Operation *sum) { return sum->getBlock() == product->getBlock(); });
    return isLocal && !web.sums.empty() ? std::optional(web) : std::nullopt;
  }

private:
  /// What is added to a product must be a product too.
  bool addInputs(Operation *op) {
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

  bool addUser(OpOperand &use) {
    Operation *user = use.getOwner();
    Role role = getRole(user);
    if (isModel(use))
      return true;
    if (role == Role::None || role == Role::Scatter)
      return false;
    (role == Role::Sum && !isPartOfSum(user) ? sums : inner).insert(user);
    return true;
  }
};

class Reassociator final : OpBuilder::Listener {
public:
  explicit Reassociator(func::FuncOp function) : b(function.getLoc(), function.getContext()) {
    b.setListener(this);
    for (Value argument : function.getArguments())
      noteSplit(argument, {});
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      for (Region &region : op->getRegions())
        for (Value argument : region.getArguments())
          noteSplit(argument, op->getOperands());
      note(op);
    });
  }

  bool run() {
    bool changed = false;
    for (size_t next = 0; next < products.size(); ++next) {
      if (dropped.contains(products[next]))
        continue;
      if (std::optional<Web> web = Web::find(products[next]))
        changed |= rewrite(*web);
    }
    // Only now, so that no new op takes the address of one that is in `products`.
    for (Operation *op : dropped)
      op->destroy();
    return changed;
  }

private:
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    built.push_back(op);
  }

  void note(Operation *op) {
    for (Value result : op->getResults())
      noteSplit(result, op->getOperands());
    if (isProduct(op))
      products.push_back(op);
  }

  /// A guess at how many ranks share the work on a value: work on replicated values is repeated.
  void noteSplit(Value value, ValueRange sources) {
    int64_t ranks = 1;
    if (auto sharded = dyn_cast<ShardedTensorType>(value.getType())) {
      MeshShape mesh = lookupMeshShape(value.getParentRegion()->getParentOp(), sharded.getMesh());
      for (auto [axis, placement] : llvm::enumerate(sharded.getPlacements()))
        ranks *= placement.isShard() ? mesh.getAxisSize(axis) : 1;
    } else {
      for (Value source : sources)
        ranks = std::max(ranks, ways.lookup(source));
    }
    ways[value] = ranks;
  }

  double getCost(Operation *op) const {
    if (op->getNumOperands() == 0 || isa<BroadcastOp, ReshapeOp, KeepBatchOp>(op))
      return 0;
    double elements = static_cast<double>(getNumElements(op->getResult(0))), steps = 0;
    int64_t ranks = 1;
    for (Value operand : op->getOperands())
      ranks = std::max(ranks, ways.lookup(operand));
    if (auto contract = dyn_cast<ContractOp>(op)) {
      Einsum einsum = contract.getEinsum();
      steps = elements;
      for (char letter : einsum.getSummed())
        steps *= static_cast<double>(getShape(contract.getLhs())[einsum.lhs.find(letter)]);
    }
    if (getRole(op) == Role::Sum)
      for (Value operand : op->getOperands())
        elements += static_cast<double>(getNumElements(operand));
    return kKernelCost + (kStepCost * steps + kElementCost * elements) / static_cast<double>(ranks);
  }

  /// The new form of `sum`, or null.
  Value rebuild(Operation *sum, const Web &web) {
    Value old = sum->getResult(0);
    IndexTable table;
    Indices indices =
        llvm::map_to_vector<4>(getShape(old), [&](int64_t size) { return table.add(size); });
    std::optional<Polynomial> polynomial = expand(
        old, indices, table, [&](Operation *op) { return op == sum || web.inner.contains(op); });
    if (!polynomial)
      return nullptr;
    b.setInsertionPoint(sum);
    b.setLoc(sum->getLoc());
    Value value = evaluate(b, *polynomial, indices, getElementType(old), table);
    if (!value)
      return nullptr;
    // The terms of a square may round to a little less than zero, and a root may follow.
    Expr result(b, value);
    return (isSumOfSquares(sum) ? max(result, result.scalar(0)) : result).withType(old.getType());
  }

  static bool isSumOfSquares(Operation *op) {
    while (isa_and_present<ReduceOp, BroadcastOp, ReshapeOp, KeepBatchOp>(op))
      op = op->getOperand(0).getDefiningOp();
    if (!isa_and_present<MulOp, ContractOp>(op) || op->getOperand(0) != op->getOperand(1))
      return false;
    auto contract = dyn_cast<ContractOp>(op);
    return !contract || contract.getEinsum().lhs == contract.getEinsum().rhs;
  }

  bool rewrite(const Web &web) {
    constexpr double kMargin = 0.9;
    built.clear();
    auto values = llvm::map_to_vector(web.sums, [&](Operation *sum) { return rebuild(sum, web); });
    double before = 0, after = 0;
    for (Operation *op : llvm::concat<Operation *const>(web.inner, web.sums))
      before += getCost(op);
    for (Operation *op : built) {
      noteSplit(op->getResult(0), op->getOperands());
      after += getCost(op);
    }
    if (llvm::is_contained(values, Value()) || after >= kMargin * before) {
      for (Operation *op : llvm::reverse(built))
        op->erase();
      return false;
    }

    for (Operation *op : built)
      note(op);
    for (auto [sum, value] : llvm::zip_equal(web.sums, values))
      sum->getResult(0).replaceAllUsesWith(value);
    for (Operation *op : llvm::concat<Operation *const>(web.inner, web.sums)) {
      op->dropAllReferences();
      op->remove();
      dropped.insert(op);
    }
    for (Operation *op : web.inner)
      while (!op->use_empty())
        dropModel(*op->use_begin());
    return true;
  }

  /// The result is computed from the model's factors, and so still falls where they lie.
  static void dropModel(OpOperand &use) {
    auto keep = cast<KeepBatchOp>(use.getOwner());
    unsigned model = use.getOperandNumber() - 1;
    SmallVector<int64_t> dims(keep.getDims()), likeDims(keep.getLikeDims());
    dims.erase(dims.begin() + model);
    likeDims.erase(likeDims.begin() + model);
    keep.getModelsMutable().erase(model);
    keep.setDims(dims);
    keep.setLikeDims(likeDims);
  }

  Builder b;
  DenseMap<Value, int64_t> ways;
  std::vector<Operation *> products;
  DenseSet<Operation *> dropped;
  SmallVector<Operation *> built;
};

} // namespace
} // namespace algebra

namespace {

struct ReassociatePass : impl::ReassociatePassBase<ReassociatePass> {
  void runOnOperation() override {
    if (failed(decomposeProgram(getOperation())))
      return signalPassFailure();
    for (func::FuncOp function : getGlobalFunctions(getOperation())) {
      simplify(function);
      if (algebra::Reassociator(function).run())
        simplify(function);
    }
  }
};

} // namespace
} // namespace vmesh

//===- ReorderSums.cpp - Compute sums of products in a cheaper order ------===//
//
// Before and after: no vmap is left, and placements are not chosen yet.
//
// 1. From a product, follow every use through views, scaling and addition, until each ends in a
//    sum. If any other op needs the product, it must be built anyway, and is left alone.
// 2. Write each of those sums as a factored sum of the product's factors.
// 3. Multiply each out, to see what it costs in its cheapest order. One that only reorders its
//    terms stays so. The others need checks, which wait for one rank's program (ExpandSums.cpp).
// 4. Keep the new ops or the old, whichever cost less.
//
// A structured op that is a product, as a convolution's gradient is, takes part by its pieces. If
// those are not rewritten, it comes back whole.
//
// So the squared norm of x^T d becomes the sum of (x x^T) * (d d^T), and the sum over a batch of
// s * x^T d becomes one matrix product. A difference is never opened: its square would cancel.
//
//===----------------------------------------------------------------------===//

#include "Accuracy.h"
#include "Formula.h"
#include "Web.h"
#include "vmesh/Dialect/VMesh/IR/PlacementOps.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Check/Requirements.h"
#include "vmesh/Transforms/Normalize/Simplify.h"
#include "vmesh/Transforms/Normalize/ToCore.h"

#include "llvm/ADT/ScopeExit.h"

namespace vmesh {

#define GEN_PASS_DEF_REORDERSUMSPASS
#include "vmesh/Passes.h.inc"

namespace algebra {

/// Erases the ops, last first, whose results nothing needs, and keeps the others in the list.
static void eraseUnused(SmallVector<Operation *> &ops, Value needed = {}) {
  for (Operation *&op : llvm::reverse(ops))
    if (op->use_empty() && !llvm::is_contained(op->getResults(), needed))
      std::exchange(op, nullptr)->erase();
  llvm::erase(ops, nullptr);
}

/// The ops that `build` puts just before `position`.
static SmallVector<Operation *> watch(Operation *position, function_ref<void()> build) {
  Operation *before = position->getPrevNode();
  build();
  SmallVector<Operation *> ops;
  for (Operation *op = position->getPrevNode(); op != before; op = op->getPrevNode())
    ops.push_back(op);
  std::ranges::reverse(ops);
  return ops;
}

namespace {

/// A guess at how a value will be split.
struct Split {
  /// How many ranks share the work on it. Work on replicated values is repeated.
  int64_t ranks = 1;
  /// A bit for each dim.
  uint32_t dims = 0;
};

/// New ops that stand beside those of a web, and that nothing uses yet.
struct Draft {
  SmallVector<Operation *> ops;
  /// Each of the web's sums, and what replaces it.
  SmallVector<std::pair<Value, Value>> values;
  /// What it takes less than the web.
  double saving = 0;

  void discard() {
    while (!ops.empty())
      ops.pop_back_val()->erase();
  }
};

class Reassociator {
public:
  explicit Reassociator(func::FuncOp function) : b(function.getLoc(), function.getContext()) {
    function.walk([&](StructuredOpInterface op) { openOnTrial(op); });
    for (Value argument : function.getArguments())
      noteSplit(argument, {});
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      note(op);
      if (op->hasTrait<OpTrait::IsIsolatedFromAbove>() && isa<StructuredOpInterface>(op))
        return WalkResult::skip();
      for (Region &region : op->getRegions())
        for (Value argument : region.getArguments())
          noteSplit(argument, op->getOperands());
      return WalkResult::advance();
    });
  }

  bool run() {
    bool changed = false;
    for (size_t next = 0; next < products.size(); ++next)
      if (!dropped.contains(products[next]))
        changed |= rewrite(products[next]);
    for (auto [whole, pieces] : opened)
      if (!dropped.contains(pieces.getDefiningOp()))
        pieces.replaceAllUsesWith(whole);
    // Only now, so that no new op takes the address of one that is in `products`.
    for (Operation *op : dropped)
      op->destroy();
    return changed || !opened.empty();
  }

private:
  void openOnTrial(StructuredOpInterface op) {
    Signature signature = isa<SignatureOpInterface>(*op) ? getSignatureOf(op) : Signature();
    auto isLinearIn = [&](unsigned operand) {
      return llvm::is_contained(signature.linearSets, SmallVector<unsigned, 2>{operand});
    };
    if (op->getNumResults() != 1 || !isLinearIn(0) || !isLinearIn(1))
      return;
    Value whole = op->getResult(0);
    if (!Web::leadsOnlyToSums(whole))
      return;
    Value pieces = buildDecomposition(op).front();
    if (isProduct(pieces.getDefiningOp()))
      whole.replaceAllUsesWith(pieces);
    opened.emplace_back(whole, pieces);
  }

  void note(Operation *op) {
    noteSplits(op);
    if (isProduct(op))
      products.push_back(op);
  }

  void noteSplit(Value value, ValueRange sources) {
    Split split;
    if (auto sharded = dyn_cast<ShardedTensorType>(value.getType())) {
      MeshShape mesh = lookupMeshShape(value.getParentRegion()->getParentOp(), sharded.getMesh());
      for (auto [axis, placement] : llvm::enumerate(sharded.getPlacements())) {
        if (!placement.isShard() || mesh.getAxisSize(axis) == 1)
          continue;
        split.ranks *= mesh.getAxisSize(axis);
        split.dims |= 1U << placement.getDim();
      }
    } else {
      for (Value source : sources) {
        split.ranks = std::max(split.ranks, splits.lookup(source).ranks);
        // Only a guess for a loop. What has a signature is corrected by it.
        if (getShape(source) == getShape(value))
          split.dims |= splits.lookup(source).dims;
      }
    }
    splits[value] = split;
  }

  void noteSplits(Operation *op) {
    for (Value result : op->getResults())
      noteSplit(result, op->getOperands());
    auto described = dyn_cast<SignatureOpInterface>(op);
    if (!described || isa<RedistributeOp>(op) ||
        llvm::none_of(op->getOperands(), [&](Value x) { return splits.lookup(x).dims != 0; }))
      return;
    Signature signature = described.getSignature();
    llvm::SmallDenseSet<unsigned> factors;
    for (auto [operand, dims] : llvm::zip_equal(op->getOperands(), signature.operands))
      for (auto [dim, factor] : llvm::enumerate(dims))
        if (splits.lookup(operand).dims >> dim & 1)
          factors.insert(factor);
    for (auto [result, dims] : llvm::zip_equal(op->getResults(), signature.results)) {
      splits[result].dims = 0;
      for (auto [dim, factor] : llvm::enumerate(dims))
        splits[result].dims |= static_cast<uint32_t>(factors.contains(factor)) << dim;
    }
  }

  double getCost(Operation *op) const {
    Role role = getRole(op) == Role::Identity ? Role::Identity : getRoleOf(op);
    if (op->getNumOperands() == 0 || (isView(role) && role != Role::Negate))
      return 0;
    double elements = static_cast<double>(getNumElements(op->getResult(0))), steps = 0;
    int64_t ranks = 1;
    for (Value operand : op->getOperands())
      ranks = std::max(ranks, splits.lookup(operand).ranks);
    if (role == Role::Product) {
      Signature signature = getSignatureOf(op);
      steps = elements;
      for (auto [factor, size] :
           llvm::zip_equal(signature.operands[0], getShape(op->getOperand(0))))
        if (signature.factors[factor].kind == FactorKind::Reduced)
          steps *= static_cast<double>(size);
    }
    if (sums(getRole(op)))
      for (Value operand : op->getOperands())
        elements += static_cast<double>(getNumElements(operand));
    return kKernelCost + (kStepCost * steps + kElementCost * elements) / static_cast<double>(ranks);
  }

  /// What the checks add: a few kernels, and a pass over each operand.
  double getCostOfChecks(FactoredSumOp op) const {
    constexpr double kKernels = 8;
    double elements = 0;
    for (Value operand : op.getInputs())
      elements += static_cast<double>(getNumElements(operand));
    return kKernels * kKernelCost +
           kElementCost * elements / static_cast<double>(splits.lookup(op.getResult(0)).ranks);
  }

  /// A factored sum needs the dims of its inner sums whole. Whether gathering those that are split
  /// would move more than adding up the parts of the product.
  bool gathersTooMuch(FactoredSumOp op) const {
    Signature signature = op.getSignature();
    int64_t gathered = 0, largest = 0;
    for (auto [operand, dims] : llvm::zip_equal(op.getInputs(), signature.operands)) {
      bool isGathered = false;
      for (auto [dim, factor] : llvm::enumerate(dims))
        isGathered |= signature.factors[factor].kind == FactorKind::Whole &&
                      (splits.lookup(operand).dims >> dim & 1) != 0;
      gathered += isGathered ? getNumElements(operand) : 0;
    }
    for (Operation &inner : op.getBody()->without_terminator())
      if (isProduct(&inner))
        largest = std::max(largest, getNumElements(inner.getResult(0)));
    return gathered > largest;
  }

  /// The cost of the factored sum, once it is expanded. If it only reorders its terms, it is
  /// expanded now: its users then read the new ops, which join `kept`.
  double expandOnTrial(FactoredSumOp op, Value &value, SmallVector<Operation *> &kept) {
    Value old = op.getResult(0), sum;
    bool isPlain = false;
    SmallVector<Operation *> ops = watch(op, [&] {
      std::optional<Polynomial> polynomial = multiplyOut(b, op);
      if (!polynomial)
        return;
      isPlain = op.getNumResults() == 1 && onlyReorders(*polynomial);
      if (std::optional<Evaluation> evaluation = evaluate(b, *polynomial, getElementType(old)))
        sum = evaluation->sum;
    });
    eraseUnused(ops, sum);
    double cost = 0;
    for (Operation *each : ops) {
      noteSplits(each);
      cost += getCost(each);
    }
    if (sum && isPlain) {
      old.replaceAllUsesWith(sum);
      value = value == old ? sum : value;
      kept.insert(llvm::find(kept, op), ops.begin(), ops.end());
      return cost;
    }
    eraseUnused(ops);
    return sum && !gathersTooMuch(op) ? cost + getCostOfChecks(op) : INFINITY;
  }

  /// Null unless it costs less than the web.
  std::optional<Draft> draft(const Web &web) {
    constexpr double kMargin = 0.9;
    SmallVector<Operation *> own(web.sums.getArrayRef()), sums;
    llvm::sort(own, [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
    SmallVector<std::unique_ptr<Formula>> formulas;
    Draft witnesses;
    llvm::scope_exit forget([&] { witnesses.discard(); });
    auto read = [&](Operation *sum) {
      return Formula::read(sum->getResult(0), [&](Operation *op) {
        return op == sum || web.inner.contains(op) || llvm::is_contained(witnesses.ops, op);
      });
    };
    for (Operation *sum : own) {
      std::unique_ptr<Formula> formula = read(sum);
      if (!formula)
        return std::nullopt;
      for (const auto &earlier : formulas)
        formula->heed(*earlier);
      // The weights may come from norms that another program took, and repaired.
      if (std::optional<Formula::Weighed> weighed = formula->findUnheededWeights()) {
        b.setInsertionPoint(sum);
        b.setLoc(sum->getLoc());
        Expr product(b, weighed->product);
        witnesses.ops.append(
            watch(sum, [&] { (product * product).reduce(Combiner::Sum, weighed->ownDims); }));
        sums.push_back(witnesses.ops.back());
        if (!formulas.emplace_back(read(sums.back())))
          return std::nullopt;
        formula->heed(*formulas.back());
      }
      sums.push_back(sum);
      formulas.push_back(std::move(formula));
    }

    Draft draft;
    for (Operation *op : llvm::concat<Operation *const>(web.inner, web.sums))
      draft.saving += kMargin * getCost(op);
    for (auto [sum, formula] : llvm::zip_equal(sums, formulas)) {
      Value old = sum->getResult(0), value;
      b.setInsertionPoint(sum);
      b.setLoc(sum->getLoc());
      SmallVector<Operation *> ops = watch(sum, [&] {
        value = formula->build(b);
        if (value)
          value = Expr(b, value).withType(old.getType());
      });
      llvm::for_each(ops, [&](Operation *op) { noteSplits(op); });
      draft.saving -= value ? expandOnTrial(formula->getOp(), value, ops) : INFINITY;
      draft.ops.append(ops);
      if (web.sums.contains(sum))
        draft.values.emplace_back(old, value);
      if (draft.saving <= 0) {
        draft.discard();
        return std::nullopt;
      }
    }
    return draft;
  }

  bool rewrite(Operation *product) {
    std::optional<Web> web = Web::find(product, /*joinsProducts=*/false);
    if (!web)
      return false;
    std::optional<Web> wider = Web::find(product, /*joinsProducts=*/true);
    if (wider && wider->inner.size() > web->inner.size() && getSaving(*wider) > getSaving(*web))
      web = wider;
    std::optional<Draft> chosen = draft(*web);
    if (chosen)
      commit(*web, *chosen);
    return chosen.has_value();
  }

  double getSaving(const Web &web) {
    std::optional<Draft> trial = draft(web);
    if (!trial)
      return 0;
    trial->discard();
    return trial->saving;
  }

  void commit(const Web &web, Draft &draft) {
    for (auto [old, value] : draft.values)
      old.replaceAllUsesWith(value);
    eraseUnused(draft.ops);
    for (Operation *op : draft.ops)
      note(op);
    for (Operation *op : llvm::concat<Operation *const>(web.inner, web.sums)) {
      op->dropAllReferences();
      op->remove();
      dropped.insert(op);
    }
    for (Operation *op : web.inner)
      while (!op->use_empty())
        dropModel(*op->use_begin());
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
  DenseMap<Value, Split> splits;
  std::vector<Operation *> products;
  DenseSet<Operation *> dropped;
  /// The results of structured ops, and the same values as their pieces give them.
  SmallVector<std::pair<Value, Value>> opened;
};

} // namespace
} // namespace algebra

namespace {

struct ReorderSumsPass : impl::ReorderSumsPassBase<ReorderSumsPass> {
  void runOnOperation() override {
    if (failed(requireCore(getOperation())))
      return signalPassFailure();
    for (func::FuncOp function : getGlobalFunctions(getOperation()))
      if (algebra::Reassociator(function).run())
        simplify(function);
  }
};

} // namespace
} // namespace vmesh

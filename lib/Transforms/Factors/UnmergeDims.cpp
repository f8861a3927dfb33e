//===- UnmergeDims.cpp - Run ops on the factors of a merged dim -----------===//
//
// Before and after: each op is in its core form, and placements are not chosen yet.
//
// PyTorch folds the batch and the sequence into one dim before a matrix product, and unfolds them
// after it. A placement can say only that the major factor of such a dim is split. So, in program
// order, an op whose operands agree on the factors of a dim runs on a dim for each, and a reshape
// after it merges them again. That one meets the next, and in the end they cancel.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Check/Requirements.h"
#include "vmesh/Transforms/Normalize/Simplify.h"

#include <set>

namespace vmesh {

#define GEN_PASS_DEF_UNMERGEDIMSPASS
#include "vmesh/Passes.h.inc"

namespace {

/// The places at which a dim is cut: the products of its first factor, of its first two, and so on.
/// Null stands for a dim that can be cut anywhere at no cost.
using Cuts = std::optional<std::set<int64_t>>;
/// For each factor of a signature, the sizes of its parts. Empty for one that stays whole.
using Parts = SmallVector<SmallVector<int64_t, 2>>;

} // namespace

/// More would leave the ops that are built from these no room under the limit on a tensor's rank.
constexpr int64_t kMostDims = kMaxNdim - 4;
constexpr int kMostDepth = 4;

static std::set<int64_t> getCutsOfProduct(const Signature &signature, int64_t dim, int64_t size) {
  std::set<int64_t> cuts;
  for (const Product &product : signature.products) {
    if (product.tensor != signature.operands.size() || product.dim != dim)
      continue;
    int64_t before = 1;
    for (unsigned factor : product.factors)
      cuts.insert(before *= *signature.factors[factor].sizeWithinDim);
  }
  cuts.erase(1);
  cuts.erase(size);
  return cuts;
}

static Cuts findCuts(Value value, int64_t dim, int depth);

/// Those that all the operands with the factor have. A new cut could gather one.
static Cuts findCommonCuts(Operation *op, const Signature &signature, unsigned factor, int depth) {
  Cuts common;
  for (auto [operand, dims] : llvm::zip_equal(op->getOperands(), signature.operands)) {
    const unsigned *found = llvm::find(dims, factor);
    Cuts own = found == dims.end() ? Cuts() : findCuts(operand, found - dims.begin(), depth);
    if (own && common)
      std::erase_if(*common, [&](int64_t cut) { return !own->contains(cut); });
    else if (own)
      common = own;
  }
  return common;
}

static bool isCheapToRepeat(Operation *op) {
  auto elemental = dyn_cast<ElementalOpInterface>(op);
  return elemental && isa<UnmergeOpInterface>(op) &&
         elemental.getElementCost() != ElementCost::Expensive;
}

static Cuts findCuts(Value value, int64_t dim, int depth) {
  Operation *op = value.getDefiningOp();
  if (!op || !isTransparent(value))
    return std::set<int64_t>();
  if (getRoleOf(op) == Role::Reshape)
    return getCutsOfProduct(getSignatureOf(op), dim, getShape(value)[dim]);
  if (depth == kMostDepth || !isCheapToRepeat(op))
    return std::set<int64_t>();
  // No operand has a dim that a broadcast adds, and so the tensor is the same all along it.
  Signature signature = getSignatureOf(op);
  unsigned factor = signature.results[0][dim];
  bool isConstant = signature.factors[factor].kind == FactorKind::Parallel &&
                    !findCommonCuts(op, signature, factor, depth + 1);
  return isConstant ? Cuts() : std::set<int64_t>();
}

static SmallVector<int64_t> getFineShape(Value value, const DimFactors &dims, const Parts &parts) {
  SmallVector<int64_t> shape;
  for (auto [size, factor] : llvm::zip_equal(getShape(value), dims))
    parts[factor].empty() ? shape.push_back(size) : shape.append(parts[factor]);
  return shape;
}

static SmallVector<Value> buildUnmerged(Builder &b, UnmergeOpInterface op,
                                        const Signature &signature, const Parts &parts, int depth);

/// `value`, whose dims are the factors `dims`, with a dim for each of their parts.
static Value getFine(Builder &b, Value value, const DimFactors &dims, const Parts &parts,
                     int depth) {
  SmallVector<int64_t> shape = getFineShape(value, dims, parts);
  Operation *op = value.getDefiningOp();
  if (std::ssize(shape) == getNdim(value))
    return value;
  if (getRoleOf(op) == Role::Reshape && isTransparent(value))
    return Expr(b, op->getOperand(0)).reshape(shape);
  for (auto [dim, factor] : llvm::enumerate(dims))
    if (!parts[factor].empty() && findCuts(value, static_cast<int64_t>(dim), depth))
      return Expr(b, value).reshape(shape);
  Signature signature = getSignatureOf(op);
  Parts own(signature.factors.size());
  for (auto [mine, theirs] : llvm::zip_equal(signature.results[0], dims))
    own[mine] = parts[theirs];
  return buildUnmerged(b, cast<UnmergeOpInterface>(op), signature, own, depth + 1).front();
}

static SmallVector<Value> buildUnmerged(Builder &b, UnmergeOpInterface op,
                                        const Signature &signature, const Parts &parts, int depth) {
  Unmerged fine{{b, {}, {}}, {}};
  for (auto [operand, dims] : llvm::zip_equal(op->getOperands(), signature.operands))
    fine.operands.push_back(getFine(b, operand, dims, parts, depth));
  for (auto [result, dims] : llvm::zip_equal(op->getResults(), signature.results))
    fine.resultTypes.push_back(
        RankedTensorType::get(getFineShape(result, dims, parts), getElementType(result)));
  for (const DimFactors &dims :
       llvm::concat<const DimFactors>(signature.operands, signature.results))
    fine.runs.push_back(llvm::map_to_vector<4>(
        dims, [&](unsigned factor) { return std::max<int64_t>(std::ssize(parts[factor]), 1); }));
  return op.unmerge(fine);
}

static bool unmerge(UnmergeOpInterface op) {
  if (llvm::none_of(op->getOperands(), [](Value operand) {
        return getRoleOf(operand.getDefiningOp()) == Role::Reshape;
      }))
    return false;
  Signature signature = getSignatureOf(op);
  Parts parts(signature.factors.size());
  for (auto [operand, dims] : llvm::zip_equal(op->getOperands(), signature.operands)) {
    for (auto [size, factor] : llvm::zip_equal(getShape(operand), dims)) {
      if (!parts[factor].empty() || !op.mayUnmerge(signature.factors[factor]))
        continue;
      Cuts cuts = findCommonCuts(op, signature, factor, 0);
      if (!cuts || cuts->empty())
        continue;
      cuts->insert(size);
      int64_t before = 1;
      for (int64_t cut : *cuts)
        parts[factor].push_back(cut / std::exchange(before, cut));
    }
  }
  if (llvm::all_of(parts, [](ArrayRef<int64_t> sizes) { return sizes.empty(); }))
    return false;
  for (auto [value, dims] :
       llvm::zip_equal(llvm::concat<Value>(op->getOperands(), op->getResults()),
                       llvm::concat<DimFactors>(signature.operands, signature.results)))
    if (std::ssize(getFineShape(value, dims, parts)) > kMostDims)
      return false;

  Builder b(op.getLoc(), op);
  for (auto [result, fine] :
       llvm::zip_equal(op->getResults(), buildUnmerged(b, op, signature, parts, 0)))
    result.replaceAllUsesWith(Expr(b, fine).reshape(getShape(result)));
  op.erase();
  return true;
}

/// Lets the later ops see the dims from before both.
static void skipInnerReshape(Operation *op) {
  Value input = op->getOperand(0);
  if (getRoleOf(input.getDefiningOp()) == Role::Reshape && isTransparent(input))
    op->setOperand(0, input.getDefiningOp()->getOperand(0));
}

namespace {

struct UnmergeDimsPass : impl::UnmergeDimsPassBase<UnmergeDimsPass> {
  void runOnOperation() override {
    if (failed(requireCore(getOperation())))
      return signalPassFailure();
    for (func::FuncOp function : getGlobalFunctions(getOperation())) {
      bool changed = false;
      function.walk([&](Operation *op) {
        if (isa<StructuredOpInterface>(op->getParentOp()) &&
            !isa<ControlOpInterface>(op->getParentOp()))
          return;
        if (getRoleOf(op) == Role::Reshape)
          skipInnerReshape(op);
        else if (auto unmergeable = dyn_cast<UnmergeOpInterface>(op))
          changed |= unmerge(unmergeable);
      });
      if (changed)
        simplify(function);
    }
  }
};

} // namespace
} // namespace vmesh

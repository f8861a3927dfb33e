//===- RaggedOps.cpp - Products in which each row picks its matrix --------===//

#include "vmesh/Dialect/VMesh/IR/RaggedOps.h"

#include "Verification.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/Syntax.h"

#include "llvm/ADT/StringExtras.h"

namespace vmesh {

constexpr char kPicked = RaggedEinsum::kPicked;

RaggedEinsum RaggedEinsum::parse(StringRef equation) {
  Einsum einsum = Einsum::parse(equation);
  auto [rhs, ids] = StringRef(einsum.rhs).split(',');
  return {{einsum.lhs, rhs.str(), einsum.result}, ids.str()};
}

LogicalResult RaggedContractOp::verify() {
  auto [product, ids] = getEinsum();
  std::string all = product.lhs + product.rhs + product.result;
  if (getEinsum().str() != getEquation() || // ragged_contract_c1
      !llvm::all_of(all + ids,
                    [](char letter) { return llvm::isAlpha(letter) || letter == kPicked; }))
    return emitOpError() << "needs an equation such as \"rk,*kn,r->rn\"";
  if (getEquation().count(kPicked) != 1 || // ragged_contract_c2
      !StringRef(product.rhs + product.result).contains(kPicked))
    return emitOpError() << "needs one '*', in the second operand or the result";
  for (auto [what, letters, tensor] :
       {std::tuple<StringRef, StringRef, Value>{"a first operand", product.lhs, getLhs()},
        {"a second operand", product.rhs, getRhs()},
        {"ids", ids, getIds()},
        {"a result", product.result, getResult()}}) {
    if (failed(verifyNdim(*this, what, tensor, std::ssize(letters)))) // ragged_contract_c1
      return failure();
    for (char letter : letters) // ragged_contract_c3, ragged_contract_c4
      if (letters.count(letter) > 1 || (letter != kPicked && llvm::count(all, letter) < 2))
        return emitOpError() << "needs '" << StringRef(&letter, 1)
                             << "' in at least two tensors besides the ids, and once in each";
  }
  if (llvm::is_contained(locateLetters(ids, product.lhs), kNoDim)) // ragged_contract_c4
    return emitOpError() << "needs each letter of the ids in the first operand too";
  if (getNdim(getRhs()) + getNdim(getLhs()) + getNdim(*this) > 2 * kMaxNdim)
    return emitOpError() << "has more than " << 2 * kMaxNdim << " dims in all";
  return failure(failed(verifySignature(*this)) ||                            // ragged_contract_c5
                 failed(verifyAccumulator(*this, getElementType(getLhs())))); // ragged_contract_c6
}

Signature RaggedContractOp::getSignature() {
  auto [product, ids] = getEinsum();
  SignatureBuilder sig(*this);
  std::string letters = product.result + product.getSummed() + (getEinsum().scatters() ? "" : "*");
  for (char letter : letters) {
    size_t dim = product.result.find(letter);
    if (letter == kPicked)
      sig.indexed();
    else
      dim == std::string::npos ? sig.reduced(Combiner::Sum) : sig.parallel();
    if (dim != std::string::npos)
      sig.result(0, dim);
    for (auto [operand, own] : llvm::enumerate(std::array{product.lhs, product.rhs, ids}))
      if (dim = own.find(letter); dim != std::string::npos)
        sig.operand(operand, dim);
  }
  return sig.linearIn(0).linearIn(1).mayLackFactors(1).mayLackFactors(2).build();
}

SmallVector<Value> RaggedContractOp::rebuild(const Batch &batch) {
  RaggedEinsum einsum = getEinsum();
  einsum.product = einsum.product.withBatch(batch);
  einsum.ids.insert(0, batch.isBatched[2], einsum.product.result.front());
  auto copy = cast<RaggedContractOp>(batch.clone(*this));
  copy.setEquation(einsum.str());
  return {copy};
}

/// Ids become relative to the shard. Those of other ranks fall out of range.
SmallVector<Value> RaggedContractOp::localize(Shard &shard) {
  Einsum product = getEinsum().product;
  LocalDim matrices = getEinsum().scatters() ? shard.getResultDim(0, product.result.find(kPicked))
                                             : shard.getOperandDim(1, product.rhs.find(kPicked));
  shard.operands[2] = toLocalIndices(Expr(shard.builder, shard.operands[2]), matrices);
  return shard.clone(*this)->getResults();
}

bool RaggedContractOp::lacksCoreForm() { return isHalfWidthFloat(getElementType(*this)); }
SmallVector<Value> RaggedContractOp::toCoreForm(Builder &b) { return accumulateAndRound(b, *this); }

/// The product is taken for each row first, and the letters of the ids are summed last, so that a
/// row can be left out whatever it holds.
SmallVector<Value> RaggedContractOp::decompose(Builder &b) {
  auto [product, ids] = getEinsum();
  Expr lhs(b, getLhs()), rhs(b, getRhs()), picks(b, getIds());
  // `letters` with those of the ids in the place of the picked one.
  auto byRow = [&, ids = ids](StringRef letters) {
    return ids + filterLetters(letters,
                               [&](char c) { return c != kPicked && !StringRef(ids).contains(c); });
  };
  auto idDims = llvm::to_vector(llvm::seq(std::ssize(ids)));
  Einsum rows{product.lhs, product.rhs, byRow(product.result)};
  if (getEinsum().scatters()) {
    Value terms = contract(rows, lhs, rhs);
    Value zeros = Expr::full(b, getShape(*this), getElementType(*this), b.getI64IntegerAttr(0));
    return {ScatterOp::create(
        b, zeros.getType(), CombinerAttr::get(getContext(), Combiner::Sum), terms, zeros,
        Value(picks), locateLetters(product.result, rows.result), idDims, /*unchecked=*/true)};
  }

  rows.rhs = byRow(product.rhs);
  auto type = RankedTensorType::get(
      Einsum{product.lhs, product.rhs, rows.rhs}.getResultShape(lhs.shape(), rhs.shape()),
      rhs.element());
  Expr matrices(b,
                GatherOp::create(b, type, rhs, Value(picks), locateLetters(product.rhs, rows.rhs),
                                 idDims, /*unchecked=*/true));
  Expr terms = contract(rows, lhs, matrices);
  Expr isPicked = (picks >= 0) & (picks < rhs.shape()[product.rhs.find(kPicked)]);
  terms = select(isPicked.broadcast(terms.shape(), idDims), terms, 0);
  auto isKept = [&, result = product.result](char letter) {
    return StringRef(result).contains(letter);
  };
  std::string summed = filterLetters(ids, std::not_fn(isKept));
  if (!summed.empty())
    terms = terms.reduce(Combiner::Sum, locateLetters(summed, rows.result));
  return {terms.broadcast(getShape(*this),
                          locateLetters(filterLetters(rows.result, isKept), product.result))};
}

//===----------------------------------------------------------------------===//
// Raising
//===----------------------------------------------------------------------===//

namespace {

/// How a gather or a scatter with one coordinate relates its table to the elements, which have
/// these letters.
struct Picking {
  std::string table, ids;
  int64_t rows = 1;

  template <typename Op>
  static std::optional<Picking> match(Op op, Value elements, StringRef letters) {
    if (!op || op.getCoordinates().size() != 1 || op.lacksCoreForm() || !isTransparent(op) ||
        !isTransparent(elements) || !getElementType(op).isFloat())
      return std::nullopt;
    Picking picking;
    for (int64_t dim : op.getTableDims())
      picking.table += dim == kNoDim ? kPicked : letters[dim];
    for (int64_t dim : op.getIndexDims()) {
      picking.ids += letters[dim];
      picking.rows *= llvm::is_contained(op.getTableDims(), dim) ? 1 : getShape(elements)[dim];
    }
    return picking;
  }

  /// Whether several rows each pick a matrix, whose sides are the dims of `tensor` that only one of
  /// two others has. The product with a vector fuses with its gather, and needs no more.
  bool picksMatrices(Value tensor, StringRef first, StringRef second) const {
    constexpr int64_t kLeastSide = 4;
    auto count = [&](StringRef in, StringRef notIn) {
      int64_t size = 1;
      for (auto [letter, own] : llvm::zip_equal(table, getShape(tensor)))
        size *= in.contains(letter) && !notIn.contains(letter) && !StringRef(ids).contains(letter)
                    ? own
                    : 1;
      return size;
    };
    return rows > 1 && count(first, second) >= kLeastSide && count(second, first) >= kLeastSide;
  }

  bool hasRowsIn(StringRef letters) const {
    return !llvm::is_contained(locateLetters(ids, letters), kNoDim);
  }
};

} // namespace

static bool isWellFormed(const Einsum &product) {
  std::string all = product.lhs + product.rhs + product.result;
  return std::ssize(all) <= 2 * kMaxNdim && llvm::all_of(all, [&](char letter) {
           return letter == kPicked || llvm::count(all, letter) > 1;
         });
}

static LogicalResult raiseGather(ContractOp op, PatternRewriter &rewriter) {
  Einsum einsum = op.getEinsum();
  std::array<Value, 2> operands = {op.getLhs(), op.getRhs()};
  for (int side = 0; side < 2;
       ++side, std::swap(einsum.lhs, einsum.rhs), std::swap(operands[0], operands[1])) {
    auto gather = operands[1].getDefiningOp<GatherOp>();
    std::optional<Picking> picking = Picking::match(gather, operands[1], einsum.rhs);
    if (!picking || !picking->hasRowsIn(einsum.lhs) || op.lacksCoreForm() ||
        !picking->picksMatrices(gather.getTable(), einsum.lhs, einsum.result))
      continue;
    RaggedEinsum ragged{{einsum.lhs, picking->table, einsum.result}, picking->ids};
    if (!isWellFormed(ragged.product))
      continue;
    rewriter.replaceOpWithNewOp<RaggedContractOp>(op, op.getType(), ragged.str(), operands[0],
                                                  gather.getTable(),
                                                  gather.getCoordinates().front());
    return success();
  }
  return failure();
}

static LogicalResult raiseScatter(ScatterOp op, PatternRewriter &rewriter) {
  Value updates = op.getUpdates();
  // The terms of f16 and bf16 need not be rounded before they are summed.
  if (auto rounding = updates.getDefiningOp<CastOp>();
      rounding && isTransparent(rounding) &&
      getElementType(rounding.getInput()) == getAccumulatorType(getElementType(rounding)))
    updates = rounding.getInput();
  auto product = updates.getDefiningOp<ContractOp>();
  if (!product || op.getCombiner() != Combiner::Sum || product.lacksCoreForm())
    return failure();
  Einsum einsum = product.getEinsum();
  std::optional<Picking> picking = Picking::match(op, updates, einsum.result);
  if (!picking || !picking->picksMatrices(op.getTable(), einsum.lhs, einsum.rhs) ||
      !picking->hasRowsIn(einsum.lhs))
    return failure();
  RaggedEinsum ragged{{einsum.lhs, einsum.rhs, picking->table}, picking->ids};
  if (!isWellFormed(ragged.product))
    return failure();
  Builder b(op.getLoc(), rewriter);
  Expr sum(b, RaggedContractOp::create(b, op.getType().clone(getElementType(product)), ragged.str(),
                                       product.getLhs(), product.getRhs(),
                                       op.getCoordinates().front()));
  if (Attribute splat = getSplat(op.getTable()); !splat || toDouble(splat) != 0)
    sum = Expr(b, op.getTable()).widen() + sum;
  rewriter.replaceOp(op, Value(sum.cast(getElementType(op))));
  return success();
}

void addRaggedPatterns(RewritePatternSet &patterns) { patterns.add(raiseGather).add(raiseScatter); }

} // namespace vmesh

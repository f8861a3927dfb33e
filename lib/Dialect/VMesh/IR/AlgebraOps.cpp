//===- AlgebraOps.cpp - Sums that may be computed in another order --------===//
//
// A factored sum has no dims of its own: its factors are those of the ops in its region, joined
// wherever a value passes from one op to the next.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/AlgebraOps.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/IntEqClasses.h"

namespace vmesh {

/// The op whose reduced factors may be split, since nothing is done to its result. May be null.
static Operation *findLastSum(FactoredSumOp op) {
  Value sum = op.getBody()->getTerminator()->getOperand(0);
  Operation *last = sum.getDefiningOp();
  return sum.hasOneUse() && llvm::is_contained({Role::Sum, Role::Product}, getRoleOf(last))
             ? last
             : nullptr;
}

namespace {

class JoinedFactors {
public:
  explicit JoinedFactors(FactoredSumOp op) {
    Block &body = *op.getBody();
    llvm::for_each(body.getArguments(), [&](Value argument) { addDims(argument); });
    for (Operation &inner : body.without_terminator())
      join(&inner, &inner == findLastSum(op));
    ValueRange yielded = body.getTerminator()->getOperands();
    for (int64_t dim : llvm::seq(getNdim(yielded.front())))
      classes.join(getId(yielded.front(), dim), getId(yielded.back(), dim));
    classes.compress();

    factors.resize(classes.getNumClasses(), Factor{FactorKind::Parallel});
    for (const auto &[id, factor] : reduced)
      factors[classes[id]] = factor;
    for (unsigned id : whole)
      factors[classes[id]] = {};
    // No tensor can be split along two dims by one axis.
    for (Value value : llvm::make_first_range(firstIds)) {
      DimFactors dims = get(value);
      for (unsigned factor : dims)
        if (llvm::count(dims, factor) > 1)
          factors[factor] = {};
    }
  }

  /// For a value of the region.
  DimFactors get(Value value) const {
    return llvm::map_to_vector<4>(llvm::seq(getNdim(value)),
                                  [&](int64_t dim) { return classes[getId(value, dim)]; });
  }

  SmallVector<Factor> factors;

private:
  unsigned getId(Value value, int64_t dim) const { return firstIds.at(value) + dim; }

  void addDims(Value value) {
    firstIds[value] = count;
    classes.grow(count += getNdim(value));
  }

  void join(Operation *op, bool isLastSum) {
    llvm::for_each(op->getResults(), [&](Value result) { addDims(result); });
    Signature signature = getSignatureOf(op);
    llvm::SmallDenseMap<unsigned, unsigned> seen;
    for (auto [value, dims] :
         llvm::zip_equal(llvm::concat<Value>(op->getOperands(), op->getResults()),
                         llvm::concat<DimFactors>(signature.operands, signature.results))) {
      for (auto [dim, index] : llvm::enumerate(dims)) {
        unsigned id = getId(value, static_cast<int64_t>(dim));
        const Factor &factor = signature.factors[index];
        bool isPassedOn =
            factor.kind == FactorKind::Parallel ||
            (factor.kind == FactorKind::Indexed && llvm::is_contained(signature.results[0], index));
        classes.join(seen.try_emplace(index, id).first->second, id);
        if (isLastSum && factor.kind == FactorKind::Reduced && factor.combiner == Combiner::Sum)
          reduced.emplace_back(id, factor);
        else if (!isPassedOn || factor.sizeWithinDim)
          whole.push_back(id);
      }
    }
  }

  /// Each dim of each value has an id.
  DenseMap<Value, unsigned> firstIds;
  unsigned count = 0;
  llvm::IntEqClasses classes;
  SmallVector<std::pair<unsigned, Factor>> reduced;
  SmallVector<unsigned> whole;
};

/// A rank's part of a joined factor, as the ops of the new region see it.
struct LocalFactor {
  LocalDim dim;
  int64_t paddedSize;
};
using LocalFactors = llvm::SmallMapVector<unsigned, LocalFactor, 4>;

class InnerShard final : public Shard {
public:
  InnerShard(Builder &b, Operation *op, const JoinedFactors &joined, const LocalFactors &split)
      : Shard(b), op(op), joined(joined), split(split) {}

  LocalDim getOperandDim(unsigned operand, int64_t dim) override {
    return split.lookup(joined.get(op->getOperand(operand))[dim]).dim;
  }
  LocalDim getResultDim(unsigned result, int64_t dim) override {
    return split.lookup(joined.get(op->getResult(result))[dim]).dim;
  }
  Value cutResult(unsigned, Value) override { llvm_unreachable("the verifier allows no constant"); }
  Value gatherAlong(unsigned, int64_t, Value) override { llvm_unreachable("nothing is merged"); }

  SmallVector<Value> build(const IRMapping &locals, bool masksPadding) {
    for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
      Expr local(builder, locals.lookup(operand));
      for (int64_t dim : llvm::seq(local.ndim()))
        if (LocalDim part = getOperandDim(index, dim); masksPadding && part.hasPadding)
          local = local.maskFrom(dim, Expr(builder, part.size), local.scalar(0));
      operands.push_back(local);
    }
    for (Value result : op->getResults()) {
      SmallVector<int64_t> shape(getShape(result));
      for (auto [size, factor] : llvm::zip_equal(shape, joined.get(result)))
        if (split.contains(factor))
          size = split.lookup(factor).paddedSize;
      resultTypes.push_back(RankedTensorType::get(shape, getElementType(result)));
    }
    return cast<SignatureOpInterface>(op).localize(*this);
  }

private:
  Operation *op;
  const JoinedFactors &joined;
  const LocalFactors &split;
};

} // namespace

static bool isPlain(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && !isa<ComplexType>(tensor.getElementType());
}

static bool mayStandInSum(Operation *op) {
  return isa_and_present<VMeshDialect>(op->getDialect()) &&
         isa<ElementalOpInterface, ScatterOp>(op) && isa<SignatureOpInterface>(op) &&
         llvm::all_of(op->getResultTypes(), isPlain) && isInCoreForm(op);
}

LogicalResult FactoredSumOp::verifyRegions() {
  FailureOr<ValueRange> yielded = getYielded(getRegion(), getInputs());
  if (failed(yielded))
    return failure();
  if (yielded->empty() || yielded->size() > 2 ||
      (yielded->size() == 2 && (!getElementType(yielded->back()).isInteger(1) ||
                                getShape(yielded->back()) != getShape(yielded->front()))))
    return emitOpError() << "needs a sum, and at most one more result: booleans of the same shape";
  for (auto [outer, inner] :
       llvm::zip_equal(llvm::concat<Value>(getOperands(), getResults()),
                       llvm::concat<Value>(ValueRange(getBody()->getArguments()), *yielded)))
    if (!isPlain(inner.getType()) || dropPlacements(outer.getType()) != inner.getType())
      return emitOpError() << "passes " << outer.getType() << " as " << inner.getType()
                           << ", and needs the same real tensor, of known sizes, with no placement";
  for (Operation &op : getBody()->without_terminator())
    if (!mayStandInSum(&op))
      return op.emitOpError() << "cannot stand in a factored sum, which holds core ops on real "
                                 "tensors; compute it outside, and pass its result in";
  return success();
}

/// The joined factors that an operand or a result has, in the order of the signature.
static DimFactors listOuterFactors(FactoredSumOp op, const JoinedFactors &joined) {
  llvm::SmallSetVector<unsigned, 4> outer;
  for (Value argument : op.getBody()->getArguments())
    outer.insert_range(joined.get(argument));
  outer.insert_range(joined.get(op.getBody()->getTerminator()->getOperand(0)));
  return outer.takeVector();
}

SmallVector<std::optional<unsigned>> findFactors(FactoredSumOp op, Value inner) {
  JoinedFactors joined(op);
  DimFactors outer = listOuterFactors(op, joined);
  SmallVector<std::optional<unsigned>> factors;
  for (unsigned factor : joined.get(inner)) {
    const unsigned *found = llvm::find(outer, factor);
    factors.push_back(found == outer.end() ? std::nullopt
                                           : std::optional<unsigned>(found - outer.begin()));
  }
  return factors;
}

Signature FactoredSumOp::getSignature() {
  JoinedFactors joined(*this);
  DimFactors outer = listOuterFactors(*this, joined);
  Signature signature;
  for (unsigned factor : outer)
    signature.factors.push_back(joined.factors[factor]);
  auto describe = [&](Value value) {
    DimFactors dims = joined.get(value);
    for (unsigned &factor : dims)
      factor = llvm::find(outer, factor) - outer.begin();
    return dims;
  };
  for (Value argument : getBody()->getArguments())
    signature.operands.push_back(describe(argument));
  for (Value yielded : getBody()->getTerminator()->getOperands())
    signature.results.push_back(describe(yielded));
  return signature;
}

/// Its region cannot take a batch. Reassociation finds the sum again once the vmap is gone.
bool FactoredSumOp::lacksCoreForm() { return (*this)->getParentOfType<VmapOp>() != nullptr; }

SmallVector<Value> FactoredSumOp::toCoreForm(Builder &b) { return decompose(b); }

SmallVector<Value> FactoredSumOp::decompose(Builder &b) {
  IRMapping mapping;
  mapping.map(getBody()->getArguments(), getInputs());
  for (Operation &op : getBody()->without_terminator())
    b.clone(op, mapping);
  return llvm::map_to_vector(getBody()->getTerminator()->getOperands(),
                             [&](Value value) { return mapping.lookup(value); });
}

/// Zeros in the operands' padding are not enough, since the region may divide by them. It masks
/// what it sums, and also the padding of its result, so that no one takes that for a failure.
SmallVector<Value> FactoredSumOp::localize(Shard &shard) {
  JoinedFactors joined(*this);
  Builder &b = shard.builder;
  ValueRange yielded = getBody()->getTerminator()->getOperands();
  LocalFactors split;
  auto note = [&](Value inner, Type local, function_ref<LocalDim(int64_t)> getDim) {
    for (auto [dim, factor, size] :
         llvm::enumerate(joined.get(inner), cast<ShapedType>(local).getShape()))
      if (!split.contains(factor))
        if (LocalDim part = getDim(static_cast<int64_t>(dim)); part.isSplit)
          split[factor] = {part, size};
  };
  for (BlockArgument argument : getBody()->getArguments())
    note(argument, shard.operands[argument.getArgNumber()].getType(),
         [&](int64_t dim) { return shard.getOperandDim(argument.getArgNumber(), dim); });
  note(yielded[0], shard.resultTypes[0], [&](int64_t dim) { return shard.getResultDim(0, dim); });

  auto local = FactoredSumOp::create(b, shard.resultTypes, ValueRange());
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&local.getRegion());
  auto passIn = [&](Value outer) {
    local.getInputsMutable().append(outer);
    return body->addArgument(outer.getType(), outer.getLoc());
  };
  IRMapping locals;
  locals.map(getBody()->getArguments(), llvm::map_to_vector(shard.operands, passIn));
  for (LocalFactor &factor : llvm::make_second_range(split)) {
    factor.dim.offset = passIn(factor.dim.offset);
    factor.dim.size = passIn(factor.dim.size);
  }
  for (Operation &op : getBody()->without_terminator())
    locals.map(op.getResults(),
               InnerShard(b, &op, joined, split).build(locals, &op == findLastSum(*this)));
  YieldOp::create(b,
                  llvm::map_to_vector(yielded, [&](Value value) { return locals.lookup(value); }));
  return local.getResults();
}

} // namespace vmesh

//===- Repair.cpp - A factored sum as it is written, a tile at a time -----===//
//
// 1. Cut the op's leading factors until no value of its region is larger than a tile may be.
// 2. Number the tiles so that those which add up to one part of the result are neighbours.
// 3. Loop over the tiles whose part is in doubt, which as a rule are none. A tile is a shard in
//    time, so `localize` builds it.
//
// The loop is in one rank's program, on its own shard, and so needs no other rank.
//
//===----------------------------------------------------------------------===//

#include "Repair.h"

#include "vmesh/Dialect/VMesh/IR/AlgebraOps.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"

namespace vmesh::algebra {
namespace {

struct Cut {
  unsigned factor;
  int64_t size, step;
  /// kNoDim if the factor is summed over.
  int64_t resultDim;

  int64_t getCount() const { return llvm::divideCeilSigned(size, step); }
  bool hasPadding() const { return size % step != 0; }
};

class Tile final : public Shard {
public:
  Tile(FactoredSumOp op, ArrayRef<Cut> cuts, Expr number)
      : Shard(number.getBuilder()), op(op), signature(op.getSignature()), cuts(cuts) {
    for (const Cut &cut : llvm::reverse(cuts)) {
      Expr rest = &cut == cuts.begin() ? number.scalar(0) : number / cut.getCount();
      Expr offset = (number - rest * cut.getCount()) * cut.step;
      Expr size = min(offset.scalar(cut.size) - offset, offset.scalar(cut.step));
      parts[cut.factor] = {true, cut.hasPadding(), offset, size};
      number = rest;
    }
  }

  LocalDim getOperandDim(unsigned operand, int64_t dim) override {
    return parts.lookup(signature.operands[operand][dim]);
  }
  LocalDim getResultDim(unsigned result, int64_t dim) override {
    return parts.lookup(signature.results[result][dim]);
  }
  Value cutResult(unsigned, Value) override { llvm_unreachable("a factored sum cuts nothing"); }
  Value gatherAlong(unsigned, int64_t, Value) override { llvm_unreachable("nothing is merged"); }

  Expr getPositions(const Cut &cut) {
    return Expr::arange(builder, cut.step) + Expr(builder, parts.lookup(cut.factor).offset);
  }

  Expr build() {
    for (auto [operand, dims] : llvm::zip_equal(op.getInputs(), signature.operands))
      operands.push_back(slice(Expr(builder, operand), dims));
    SmallVector<int64_t> shape(getShape(op.getResult(0)));
    for (const Cut &cut : cuts)
      if (cut.resultDim != kNoDim)
        shape[cut.resultDim] = cut.step;
    for (Value result : op.getResults())
      resultTypes.push_back(RankedTensorType::get(shape, getElementType(result)));
    auto local = op.localize(*this).front().getDefiningOp<FactoredSumOp>();
    widenProducts(local);
    Expr sum(builder, local.decompose(builder).front());
    local.erase();
    return sum;
  }

private:
  Expr slice(Expr whole, const DimFactors &dims) {
    for (const Cut &cut : cuts) {
      int64_t dim = llvm::find(dims, cut.factor) - dims.begin();
      if (dim == whole.ndim())
        continue;
      whole = cut.hasPadding()
                  ? whole.take(dim, getPositions(cut))
                  : whole.sliceFrom(dim, Expr(builder, parts.lookup(cut.factor).offset), cut.step);
    }
    return whole;
  }

  /// A norm and a clipped sum must see the same product, though they are cut and fused in their own
  /// ways. In f32 the bits of one that cancels would depend on the order of its terms.
  static void widenProducts(FactoredSumOp sum) {
    Value last = sum.getBody()->getTerminator()->getOperand(0);
    sum.getBody()->walk([&](Operation *product) {
      if (getRoleOf(product) != Role::Product)
        return;
      Value result = product->getResult(0);
      Type element = getElementType(result);
      if (!element.isF32() || result == last)
        return;
      Builder b(product->getLoc(), product);
      auto widen = [&](Value operand) -> Value { return Expr(b, operand).cast(b.getF64Type()); };
      OpRebuild wide{b,
                     llvm::map_to_vector(product->getOperands(), widen),
                     {cast<ShapedType>(result.getType()).clone(b.getF64Type())}};
      result.replaceAllUsesWith(Value(Expr(b, wide.clone(product)->getResult(0)).cast(element)));
      product->erase();
    });
  }

  FactoredSumOp op;
  Signature signature;
  ArrayRef<Cut> cuts;
  llvm::SmallDenseMap<unsigned, LocalDim> parts;
};

} // namespace

/// At most `most`. One that divides `size` saves masks, unless it is much less.
static int64_t chooseStep(int64_t size, int64_t most) {
  for (int64_t step = most; step > most / 2; --step)
    if (size % step == 0)
      return step;
  return most;
}

/// The cuts of the result's factors come first.
static SmallVector<Cut> chooseCuts(FactoredSumOp op) {
  // A tile should be small beside what the rank holds anyway, and still make a good matrix product.
  constexpr int64_t kLeastElements = 1 << 13, kMostElements = 1 << 20;
  int64_t budget = kLeastElements;
  for (Value held : llvm::concat<Value>(op.getInputs(), op.getResults()))
    budget = std::clamp(getNumElements(held) / 4, budget, kMostElements);

  Signature signature = op.getSignature();
  llvm::SmallMapVector<unsigned, Cut, 4> cuts;
  for (Operation &inner : op.getBody()->without_terminator()) {
    Value value = inner.getResult(0);
    if (getNumElements(value) <= budget)
      continue;
    SmallVector<std::optional<unsigned>> factors = findFactors(op, value);
    SmallVector<int64_t> shape(getShape(value));
    for (auto [size, factor] : llvm::zip_equal(shape, factors))
      if (factor && cuts.contains(*factor))
        size = cuts[*factor].step;
    for (auto [size, whole, factor] : llvm::zip_equal(shape, getShape(value), factors)) {
      int64_t elements = countElements(shape);
      if (elements <= budget || size == 1 || !factor ||
          signature.factors[*factor].kind == FactorKind::Whole)
        continue;
      size = chooseStep(whole, std::max<int64_t>(budget / (elements / size), 1));
      cuts[*factor] = {*factor, whole, size, locate(*factor, signature.results[0]).front()};
    }
  }
  SmallVector<Cut> ordered;
  for (bool isKept : {true, false})
    for (const Cut &cut : llvm::make_second_range(cuts))
      if ((cut.resultDim != kNoDim) == isKept)
        ordered.push_back(cut);
  return ordered;
}

static int64_t countTiles(ArrayRef<Cut> cuts) {
  return countElements(llvm::map_to_vector(cuts, std::mem_fn(&Cut::getCount)));
}

/// Two tensors of one shape: whether something is in doubt, and the part of the result that has it.
static std::pair<Expr, Expr> findDoubtedParts(Builder &b, ArrayRef<Cut> kept,
                                              ArrayRef<Index> indices, ArrayRef<Atom> doubts) {
  Indices cutIndices;
  SmallVector<int64_t> shape;
  for (const Cut &cut : kept) {
    cutIndices.push_back(indices[cut.resultDim]);
    bool varies = llvm::any_of(
        doubts, [&](const Atom &x) { return llvm::is_contained(x.indices, cutIndices.back()); });
    shape.push_back(varies ? cut.size : cut.getCount());
  }
  Expr part = Expr::full(b, shape, b.getI64Type(), b.getI64IntegerAttr(0));
  for (auto [dim, cut] : llvm::enumerate(kept)) {
    Expr position = Expr::iota(b, shape, static_cast<int64_t>(dim));
    part = part * cut.getCount() + (shape[dim] == cut.getCount() ? position : position / cut.step);
  }
  std::optional<Expr> any;
  for (const Atom &doubt : doubts) {
    Atom own = reduceTo(b, doubt, cutIndices, Combiner::Max);
    Expr spread = Expr(b, own.tensor).broadcast(shape, locate(own.indices, cutIndices));
    any = any ? *any | spread : spread;
  }
  return {*any, part};
}

/// Puts what a tile has made into `total`, in place. `isFirst` is null if no other tile adds to it.
static Expr putTile(Tile &tile, ArrayRef<Cut> kept, Expr total, std::optional<Expr> isFirst) {
  Builder &b = total.getBuilder();
  Expr made = tile.build();
  if (kept.empty())
    return isFirst ? select(*isFirst, made, total + made) : made;

  SmallVector<Cut> cuts(kept);
  llvm::sort(cuts, [](const Cut &x, const Cut &y) { return x.resultDim < y.resultDim; });
  auto shape = llvm::map_to_vector(cuts, std::mem_fn(&Cut::step));
  auto indexDims = llvm::map_to_vector(cuts, std::mem_fn(&Cut::resultDim));
  auto tableDims = llvm::to_vector(llvm::seq(total.ndim()));
  SmallVector<Value> coordinates;
  for (auto [dim, cut] : llvm::enumerate(cuts)) {
    tableDims[cut.resultDim] = kNoDim;
    coordinates.push_back(tile.getPositions(cut).broadcast(shape, static_cast<int64_t>(dim)));
  }
  auto scatter = [&](CombinerAttr combiner, Value updates, Value table, ValueRange at) {
    return Expr(b, ScatterOp::create(b, table.getType(), combiner, updates, table, at, tableDims,
                                     indexDims, /*unchecked=*/true));
  };
  if (!isFirst)
    return scatter(nullptr, made, total, coordinates);
  SmallVector<Value> once = coordinates;
  once[0] = select(*isFirst, Expr(b, once[0]), -1);
  Expr cleared = scatter(nullptr, made.scalar(0).broadcastTo(made.shape()), total, once);
  return scatter(CombinerAttr::get(b.getContext(), Combiner::Sum), made, cleared, coordinates);
}

Value repair(Builder &b, FactoredSumOp op, Value sum, ArrayRef<Index> indices,
             ArrayRef<Atom> doubts) {
  SmallVector<Cut> cuts = chooseCuts(op);
  ArrayRef<Cut> kept =
      ArrayRef(cuts).take_while([](const Cut &cut) { return cut.resultDim != kNoDim; });
  int64_t count = countTiles(cuts), perPart = count / countTiles(kept);
  auto [isDoubted, part] = findDoubtedParts(b, kept, indices, doubts);
  auto findNext = [&](Expr from) {
    Expr first = part * perPart;
    return select(isDoubted & (from < first + perPart), max(first, from), count)
        .reduce(Combiner::Min, llvm::to_vector(llvm::seq(first.ndim())));
  };

  Expr start = findNext(Expr::index(b, 0));
  SmallVector<Value> carried = {start < count, start, sum};
  auto loop = WhileOp::create(b, ValueRange(carried).getTypes(), carried, /*masked=*/false);
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&loop.getRegion(), {}, loop.getResultTypes(),
                              SmallVector<Location>(carried.size(), b.getLoc()));
  Expr number(b, body->getArgument(1));
  Tile tile(op, cuts, number);
  std::optional<Expr> isFirst;
  if (perPart > 1)
    isFirst = (number / perPart * perPart).equals(number);
  Expr total = putTile(tile, kept, Expr(b, body->getArgument(2)), isFirst);
  Expr next = findNext(number + 1);
  YieldOp::create(b, ValueRange{Value(next < count), Value(next), Value(total)});
  return loop.getResult(2);
}

} // namespace vmesh::algebra

//===- TensorExpr.cpp - Building core ops as expressions ------------------===//

#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/PlacementOps.h"
#include "vmesh/Dialect/VMesh/IR/ReductionOps.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/ShapeOps.h"
#include "vmesh/Dialect/VMesh/IR/WindowOps.h"

#include "mlir/Dialect/Traits.h"

namespace vmesh {

static SmallVector<int64_t> withSize(ArrayRef<int64_t> shape, int64_t dim, int64_t size) {
  SmallVector<int64_t> changed(shape);
  changed[dim] = size;
  return changed;
}

static SmallVector<int64_t> getOtherDims(int64_t ndim, ArrayRef<int64_t> dims) {
  return llvm::filter_to_vector(llvm::to_vector(llvm::seq(ndim)),
                                [&](int64_t dim) { return !llvm::is_contained(dims, dim); });
}

Expr Expr::full(Builder &b, ArrayRef<int64_t> shape, Type element, Attribute number) {
  return {b, FullOp::create(b, RankedTensorType::get(shape, element), number,
                            /*implicit_replication=*/true)};
}

Expr Expr::index(Builder &b, int64_t number) {
  return full(b, {}, b.getI64Type(), b.getI64IntegerAttr(number));
}

Expr Expr::arange(Builder &b, int64_t size) {
  return {b, ArangeOp::create(b, RankedTensorType::get(size, b.getI64Type()), /*start=*/nullptr,
                              /*step=*/nullptr, /*implicit_replication=*/true)};
}

Expr Expr::iota(Builder &b, ArrayRef<int64_t> shape, int64_t dim) {
  return arange(b, shape[dim]).broadcast(shape, dim);
}

Expr Expr::identity(Combiner combiner) const {
  return scalar(scalar::getIdentity(combiner, element()));
}

Expr Expr::cast(Type to) const {
  return to == element() ? *this : create(CastOp::getOperationName(), *this, to);
}

Expr Expr::broadcast(ArrayRef<int64_t> to, ArrayRef<int64_t> dims) const {
  if (to == shape() && llvm::is_sorted(dims))
    return *this;
  return {*builder,
          BroadcastOp::create(*builder, RankedTensorType::get(to, element()), value, dims)};
}

Expr Expr::broadcastTo(ArrayRef<int64_t> to) const {
  return broadcast(to, llvm::to_vector(llvm::seq(std::ssize(to) - ndim(), std::ssize(to))));
}

Expr Expr::broadcastAlong(ArrayRef<int64_t> to, ArrayRef<int64_t> reducedDims) const {
  return broadcast(to, getOtherDims(std::ssize(to), reducedDims));
}

Expr Expr::moveDim(int64_t from, int64_t to) const {
  SmallVector<int64_t> dims = getOtherDims(ndim(), to), moved(ndim());
  dims.insert(dims.begin() + from, to);
  for (auto [dim, size] : llvm::zip_equal(dims, shape()))
    moved[dim] = size;
  return broadcast(moved, dims);
}

Expr Expr::reshape(ArrayRef<int64_t> to) const {
  if (to == shape())
    return *this;
  return {*builder, ReshapeOp::create(*builder, RankedTensorType::get(to, element()), value)};
}

Expr Expr::unsqueeze(int64_t dim) const {
  SmallVector<int64_t> longer(shape());
  longer.insert(longer.begin() + dim, 1);
  return reshape(longer);
}

Expr Expr::slice(int64_t dim, int64_t start, int64_t count, int64_t step) const {
  if (count == shape()[dim])
    return *this;
  auto type = RankedTensorType::get(withSize(shape(), dim, count), element());
  return {*builder, SliceOp::create(*builder, type, value, dim, start, step)};
}

Expr Expr::pad(int64_t dim, int64_t low, int64_t high, Attribute fill) const {
  auto type = RankedTensorType::get(withSize(shape(), dim, shape()[dim] + low + high), element());
  int64_t start = std::max<int64_t>(-low, 0),
          count = shape()[dim] - start + std::min<int64_t>(high, 0);
  if (count <= 0)
    return full(*builder, type.getShape(), element(), fill ? fill : builder->getI64IntegerAttr(0));
  Expr kept = slice(dim, start, count);
  if (low <= 0 && high <= 0)
    return kept;
  return {*builder, PadOp::create(*builder, type, kept, dim, std::max<int64_t>(low, 0),
                                  std::max<int64_t>(high, 0), fill)};
}

Expr Expr::unfold(int64_t dim, int64_t size, int64_t step, int64_t dilation) const {
  SmallVector<int64_t> windows =
      withSize(shape(), dim, *countWindows(shape()[dim], size, step, dilation));
  windows.push_back(size);
  auto type = RankedTensorType::get(windows, element());
  return {*builder, UnfoldOp::create(*builder, type, value, dim, size, step, dilation)};
}

Expr Expr::concat(ArrayRef<Expr> parts, int64_t dim) {
  Expr first = parts.front();
  int64_t total = 0;
  for (Expr part : parts)
    total += part.shape()[dim];
  auto type = RankedTensorType::get(withSize(first.shape(), dim, total), first.element());
  return {*first.builder, ConcatOp::create(*first.builder, type, SmallVector<Value>(parts), dim)};
}

Expr Expr::reduce(Combiner combiner, ArrayRef<int64_t> dims) const {
  auto kept =
      llvm::map_to_vector(getOtherDims(ndim(), dims), [&](int64_t dim) { return shape()[dim]; });
  return {*builder, ReduceOp::create(*builder, RankedTensorType::get(kept, element()), combiner,
                                     value, dims)};
}

Expr Expr::combine(Combiner combiner, Expr other) const {
  if (combiner == Combiner::Max || combiner == Combiner::Min)
    return combiner == Combiner::Max ? apply<MaxOp>(other) : apply<MinOp>(other);
  return combiner == Combiner::Prod ? apply<MulOp>(other) : apply<AddOp>(other);
}

Expr Expr::operator-() const { return apply<NegOp>(); }
Expr Expr::subtract(Expr other) const { return apply<SubOp>(other); }
Expr Expr::bitAnd(Expr other) const { return apply<AndOp>(other); }
Expr Expr::bitOr(Expr other) const { return apply<OrOp>(other); }

Expr Expr::compareWith(Predicate predicate, Expr other) const {
  NamedAttribute attribute("predicate", PredicateAttr::get(builder->getContext(), predicate));
  return create(CompareOp::getOperationName(), {*this, other}, builder->getI1Type(), attribute);
}

Expr Expr::choose(Expr onTrue, Expr onFalse) const {
  return create(SelectOp::getOperationName(), {*this, onTrue, onFalse}, onTrue.element());
}

Expr Expr::sliceFrom(int64_t dim, Expr start, int64_t size) const {
  auto type = RankedTensorType::get(withSize(shape(), dim, size), element());
  return {*builder, DynamicSliceOp::create(*builder, type, value, start, dim)};
}

Expr Expr::take(int64_t dim, Expr indices) const {
  auto type = RankedTensorType::get(withSize(shape(), dim, indices.shape()[0]), element());
  SmallVector<int64_t> tableDims = withSize(llvm::to_vector(llvm::seq(ndim())), dim, kNoDim);
  return {*builder, GatherOp::create(*builder, type, value, ValueRange(indices.value), tableDims,
                                     ArrayRef(dim), /*unchecked=*/true)};
}

Expr Expr::maskFrom(int64_t dim, Expr size, Expr fill) const {
  return select((arange(*builder, shape()[dim]) < size).broadcast(shape(), dim), *this, fill);
}

Value Expr::withType(Type type) const {
  if (value.getType() == type)
    return value;
  if (isa<ShardedTensorType>(type))
    return RedistributeOp::create(*builder, type, value, /*reason=*/nullptr);
  return BroadcastOp::create(*builder, type, value, llvm::to_vector(llvm::seq(ndim())));
}

Expr Expr::create(StringRef name, ArrayRef<Expr> operands, Type element,
                  ArrayRef<NamedAttribute> attributes) {
  Builder &b = operands.front().getBuilder();
  SmallVector<int64_t> shape;
  for (Expr operand : operands)
    OpTrait::util::getBroadcastedShape(SmallVector<int64_t>(shape), operand.shape(), shape);
  SmallVector<Value> values;
  for (Expr operand : operands) {
    auto full = operand.value.getDefiningOp<FullOp>();
    bool isNumber = full && operand.ndim() == 0 && !shape.empty();
    values.push_back(isNumber ? Expr::full(b, shape, operand.element(), full.getValue())
                              : operand.broadcastTo(shape));
  }
  OperationState state(b.getLoc(), name, values, RankedTensorType::get(shape, element), attributes);
  return {b, b.OpBuilder::create(state)->getResult(0)};
}

Expr Expr::divide(Expr divisor) const {
  if (getPartType(element()).isFloat())
    return apply<DivOp>(divisor);
  return create(FloorDivOp::getOperationName(), {*this, divisor}, element(),
                NamedAttribute("unchecked", builder->getUnitAttr()));
}

} // namespace vmesh

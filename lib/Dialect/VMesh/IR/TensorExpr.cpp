//===- TensorExpr.cpp - Building core ops as expressions ------------------===//

#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"

#include "vmesh/Dialect/VMesh/IR/Scalars.h"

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

Expr Expr::reduce(Combiner combiner, ArrayRef<int64_t> dims) const {
  auto kept =
      llvm::map_to_vector(getOtherDims(ndim(), dims), [&](int64_t dim) { return shape()[dim]; });
  return {*builder, ReduceOp::create(*builder, RankedTensorType::get(kept, element()), combiner,
                                     value, dims)};
}

Expr Expr::combine(Combiner combiner, Expr other) const {
  if (combiner == Combiner::Max || combiner == Combiner::Min)
    return combiner == Combiner::Max ? max(*this, other) : min(*this, other);
  return combiner == Combiner::Prod ? *this * other : *this + other;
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

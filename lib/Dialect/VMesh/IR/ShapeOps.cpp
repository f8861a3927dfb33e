//===- ShapeOps.cpp - Ops that rearrange elements -------------------------===//

#include "vmesh/Dialect/VMesh/IR/ShapeOps.h"
#include "DimAttributes.h"
#include "Forwarding.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

namespace vmesh {

static LogicalResult verifyEntryForEachDim(Operation *op, ArrayRef<int64_t> dims) {
  int64_t ndim = getNdim(op->getOperand(0));
  if (std::ssize(dims) != ndim)
    return op->emitOpError() << "needs an entry in 'dims' for each of the input's " << ndim
                             << " dims";
  return verifyDims(op, "dims", dims, getNdim(op->getResult(0)));
}

/// Rearranging a tensor of one value gives a tensor of that value.
static LogicalResult rearrangeFull(Operation *op, PatternRewriter &rewriter) {
  auto full = op->getOperand(0).getDefiningOp<FullOp>();
  if (!full || !isTransparent(full) || hasUnknownSize(op) || !full.getImplicitReplication())
    return failure();
  rewriter.replaceOpWithNewOp<FullOp>(op, op->getResultTypes()[0], full.getValue(), true);
  return success();
}

//===----------------------------------------------------------------------===//
// broadcast and transpose
//===----------------------------------------------------------------------===//

LogicalResult BroadcastOp::verify() {
  return failure(failed(verifyEntryForEachDim(*this, getDims())) || failed(verifySignature(*this)));
}

Signature BroadcastOp::getSignature() {
  SignatureBuilder sig(*this);
  for (auto [dim, size] : llvm::enumerate(getShape(*this))) {
    sig.parallel().result(0, dim);
    size_t source = llvm::find(getDims(), dim) - getDims().begin();
    if (source < getDims().size() && (size == 1 || getShape(getInput())[source] != 1))
      sig.operand(0, source);
  }
  return sig.linearIn(0).build();
}

SmallVector<Value> BroadcastOp::rebuild(const Batch &batch) {
  return {BroadcastOp::create(batch.builder, batch.resultTypes[0], batch.operands[0],
                              prependBatchDim(getDims()))};
}

SmallVector<Value> BroadcastOp::unmerge(const Unmerged &fine) {
  // A dim that is stretched is one dim still, and may stand for any of those that it becomes.
  SmallVector<int64_t> dims;
  for (auto [dim, run] : llvm::zip_equal(getDims(), fine.runs[0]))
    llvm::append_range(dims, ArrayRef<int64_t>(fine.mapDims(1, dim)).take_front(run));
  return {BroadcastOp::create(fine.builder, fine.resultTypes[0], fine.operands[0], dims)};
}

std::optional<Layout> BroadcastOp::getLayout(const Layout &input) {
  Layout result{input.offset, SmallVector<int64_t>(getNdim(*this), 0)};
  for (auto [dim, stride] : llvm::zip_equal(getDims(), input.strides))
    result.strides[dim] = stride;
  return result;
}

Role BroadcastOp::getRole() { return Role::Broadcast; }
Bounds BroadcastOp::getBounds(BoundsOf of) { return of(getInput()); }

ElementCost BroadcastOp::getElementCost() { return ElementCost::Free; }

Value BroadcastOp::emitElement(ElementEmitter &emitter, ValueRange index) {
  return emitter.read(getInput(),
                      llvm::map_to_vector(getDims(), [&](int64_t dim) { return index[dim]; }));
}

LogicalResult BroadcastOp::canonicalize(BroadcastOp op, PatternRewriter &rewriter) {
  auto inner = op.getInput().getDefiningOp<BroadcastOp>();
  if (inner && isTransparent(inner) && !hasUnknownSize(inner)) {
    auto dims =
        llvm::map_to_vector(inner.getDims(), [&](int64_t dim) { return op.getDims()[dim]; });
    rewriter.replaceOpWithNewOp<BroadcastOp>(op, op.getType(), inner.getInput(), dims);
    return success();
  }
  if (getShape(op) == getShape(op.getInput()) && llvm::is_sorted(op.getDims()))
    return forwardInput(rewriter, op, op.getInput());
  return rearrangeFull(op, rewriter);
}

LogicalResult TransposeOp::verify() {
  return failure(failed(verifyNdim(*this, "a result", *this, getNdim(getInput()))) ||
                 failed(verifyEntryForEachDim(*this, getDims())) || failed(verifySignature(*this)));
}

Signature TransposeOp::getSignature() {
  SignatureBuilder sig(*this);
  for (auto [dim, source] : llvm::enumerate(getDims()))
    sig.parallel().operand(0, source).result(0, dim);
  return sig.linearIn(0).build();
}

SmallVector<Value> TransposeOp::toCoreForm(Builder &b) {
  return {Expr(b, getInput()).broadcast(getShape(*this), invertPermutationVector(getDims()))};
}

//===----------------------------------------------------------------------===//
// reshape
//===----------------------------------------------------------------------===//

LogicalResult ReshapeOp::verify() {
  if (hasUnknownSize(*this))
    return success();
  int64_t from = getInput().getType().getNumElements(), to = getType().getNumElements();
  if (from == to)
    return success();
  return emitOpError() << "turns " << from << " elements into " << to;
}

void ReshapeOp::inferSizes(SizeInference &sizes) {
  SmallVector<int64_t> others(getShape(*this));
  if (hasUnknownSize(getInput().getType()) || llvm::count(others, ShapedType::kDynamic) != 1)
    return;
  int64_t *unknown = llvm::find(others, ShapedType::kDynamic);
  *unknown = 1;
  if (int64_t count = countElements(others))
    sizes.give(*this, unknown - others.begin(), getInput().getType().getNumElements() / count);
}

/// Only the dims with which both shapes start are related, up to the result's last `?`.
static Signature describeUnsizedReshape(ReshapeOp op) {
  SignatureBuilder sig(op);
  ArrayRef<int64_t> from = getShape(op.getInput()), to = getShape(op);
  for (size_t dim = 0; dim < std::min(from.size(), to.size()) && from[dim] == to[dim] &&
                       ShapedType::isDynamicShape(to.drop_front(dim + 1));
       ++dim)
    sig.parallel().operand(0, dim).result(0, dim);
  return sig.build();
}

namespace {

/// Runs of dims of a reshape's operand and result that hold the same elements. Neither starts with
/// a dim of size one, unless the two are just that dim.
struct Group {
  size_t operandDim, resultDim;
  ArrayRef<int64_t> from, to;
};

} // namespace

static SmallVector<Group> findGroups(ReshapeOp op) {
  ArrayRef<int64_t> from = getShape(op.getInput()), to = getShape(op);
  SmallVector<Group> groups;
  for (size_t i = 0, j = 0; i < from.size() && j < to.size();) {
    if (from[i] != to[j] && (from[i] == 1 || to[j] == 1)) {
      ++(from[i] == 1 ? i : j);
      continue;
    }
    if (from[i] != to[j] && getNumElements(op) == 0)
      break;
    size_t firstI = i, firstJ = j;
    for (int64_t left = from[i++], right = to[j++]; left != right;)
      left < right ? left *= from[i++] : right *= to[j++];
    groups.push_back(
        {firstI, firstJ, from.slice(firstI, i - firstI), to.slice(firstJ, j - firstJ)});
  }
  return groups;
}

/// Splitting the first dim of a group cuts the group into contiguous runs, on either side. The
/// other factors are named for as long as the two sides' dims divide each other.
static void describeGroup(SignatureBuilder &sig, const Group &group) {
  int64_t left = group.from[0], right = group.to[0], size = std::gcd(left, right);
  sig.parallel().withinDim(
      size, {countElements(group.from.drop_front()), countElements(group.to.drop_front())});
  for (size_t i = 0, j = 0;; sig.whole().withinDim(size)) {
    sig.operand(0, group.operandDim + i).result(0, group.resultDim + j);
    for (left /= size; left == 1 && ++i < group.from.size();)
      left = group.from[i];
    for (right /= size; right == 1 && ++j < group.to.size();)
      right = group.to[j];
    size = std::min(left, right);
    if (size == 1 || left % size != 0 || right % size != 0)
      return;
  }
}

Signature ReshapeOp::getSignature() {
  if (hasUnknownSize(*this))
    return describeUnsizedReshape(*this);
  SignatureBuilder sig(*this);
  for (const Group &group : findGroups(*this)) {
    if (group.from == group.to)
      sig.parallel().operand(0, group.operandDim).result(0, group.resultDim);
    else
      describeGroup(sig, group);
  }
  return sig.linearIn(0).build();
}

bool ReshapeOp::keepsOrder() { return true; }

/// Within a group, the operand's dims must be one evenly spaced run.
std::optional<Layout> ReshapeOp::getLayout(const Layout &input) {
  Layout result{input.offset, SmallVector<int64_t>(getNdim(*this), 0)};
  for (const Group &group : findGroups(*this)) {
    ArrayRef<int64_t> strides = ArrayRef(input.strides).slice(group.operandDim, group.from.size());
    int64_t step = strides.back();
    for (auto [stride, dense] : llvm::zip_equal(strides, Layout::rowMajor(group.from).strides))
      if (stride != dense * step)
        return std::nullopt;
    for (auto [dim, dense] : llvm::enumerate(Layout::rowMajor(group.to).strides))
      result.strides[group.resultDim + dim] = dense * step;
  }
  return result;
}

Role ReshapeOp::getRole() { return Role::Reshape; }
Bounds ReshapeOp::getBounds(BoundsOf of) { return of(getInput()); }

ElementCost ReshapeOp::getElementCost() { return ElementCost::Free; }

Value ReshapeOp::emitElement(ElementEmitter &emitter, ValueRange index) {
  Builder &b = emitter.getBuilder();
  Signature signature = getSignature();
  if (llvm::any_of(signature.factors, [](const Factor &f) { return f.sizeWithinDim; }))
    return emitter.readFlat(getInput(), scalar::linearize(b, index, getShape(*this)));
  // Only dims of size one come and go.
  SmallVector<Value> source;
  for (unsigned factor : signature.operands[0]) {
    size_t dim = llvm::find(signature.results[0], factor) - signature.results[0].begin();
    source.push_back(dim < index.size() ? index[dim] : scalar::index(b, 0));
  }
  return emitter.read(getInput(), source);
}

LogicalResult ReshapeOp::canonicalize(ReshapeOp op, PatternRewriter &rewriter) {
  if (auto inner = op.getInput().getDefiningOp<ReshapeOp>();
      inner && isTransparent(inner) && !hasUnknownSize(inner)) {
    rewriter.replaceOpWithNewOp<ReshapeOp>(op, op.getType(), inner.getInput());
    return success();
  }
  if (getShape(op) == getShape(op.getInput()))
    return forwardInput(rewriter, op, op.getInput());
  return rearrangeFull(op, rewriter);
}

//===----------------------------------------------------------------------===//
// dynamic_slice
//===----------------------------------------------------------------------===//

LogicalResult DynamicSliceOp::verify() {
  if (failed(verifyNdim(*this, "a start", getStart(), 0)) ||
      failed(verifyNdim(*this, "a result", *this, getNdim(getInput()))) ||
      failed(verifyDims(*this, "dim", getDim(), getNdim(getInput()))))
    return failure();
  int64_t size = getShape(*this)[getDim()], room = getShape(getInput())[getDim()];
  if (isKnown(room) && size > room)
    return emitOpError() << "takes " << size << " elements from a dim of size " << room;
  return verifySignature(*this);
}

Signature DynamicSliceOp::getSignature() {
  SignatureBuilder sig(*this);
  for (int64_t dim : llvm::seq(getNdim(*this)))
    if (dim != getDim())
      sig.parallel().operand(0, dim).result(0, dim);
  return sig.linearIn(0).mayLackFactors(1).build();
}

SmallVector<Value> DynamicSliceOp::rebuild(const Batch &batch) {
  Builder &b = batch.builder;
  Expr input(b, batch.operands[0]), start(b, batch.operands[1]);
  int64_t dim = getDim() + 1, size = getShape(*this)[getDim()];
  if (!batch.isBatched[1])
    return {input.sliceFrom(dim, start, size)};

  // Each example has a start of its own, which makes this a gather.
  Expr clamped = min(max(start, start.scalar(0)), start.scalar(input.shape()[dim] - size));
  Expr indices = clamped.broadcast({batch.size, size}, 0) + Expr::arange(b, size);
  auto tableDims = llvm::to_vector(llvm::seq(input.ndim()));
  tableDims[dim] = kNoDim;
  return {GatherOp::create(b, batch.resultTypes[0], input, ValueRange(Value(indices)), tableDims,
                           ArrayRef<int64_t>{0, dim}, /*unchecked=*/true)};
}

Bounds DynamicSliceOp::getBounds(BoundsOf of) { return of(getInput()); }

ElementCost DynamicSliceOp::getElementCost() { return ElementCost::Free; }

Value DynamicSliceOp::emitElement(ElementEmitter &emitter, ValueRange index) {
  Builder &b = emitter.getBuilder();
  int64_t last = getShape(getInput())[getDim()] - getShape(*this)[getDim()];
  Value start = emitter.read(getStart(), {});
  start = arith::MaxSIOp::create(b, start, scalar::index(b, 0));
  start = arith::MinSIOp::create(b, start, scalar::index(b, last));
  SmallVector<Value> source(index);
  source[getDim()] = arith::AddIOp::create(b, start, index[getDim()]);
  return emitter.read(getInput(), source);
}

} // namespace vmesh

//===- CommOps.cpp - Communication between ranks --------------------------===//

#include "vmesh/Dialect/Comm/IR/CommOps.h"

#include "vmesh/Dialect/VMesh/IR/BytecodeVersion.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/Syntax.h"

namespace vmesh::comm {

/// Nothing for `index`, and otherwise `: type`.
static ParseResult parseMemberType(AsmParser &parser, Type &type) {
  type = parser.getBuilder().getIndexType();
  return succeeded(parser.parseOptionalColon()) ? parser.parseType(type) : success();
}

static void printMemberType(AsmPrinter &printer, Operation *, Type type) {
  if (!type.isIndex())
    printer << " : " << type;
}

static LogicalResult verifyMember(Operation *op, Value member) {
  if (member.getType().isIndex())
    return success();
  if (getNdim(member) != 0)
    return op->emitOpError() << "needs an index or a tensor<i64>, but got " << member.getType();
  return verifyTensorTypes(op, member.getType());
}

/// What a comm op gives differs between ranks along every axis of its local_map.
static Signature finish(SignatureBuilder &sig, GroupOpInterface op) {
  Signature signature = sig.build();
  auto local = op->getAttrOfType<ArrayAttr>(kLocalAxesAttr);
  signature.startsVarying = op.getAxisSet() | (local ? lookupAxes(op, op.getMeshAttr(), local) : 0);
  return signature;
}

static Signature describeWithNoDims(GroupOpInterface op) {
  SignatureBuilder sig(op);
  return finish(sig, op);
}

//===----------------------------------------------------------------------===//
// rank, size and barrier
//===----------------------------------------------------------------------===//

LogicalResult RankOp::verify() { return verifyMember(*this, getResult()); }
Signature RankOp::getSignature() { return describeWithNoDims(*this); }
ElementCost RankOp::getElementCost() { return ElementCost::Free; }
Value RankOp::emitElement(ElementEmitter &emitter, ValueRange) {
  return emitter.getRank(getAxisSet());
}

LogicalResult SizeOp::verify() { return verifyMember(*this, getResult()); }
Signature SizeOp::getSignature() { return SignatureBuilder(*this).build(); }
ElementCost SizeOp::getElementCost() { return ElementCost::Free; }
Value SizeOp::emitElement(ElementEmitter &emitter, ValueRange) {
  return scalar::index(emitter.getBuilder(), getGroupSize());
}

Signature BarrierOp::getSignature() { return describeWithNoDims(*this); }

//===----------------------------------------------------------------------===//
// Collectives
//===----------------------------------------------------------------------===//

SmallVector<int64_t> Exchange::getResultShape(ArrayRef<int64_t> input, int64_t groupSize) const {
  SmallVector<int64_t> shape(input);
  if (splitDim && isKnown(shape[*splitDim]))
    shape[*splitDim] /= groupSize;
  if (concatDim && isKnown(shape[*concatDim]))
    shape[*concatDim] *= groupSize;
  return shape;
}

double Exchange::getShareSent(int64_t groupSize) const {
  auto peers = static_cast<double>(groupSize - 1);
  if (root || shift)
    return 1;
  if (splitDim)
    return peers / (peers + 1);
  return concatDim ? peers : 2 * peers / (peers + 1);
}

template <typename Op>
static LogicalResult verifyCollective(Op op) {
  Exchange exchange = op.getExchange();
  Value input = op.getInput();
  int64_t size = op.getGroupSize();
  for (std::optional<int64_t> dim : {exchange.splitDim, exchange.concatDim})
    if (dim && (*dim < 0 || *dim >= getNdim(input)))
      return op.emitOpError() << "names dim " << *dim << " of " << input.getType();
  if (exchange.splitDim && std::max<int64_t>(getShape(input)[*exchange.splitDim], 0) % size != 0)
    return op.emitOpError() << "cannot cut dim " << *exchange.splitDim << " of " << input.getType()
                            << " into " << size << " equal blocks";
  if (exchange.combiner && failed(verifyCombiner([&] { return op.emitOpError(); },
                                                 *exchange.combiner, getElementType(input))))
    return failure();
  if (exchange.root && (*exchange.root < 0 || *exchange.root >= size))
    return op.emitOpError() << "has the root " << *exchange.root << " in a group of " << size;
  Type expected =
      RankedTensorType::get(exchange.getResultShape(getShape(input), size), getElementType(input));
  if (!mayBeSameTensor(op.getType(), expected))
    return op.emitOpError() << "gives " << expected << " on " << size << " ranks, not "
                            << op.getType();
  return success();
}

template <typename Op>
static Signature describeCollective(Op op) {
  Exchange exchange = op.getExchange();
  SignatureBuilder sig(op);
  sig.parallelInAll(getNdim(op),
                    {exchange.splitDim.value_or(kNoDim), exchange.concatDim.value_or(kNoDim)});
  return finish(sig, op);
}

template <typename Op>
static void inferCollectiveSizes(Op op, SizeInference &sizes) {
  for (auto [dim, size] :
       llvm::enumerate(op.getExchange().getResultShape(getShape(op.getInput()), op.getGroupSize())))
    sizes.give(op, dim, size);
}

static SmallVector<Value> rebuildCollective(Operation *op, const Batch &batch) {
  Operation *copy = batch.clone(op);
  for (StringRef name : {"dim", "split_dim", "concat_dim"})
    if (auto dim = op->getAttrOfType<IntegerAttr>(name))
      copy->setAttr(name, batch.builder.getI64IntegerAttr(dim.getInt() + 1));
  return copy->getResults();
}

Exchange AllReduceOp::getExchange() { return {.combiner = getCombiner()}; }
Exchange AllGatherOp::getExchange() { return {.concatDim = getDim()}; }
Exchange ReduceScatterOp::getExchange() {
  return {.splitDim = getDim(), .combiner = getCombiner()};
}
Exchange AllToAllOp::getExchange() {
  return {.splitDim = getSplitDim(), .concatDim = getConcatDim()};
}
Exchange BroadcastOp::getExchange() { return {.root = getRoot()}; }
Exchange PermuteOp::getExchange() { return {.shift = llvm::mod(getShift(), getGroupSize())}; }

Value createCollective(Builder &b, MeshOp mesh, AxisSet axes, const Exchange &exchange, Value input,
                       StringAttr reason) {
  auto type = RankedTensorType::get(
      exchange.getResultShape(getShape(input), mesh.getShape().getGroupSize(axes)),
      getElementType(input));
  auto create = [&]<typename Op>(std::type_identity<Op>, auto... parameters) -> Value {
    return Op::create(b, type, input, parameters..., reason, mesh.getSymName(),
                      mesh.getAxisNames(axes), /*local_axes=*/nullptr);
  };
  auto [split, concat, combiner, root, shift] = exchange;
  if (root)
    return create(std::type_identity<BroadcastOp>(), *root);
  if (shift)
    return create(std::type_identity<PermuteOp>(), *shift);
  if (combiner && split)
    return create(std::type_identity<ReduceScatterOp>(), *combiner, *split);
  if (combiner)
    return create(std::type_identity<AllReduceOp>(), *combiner);
  if (split)
    return create(std::type_identity<AllToAllOp>(), *split, *concat);
  return create(std::type_identity<AllGatherOp>(), *concat);
}

//===----------------------------------------------------------------------===//
// send and recv
//===----------------------------------------------------------------------===//

template <typename Op>
static Signature describeMessage(Op op, Value message) {
  SignatureBuilder sig(op);
  for (int64_t dim : llvm::seq(getNdim(message)))
    op->getNumResults() ? sig.parallel().result(0, dim) : sig.parallel().operand(0, dim);
  unsigned peer = op.getPeerMutable().getOperandNumber();
  Signature signature = finish(sig.mayLackFactors(peer), op);
  signature.alwaysBatched = true;
  signature.neverBatched = {peer};
  signature.channel =
      ArrayAttr::get(op.getContext(), {op.getAxes(), op.getTagAttr(),
                                       TypeAttr::get(dropPlacements(message.getType()))});
  return signature;
}

LogicalResult SendOp::verify() {
  return failure(failed(verifyMember(*this, getPeer())) ||
                 failed(verifyTensorTypes(*this, getInput().getType())));
}
Signature SendOp::getSignature() { return describeMessage(*this, getInput()); }

LogicalResult RecvOp::verify() {
  return failure(failed(verifyMember(*this, getPeer())) ||
                 failed(verifyTensorTypes(*this, getResult().getType())));
}
Signature RecvOp::getSignature() { return describeMessage(*this, getResult()); }

void CommDialect::initialize() {
  addInterfaces<BytecodeVersion<1>>();
  addOperations<
#define GET_OP_LIST
#include "vmesh/Dialect/Comm/IR/CommOps.cpp.inc"
      >();
}

} // namespace vmesh::comm

#include "vmesh/Dialect/Comm/IR/CommDialect.cpp.inc"
#include "vmesh/Dialect/Comm/IR/CommInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "vmesh/Dialect/Comm/IR/CommOps.cpp.inc"

//===- CommOps.cpp - Communication between ranks --------------------------===//

#include "vmesh/Dialect/Comm/IR/CommOps.h"

#include "vmesh/Dialect/VMesh/IR/Syntax.h"

namespace vmesh::comm {

static ParseResult parseAxes(AsmParser &parser, ArrayAttr &axes) {
  SmallVector<Attribute> names;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        std::string name;
        ParseResult parsed = parser.parseKeywordOrString(&name);
        names.push_back(parser.getBuilder().getStringAttr(name));
        return parsed;
      }))
    return failure();
  axes = parser.getBuilder().getArrayAttr(names);
  return success();
}

static void printAxes(AsmPrinter &printer, Operation *, ArrayAttr axes) {
  printer << "[";
  llvm::interleaveComma(axes.getAsValueRange<StringAttr>(), printer,
                        [&](StringRef name) { printer.printKeywordOrString(name); });
  printer << "]";
}

MeshOp GroupOpInterface::getMeshOp() { return lookupMesh(*this, getMeshAttr()); }

AxisSet GroupOpInterface::getAxisSet() {
  AxisSet axes = 0;
  for (auto [axis, name] : llvm::enumerate(getMeshOp().getAxisNames()))
    if (llvm::is_contained(getAxes(), name))
      axes |= axisBit(axis);
  return axes;
}

int64_t GroupOpInterface::getGroupSize() {
  return getMeshOp().getShape().getGroupSize(getAxisSet());
}

LogicalResult verifyGroup(Operation *op) {
  auto group = cast<GroupOpInterface>(op);
  MeshOp mesh = group.getMeshOp();
  if (!mesh)
    return op->emitOpError() << "uses the mesh " << group.getMeshAttr()
                             << ", which the module does not define";
  if (group.getAxes().empty() || mesh.getAxisNames(group.getAxisSet()) != group.getAxes())
    return op->emitOpError() << "names the axes " << group.getAxes() << ", and needs some of "
                             << mesh.getAxisNames() << ", in that order";
  return success();
}

SmallVector<int64_t> Exchange::getResultShape(ArrayRef<int64_t> input, int64_t groupSize) const {
  SmallVector<int64_t> shape(input);
  if (splitDim)
    shape[*splitDim] /= groupSize;
  if (concatDim)
    shape[*concatDim] *= groupSize;
  return shape;
}

double Exchange::getShareSent(int64_t groupSize) const {
  auto peers = static_cast<double>(groupSize - 1);
  if (splitDim)
    return peers / (peers + 1);
  return concatDim ? peers : 2 * peers / (peers + 1);
}

static LogicalResult verifyCollective(CollectiveOpInterface op) {
  Exchange exchange = op.getExchange();
  Value input = op->getOperand(0), result = op->getResult(0);
  int64_t size = cast<GroupOpInterface>(*op).getGroupSize();
  for (std::optional<int64_t> dim : {exchange.splitDim, exchange.concatDim})
    if (dim && (*dim < 0 || *dim >= getNdim(input)))
      return op.emitOpError() << "names dim " << *dim << " of " << input.getType();
  if (exchange.splitDim && getShape(input)[*exchange.splitDim] % size != 0)
    return op.emitOpError() << "cannot cut dim " << *exchange.splitDim << " of " << input.getType()
                            << " into " << size << " equal blocks";
  if (exchange.combiner == Combiner::Avg && !getElementType(input).isFloat())
    return op.emitOpError() << "needs floats for 'avg'";
  Type expected =
      RankedTensorType::get(exchange.getResultShape(getShape(input), size), getElementType(input));
  if (result.getType() != expected)
    return op.emitOpError() << "gives " << expected << " on " << size << " ranks, not "
                            << result.getType();
  return success();
}

Exchange AllReduceOp::getExchange() { return {.combiner = getCombiner()}; }
Exchange AllGatherOp::getExchange() { return {.concatDim = getDim()}; }
Exchange ReduceScatterOp::getExchange() {
  return {.splitDim = getDim(), .combiner = getCombiner()};
}
Exchange AllToAllOp::getExchange() {
  return {.splitDim = getSplitDim(), .concatDim = getConcatDim()};
}

Value createCollective(Builder &b, MeshOp mesh, AxisSet axes, const Exchange &exchange, Value input,
                       StringAttr reason) {
  auto type = RankedTensorType::get(
      exchange.getResultShape(getShape(input), mesh.getShape().getGroupSize(axes)),
      getElementType(input));
  StringRef name = mesh.getSymName();
  ArrayAttr names = mesh.getAxisNames(axes);
  auto [split, concat, combiner] = exchange;
  if (combiner && split)
    return ReduceScatterOp::create(b, type, input, name, names, *combiner, *split, reason);
  if (combiner)
    return AllReduceOp::create(b, type, input, name, names, *combiner, reason);
  if (split)
    return AllToAllOp::create(b, type, input, name, names, *split, *concat, reason);
  return AllGatherOp::create(b, type, input, name, names, *concat, reason);
}

void CommDialect::initialize() {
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

//===- UpstreamSizes.cpp - The sizes of upstream's ops --------------------===//

#include "UpstreamSizes.h"

#include "vmesh/Base/ShardGeometry.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "llvm/ADT/TypeSwitch.h"

namespace vmesh {

/// A scalar that follows from constants and known sizes. Upstream's folders do the arithmetic.
static Attribute evaluate(Value scalar, DenseMap<Value, Attribute> &known, int depth) {
  constexpr int kMaxDepth = 256;
  Operation *op = scalar.getDefiningOp();
  if (!op || op->getNumResults() != 1 || op->getNumRegions() > 0 ||
      isa<ShapedType>(scalar.getType()) || depth == kMaxDepth)
    return {};
  if (auto found = known.find(scalar); found != known.end())
    return found->second;
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return evaluate(operand, known, depth + 1); });
  // A folder may change its op.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> folded;
  Attribute number;
  if (succeeded(copy->fold(operands, folded)) && !folded.empty())
    number = isa<Value>(folded[0]) ? evaluate(cast<Value>(folded[0]), known, depth + 1)
                                   : cast<Attribute>(folded[0]);
  return known[scalar] = number;
}

/// Null unless all are known, and none is negative.
static std::optional<SmallVector<int64_t>> evaluate(ArrayRef<OpFoldResult> sizes) {
  DenseMap<Value, Attribute> known;
  SmallVector<int64_t> numbers;
  for (OpFoldResult size : sizes) {
    auto number = dyn_cast_if_present<IntegerAttr>(
        isa<Value>(size) ? evaluate(cast<Value>(size), known, 0) : cast<Attribute>(size));
    if (!number || number.getInt() < 0)
      return std::nullopt;
    numbers.push_back(number.getInt());
  }
  return numbers;
}

static void give(SizeInference &sizes, Value tensor, ArrayRef<int64_t> shape) {
  for (auto [dim, size] : llvm::enumerate(shape))
    sizes.give(tensor, dim, size);
}

template <typename Op>
static void inferFactory(Op op, SizeInference &sizes) {
  if (auto shape = evaluate(getMixedValues(getShape(op), op.getDynamicSizes(), op.getContext()))) {
    give(sizes, op, *shape);
    op.getDynamicSizesMutable().clear();
  }
}

template <typename Op>
static void inferSlice(Op op, Value part, SizeInference &sizes) {
  std::optional<SmallVector<int64_t>> shape = evaluate(op.getMixedSizes());
  if (!shape)
    return;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  int64_t dim = 0;
  for (auto [index, size] : llvm::enumerate(*shape))
    if (!dropped[index])
      sizes.give(part, dim++, size);
  op.setStaticSizes(*shape);
  op.getSizesMutable().clear();
}

static void inferPad(tensor::PadOp op, SizeInference &sizes) {
  auto low = evaluate(op.getMixedLowPad()), high = evaluate(op.getMixedHighPad());
  if (!low || !high)
    return;
  op.setStaticLow(*low);
  op.setStaticHigh(*high);
  op.getLowMutable().clear();
  op.getHighMutable().clear();
  give(sizes, op, tensor::PadOp::inferResultType(op.getSourceType(), *low, *high).getShape());
}

static void inferExpand(tensor::ExpandShapeOp op, SizeInference &sizes) {
  if (auto shape = evaluate(op.getMixedOutputShape())) {
    give(sizes, op, *shape);
    op.setStaticOutputShape(*shape);
    op.getOutputShapeMutable().clear();
  }
}

static void tieIfTensors(SizeInference &sizes, Value a, Value b) {
  if (isa<RankedTensorType>(a.getType()) && isa<RankedTensorType>(b.getType()))
    sizes.tie(a, b);
}

static void inferFromInterfaces(Operation *op, SizeInference &sizes) {
  if (auto branch = dyn_cast<RegionBranchOpInterface>(op)) {
    RegionBranchSuccessorMapping flows;
    branch.getSuccessorOperandInputMapping(flows);
    for (auto &[source, targets] : flows)
      for (Value target : targets)
        tieIfTensors(sizes, source->get(), target);
  } else if (auto writer = dyn_cast<DestinationStyleOpInterface>(op)) {
    for (OpResult result : op->getResults())
      tieIfTensors(sizes, writer.getTiedOpOperand(result)->get(), result);
  } else if (op->hasTrait<OpTrait::Elementwise>() || isa<tensor::CastOp, tensor::BitcastOp>(op)) {
    for (Value result : op->getResults())
      for (Value operand : op->getOperands())
        tieIfTensors(sizes, operand, result);
  }
}

void inferUpstreamSizes(Operation *op, SizeInference &sizes) {
  TypeSwitch<Operation *>(op)
      .Case<tensor::EmptyOp, tensor::SplatOp>([&](auto op) { inferFactory(op, sizes); })
      .Case([&](tensor::ExtractSliceOp op) { inferSlice(op, op.getResult(), sizes); })
      .Case([&](tensor::InsertSliceOp op) { inferSlice(op, op.getSource(), sizes); })
      .Case([&](tensor::PadOp op) { inferPad(op, sizes); })
      .Case([&](tensor::ExpandShapeOp op) { inferExpand(op, sizes); })
      .Case([&](tensor::CollapseShapeOp op) {
        give(sizes, op,
             tensor::CollapseShapeOp::inferCollapsedType(op.getSrcType(),
                                                         op.getReassociationIndices())
                 .getShape());
      })
      .Case([&](tensor::ConcatOp op) {
        give(sizes, op,
             tensor::ConcatOp::inferResultType(op.getDim(), op->getOperandTypes()).getShape());
      });
  inferFromInterfaces(op, sizes);
}

bool hasSizesAsOperands(Operation *op) {
  return isa<tensor::EmptyOp, tensor::SplatOp, tensor::ExtractSliceOp, tensor::PadOp,
             tensor::ExpandShapeOp>(op);
}

} // namespace vmesh

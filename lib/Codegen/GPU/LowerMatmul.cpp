//===- LowerMatmul.cpp - A contraction in the form that cuBLASLt takes ----===//
//
// That form has one batch, row, column and depth loop, and each matrix has a stride of 1. An
// operand whose loops cannot be merged so is first copied.
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh::cuda {
namespace {

enum Group : uint8_t { Batch, Rows, Columns, Depth };
using PerGroup = std::array<int64_t, 4>;

/// The loops of one group, as one operand sees them.
struct Walk {
  ArrayRef<int64_t> sizes, strides;

  /// The stride of one loop that does the same, if there is one.
  std::optional<int64_t> getMergedStride() const {
    for (size_t loop = 1; loop < sizes.size(); ++loop)
      if (strides[loop - 1] != strides[loop] * sizes[loop])
        return std::nullopt;
    return strides.empty() ? 0 : strides.back();
  }
};

} // namespace

static Walk getWalk(kernel::MatmulOp op, ArrayRef<int64_t> strides, Group group) {
  int64_t first = llvm::sum_of(op.getCounts().take_front(group)), count = op.getCounts()[group];
  return {op.getSizes().slice(first, count), strides.slice(first, count)};
}

/// The elements that `walks` visit, in that order, in a new buffer.
static Value pack(Device &device, Value operand, ArrayRef<Walk> walks) {
  Nest loops;
  SmallVector<int64_t> strides;
  for (Walk walk : walks) {
    for (int64_t size : walk.sizes)
      loops.push_back({nullptr, size, {}});
    llvm::append_range(strides, walk.strides);
  }
  KernelCopy copy(device, loops);
  Builder &b = copy.getBuilder();
  Value position = scalar::index(b, 0);
  for (auto [loop, stride] : llvm::enumerate(strides))
    position = b.createOrFold<arith::AddIOp>(
        position, b.createOrFold<arith::MulIOp>(copy.getIndex(loop), scalar::index(b, stride)));
  auto [kernel, packed] = copy.finish(
      kernel::LoadOp::create(b, getElementType(operand), copy.capture(operand), position));
  lowerLoops(device, kernel);
  return packed;
}

/// Returns the strides of `operand`, which it may replace. `side` is its rows or its columns.
static PerGroup layOut(Device &device, kernel::MatmulOp op, OpOperand &operand,
                       ArrayRef<int64_t> given, Group side, const PerGroup &sizes) {
  Walk batch = getWalk(op, given, Batch), across = getWalk(op, given, side);
  Walk depth = getWalk(op, given, Depth);
  std::optional<int64_t> ofBatch = batch.getMergedStride(), ofSide = across.getMergedStride();
  std::optional<int64_t> ofDepth = depth.getMergedStride();
  bool fits = ofBatch && ofSide && ofDepth &&
              ((ofSide == 1 && ofDepth >= sizes[side]) || (ofDepth == 1 && ofSide >= sizes[Depth]));
  if (!fits) {
    bool isShared = ofBatch == 0;
    operand.set(pack(device, operand.get(), {isShared ? Walk() : batch, across, depth}));
    ofBatch = isShared ? 0 : sizes[side] * sizes[Depth];
    ofSide = sizes[Depth];
    ofDepth = 1;
  }
  PerGroup strides = {*ofBatch, 0, 0, *ofDepth};
  strides[side] = *ofSide;
  return strides;
}

void lowerMatmul(Device &device, kernel::MatmulOp op) {
  PerGroup sizes{};
  for (Group group : {Batch, Rows, Columns, Depth})
    sizes[group] = countElements(getWalk(op, op.getLhsStrides(), group).sizes);
  PerGroup lhs = layOut(device, op, op.getLhsMutable(), op.getLhsStrides(), Rows, sizes);
  PerGroup rhs = layOut(device, op, op.getRhsMutable(), op.getRhsStrides(), Columns, sizes);
  op.setSizes(sizes);
  op.setCounts({1, 1, 1, 1});
  op.setLhsStrides(lhs);
  op.setRhsStrides(rhs);
}

} // namespace vmesh::cuda

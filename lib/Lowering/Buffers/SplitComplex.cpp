//===- SplitComplex.cpp - Complex tensors as tensors of pairs -------------===//
//
// A core op does the same to both parts of a complex number, so the parts are a batch of two, and
// the op's `rebuild` hook serves. No back end or transport ever sees a complex type.
//
//===----------------------------------------------------------------------===//

#include "SplitComplex.h"

#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Dialect/VMesh/IR/ComplexOps.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"
#include "vmesh/Dialect/VMesh/IR/WindowOps.h"
#include "vmesh/Transforms/Normalize/Simplify.h"

namespace vmesh {

constexpr int64_t kParts = 2;
constexpr llvm::StringLiteral kCalleeTypeAttr = "callee_type";

static FunctionType getOwnType(Operation *op) {
  return FunctionType::get(op->getContext(), op->getOperandTypes(), op->getResultTypes());
}

FunctionType getCalleeType(CustomCallOp call) {
  auto noted = call->getAttrOfType<TypeAttr>(kCalleeTypeAttr);
  return noted ? cast<FunctionType>(noted.getValue()) : getOwnType(call);
}

static Value takePart(Expr pairs, int64_t part) {
  Builder &b = pairs.getBuilder();
  int64_t last = pairs.ndim() - 1;
  SmallVector<int64_t> shape(pairs.shape());
  shape[last] = 1;
  Type one = RankedTensorType::get(shape, pairs.element());
  return Expr(b, SliceOp::create(b, one, pairs, last, part, /*step=*/1))
      .reshape(pairs.shape().drop_back());
}

static Value makePairs(Builder &b, ComplexOp op) {
  ArrayRef<int64_t> shape = getShape(op);
  int64_t last = getNdim(op) - 1;
  auto spread = [&](Value part) { return Expr(b, part).broadcastAlong(shape, last); };
  Expr isReal = Expr::iota(b, shape, last).equals(0);
  Expr re = spread(op->getOperand(0)), im = spread(op->getOperand(1));
  return select(isReal, re, im);
}

namespace {

class Splitter {
public:
  void split(func::FuncOp function) {
    function.getBody().walk([&](Operation *op) { collect(op); });
    for (BlockArgument argument : function.getArguments())
      collect(argument);
    if (complexValues.empty())
      return;
    for (Value value : complexValues) {
      SmallVector<int64_t> shape(getShape(value));
      shape.push_back(kParts);
      value.setType(RankedTensorType::get(shape, getPartType(getElementType(value))));
    }
    // Backwards, so that each op still has the operands that were collected.
    for (auto &[op, signature] : llvm::reverse(ops)) {
      Builder b(op->getLoc(), op);
      op->replaceAllUsesWith(build(b, op, signature));
      op->erase();
    }
    simplify(function);
  }

private:
  void collect(Value value) {
    if (isComplex(value))
      complexValues.insert(value);
  }

  void collect(Operation *op) {
    if (op->getParentOfType<kernel::OnBuffersOp>())
      return;
    for (Region &region : op->getRegions())
      for (Value argument : region.getArguments())
        collect(argument);
    for (Value result : op->getResults())
      collect(result);
    if (isa<CustomCallOp>(op))
      return op->setAttr(kCalleeTypeAttr, TypeAttr::get(getOwnType(op)));
    auto described = dyn_cast<SignatureOpInterface>(op);
    if (!described || op->getNumRegions() > 0 ||
        llvm::none_of(llvm::concat<Value>(op->getOperands(), op->getResults()),
                      [](Value value) { return isComplex(value); }))
      return;
    ops.emplace_back(op, described.getSignature());
  }

  SmallVector<Value> build(Builder &b, Operation *op, const Signature &signature) {
    if (auto pair = dyn_cast<ComplexOp>(op))
      return {makePairs(b, pair)};
    if (isa<RealOp, ImagOp>(op))
      return {takePart(Expr(b, op->getOperand(0)), isa<ImagOp>(op))};

    Batch batch{{b, {}, {}}, kParts, {}};
    for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
      Expr x(b, operand);
      bool hasParts = complexValues.contains(operand);
      batch.isBatched.push_back(hasParts || !llvm::is_contained(signature.mayLackFactors, index));
      if (hasParts)
        x = x.moveDim(x.ndim() - 1, 0);
      else if (batch.isBatched.back())
        x = x.broadcastTo(addParts(x.shape()));
      batch.operands.push_back(x);
    }
    for (Value result : op->getResults())
      batch.resultTypes.push_back(
          RankedTensorType::get(addParts(getShape(result).drop_back()), getElementType(result)));
    return llvm::map_to_vector(
        cast<SignatureOpInterface>(op).rebuild(batch),
        [&](Value result) -> Value { return Expr(b, result).moveDim(0, getNdim(result) - 1); });
  }

  static SmallVector<int64_t> addParts(ArrayRef<int64_t> shape) {
    SmallVector<int64_t> batched = {kParts};
    llvm::append_range(batched, shape);
    return batched;
  }

  llvm::SetVector<Value> complexValues;
  /// The ops to build again, with the signatures that they had.
  SmallVector<std::pair<Operation *, Signature>, 0> ops;
};

} // namespace

void splitComplex(func::FuncOp function) { Splitter().split(function); }

} // namespace vmesh

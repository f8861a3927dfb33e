//===- CpuExtremum.cpp - An extreme and its index, in one reading ---------===//

#include "OnBuffers.h"
#include "Targets.h"
#include "vmesh/Dialect/VMesh/IR/ReductionOps.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh {

static Fit fitExtremum(Operation *any) {
  // A short line is read again from the cache, by loops that fuse with their neighbours.
  constexpr int64_t kLongLine = 1024;
  auto op = cast<ExtremumOp>(any);
  return getShape(op.getInput())[op.getDim()] >= kLongLine ? Fit::Better : Fit::Possible;
}

/// Whether the second pair of a value and an index is to be taken over the first.
static Value prefersSecond(Builder &b, ValueRange pairs, bool isMax, bool isUnsigned) {
  using enum arith::CmpFPredicate;
  using enum arith::CmpIPredicate;
  Value x = pairs[0], y = pairs[2], isBeyond, isEqual;
  if (x.getType().isFloat()) {
    Value isNan = arith::CmpFOp::create(b, UNO, x, x);
    // That also holds if either is NaN.
    isBeyond = arith::AndIOp::create(b, arith::CmpFOp::create(b, isMax ? UGT : ULT, y, x),
                                     arith::CmpFOp::create(b, ORD, x, x));
    isEqual =
        arith::OrIOp::create(b, arith::CmpFOp::create(b, OEQ, x, y),
                             arith::AndIOp::create(b, isNan, arith::CmpFOp::create(b, UNO, y, y)));
  } else {
    isBeyond = arith::CmpIOp::create(b, isUnsigned ? ugt : sgt, isMax ? y : x, isMax ? x : y);
    isEqual = arith::CmpIOp::create(b, eq, x, y);
  }
  Value isEarlier = arith::CmpIOp::create(b, slt, pairs[3], pairs[1]);
  return arith::OrIOp::create(b, isBeyond, arith::AndIOp::create(b, isEqual, isEarlier));
}

static void buildExtremum(Operation *any, function_ref<bool(Value)>) {
  auto op = cast<ExtremumOp>(any);
  Builder b(op.getLoc(), op);
  Type element = getElementType(op.getInput());
  ArrayRef<int64_t> shape = getShape(op.getInput());
  int64_t length = shape[op.getDim()], inner = countElements(shape.drop_front(op.getDim() + 1));
  std::array<int64_t, 3> lines = {countElements(shape.take_front(op.getDim())), length, inner};
  // A narrower index fills fewer registers.
  Type counter = b.getIntegerType(length < INT32_MAX ? 32 : 64);

  auto fill = [&](ValueRange index, ValueRange buffers) {
    SmallVector<Value> identities = {
        scalar::constant(b, element, scalar::getIdentity(op.getCombiner(), element)),
        scalar::integer(b, counter, length)};
    auto fold = kernel::FoldOp::create(b, ValueRange(identities).getTypes(),
                                       b.getDenseI64ArrayAttr(length), identities);
    Value along = b.createBlock(&fold.getRegion(), {}, b.getI64Type(), b.getLoc())->getArgument(0);
    Value position =
        scalar::linearize(b, {index[0], along, inner == 1 ? scalar::index(b, 0) : index[1]}, lines);
    Value stored = kernel::LoadOp::create(b, getElementType(buffers[0]), buffers[0], position);
    Value term = scalar::fromStorage(b, stored, element);
    kernel::YieldOp::create(b,
                            ValueRange{term, scalar::convert(b, along, b.getI64Type(), counter)});

    Block *combiner = b.createBlock(&fold.getCombiner());
    for (int pair = 0; pair < 2; ++pair)
      for (Value identity : identities)
        combiner->addArgument(identity.getType(), b.getLoc());
    ValueRange pairs = combiner->getArguments();
    Value second =
        prefersSecond(b, pairs, op.getCombiner() == Combiner::Max, scalar::isUnsigned(element));
    kernel::YieldOp::create(b, llvm::map_to_vector(llvm::seq(2), [&](int part) -> Value {
                              return arith::SelectOp::create(b, second, pairs[2 + part],
                                                             pairs[part]);
                            }));

    b.setInsertionPointAfter(fold);
    Value place = inner == 1 ? index[0] : scalar::linearize(b, index, {lines[0], inner});
    auto store = [&](Value value, Value buffer) {
      kernel::StoreOp::create(b, /*combiner=*/nullptr, value, buffer, place, /*condition=*/nullptr);
    };
    store(scalar::toStorage(b, fold.getResult(0), element), buffers[1]);
    store(scalar::convert(b, fold.getResult(1), counter, b.getI64Type()), buffers[2]);
  };
  op->replaceAllUsesWith(
      runOnBuffers(b, op.getInput(), op->getResultTypes(), [&](ValueRange buffers) {
        buildLoops(b, ArrayRef<int64_t>({lines[0], inner}).take_front(inner == 1 ? 1 : 2), buffers,
                   fill);
      }));
}

const TargetKernel kCpuExtremum = {fitExtremum, buildExtremum};

} // namespace vmesh

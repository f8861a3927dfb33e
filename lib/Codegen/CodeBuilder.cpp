//===- CodeBuilder.cpp - Pointers, vectors and loops in generated code ----===//

#include "vmesh/Codegen/CodeBuilder.h"

#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace vmesh {

static unsigned getAlignment(Type type) {
  return getElementTypeOrSelf(type).getIntOrFloatBitWidth() / 8;
}

/// bf16 is loaded, broadcast and stored as i16. The casts cancel against those of its arithmetic,
/// so LLVM's back end never sees the type: it would widen it, and call a library to narrow it
/// again.
Type CodeBuilder::getMovedType(Type type) {
  if (!getElementTypeOrSelf(type).isBF16())
    return type;
  Type bits = IntegerType::get(type.getContext(), 16);
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(bits) : bits;
}

Value CodeBuilder::reinterpret(Value value, Type type) {
  return value.getType() == type ? value : createOrFold<arith::BitcastOp>(type, value);
}

Value CodeBuilder::index(int64_t value) { return scalar::index(*this, value); }

std::pair<Value, Value> CodeBuilder::matchShapes(Value lhs, Value rhs) {
  auto left = dyn_cast<VectorType>(lhs.getType()), right = dyn_cast<VectorType>(rhs.getType());
  return {right ? splat(lhs, right.getNumElements()) : lhs,
          left ? splat(rhs, left.getNumElements()) : rhs};
}

Value CodeBuilder::add(Value lhs, Value rhs) {
  auto [left, right] = matchShapes(lhs, rhs);
  return createOrFold<arith::AddIOp>(left, right);
}

Value CodeBuilder::sub(Value lhs, Value rhs) { return createOrFold<arith::SubIOp>(lhs, rhs); }

Value CodeBuilder::mul(Value lhs, int64_t rhs) {
  return createOrFold<arith::MulIOp>(lhs, scalar::integer(*this, lhs.getType(), rhs));
}

Value CodeBuilder::min(Value lhs, int64_t rhs) {
  return createOrFold<arith::MinSIOp>(lhs, scalar::integer(*this, lhs.getType(), rhs));
}

Value CodeBuilder::less(Value lhs, int64_t rhs) {
  return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, lhs,
                                     scalar::integer(*this, lhs.getType(), rhs));
}

Value CodeBuilder::min(Value lhs, Value rhs) {
  auto [left, right] = matchShapes(lhs, rhs);
  return createOrFold<arith::MinSIOp>(left, right);
}

Value CodeBuilder::less(Value lhs, Value rhs) {
  auto [left, right] = matchShapes(lhs, rhs);
  return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, left, right);
}

Value CodeBuilder::both(Value first, Value second) {
  if (!first || !second)
    return first ? first : second;
  auto [left, right] = matchShapes(first, second);
  return createOrFold<arith::AndIOp>(left, right);
}

Value CodeBuilder::splat(Value scalar, int64_t lanes) {
  if (isa<VectorType>(scalar.getType()))
    return scalar;
  auto type = VectorType::get(lanes, scalar.getType());
  Value moved = reinterpret(scalar, getMovedType(scalar.getType()));
  return reinterpret(createOrFold<vector::BroadcastOp>(getMovedType(type), moved), type);
}

Value CodeBuilder::ramp(Value first, int64_t stride, int64_t lanes) {
  auto steps = llvm::map_to_vector(llvm::seq<uint64_t>(lanes), [&](uint64_t lane) -> int64_t {
    return static_cast<int64_t>(lane * stride);
  });
  return add(first, arith::ConstantOp::create(*this, getI64VectorAttr(steps)));
}

Value CodeBuilder::window(Value first, Value second, int64_t start, int64_t count) {
  if (start == 0 && count == cast<VectorType>(first.getType()).getNumElements())
    return first;
  return vector::ShuffleOp::create(*this, first, second,
                                   llvm::to_vector(llvm::seq(start, start + count)));
}

Value CodeBuilder::concatenate(ArrayRef<Value> parts, int64_t count) {
  if (parts.size() <= 2)
    return window(parts.front(), parts.back(), 0, count);
  int64_t length = cast<VectorType>(parts[0].getType()).getNumElements();
  SmallVector<Value> pairs;
  for (size_t i = 0; i < parts.size(); i += 2)
    pairs.push_back(window(parts[i], parts[std::min(i + 1, parts.size() - 1)], 0, 2 * length));
  return concatenate(pairs, count);
}

Value CodeBuilder::interleave(Value even, Value odd, int64_t start, int64_t count) {
  int64_t length = cast<VectorType>(even.getType()).getNumElements();
  auto lanes = llvm::map_to_vector(llvm::seq(start, start + count),
                                   [&](int64_t lane) { return lane / 2 + lane % 2 * length; });
  return vector::ShuffleOp::create(*this, even, odd, lanes);
}

Value CodeBuilder::interleave(ArrayRef<Value> parts) {
  auto type = cast<VectorType>(parts[0].getType());
  int64_t length = type.getNumElements(), count = std::ssize(parts);
  Value all = concatenate(
      llvm::map_to_vector(parts, [&](Value x) { return reinterpret(x, getMovedType(type)); }),
      length * count);
  auto lanes = llvm::map_to_vector(llvm::seq(length * count), [&](int64_t lane) {
    return lane % count * length + lane / count;
  });
  return reinterpret(vector::ShuffleOp::create(*this, all, all, lanes),
                     VectorType::get(length * count, type.getElementType()));
}

/// Each round of interleaving rotates the bits of an element's place in the square by one.
SmallVector<Value> CodeBuilder::transpose(SmallVector<Value> square) {
  int64_t lanes = std::ssize(square);
  for (int64_t done = 1; done < lanes; done *= 2)
    square = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t line) {
      return interleave(square[line / 2], square[line / 2 + lanes / 2], line % 2 * lanes, lanes);
    });
  return square;
}

Value CodeBuilder::offset(Value pointer, Type element, Value position) {
  Type type = pointer.getType();
  if (auto vector = dyn_cast<VectorType>(position.getType()))
    type = vector.clone(type);
  return LLVM::GEPOp::create(*this, type, element, pointer, position);
}

Value CodeBuilder::load(Type type, Value pointer, Value position, Value mask, Value otherwise) {
  if (Type moved = getMovedType(type); moved != type)
    return reinterpret(
        load(moved, pointer, position, mask, otherwise ? reinterpret(otherwise, moved) : otherwise),
        type);
  Value address = offset(pointer, getElementTypeOrSelf(type), position);
  if (!mask)
    return LLVM::LoadOp::create(*this, type, address, getAlignment(type));
  if (!otherwise)
    otherwise = arith::ConstantOp::create(*this, getZeroAttr(type));
  return LLVM::MaskedLoadOp::create(*this, type, address, mask, otherwise, getAlignment(type));
}

Value CodeBuilder::loadStrided(VectorType type, Value pointer, Value position, int64_t stride,
                               int64_t most) {
  if (auto moved = cast<VectorType>(getMovedType(type)); moved != type)
    return reinterpret(loadStrided(moved, pointer, position, stride, most), type);
  int64_t lanes = type.getNumElements(), span = (lanes - 1) * std::abs(stride) + 1;
  if (span > 2 * most) {
    int64_t half = static_cast<int64_t>(llvm::PowerOf2Ceil(lanes)) / 2;
    Value first =
        loadStrided(VectorType::get(half, type.getElementType()), pointer, position, stride, most);
    Value rest = loadStrided(VectorType::get(lanes - half, type.getElementType()), pointer,
                             add(position, half * stride), stride, most);
    auto padded = llvm::map_to_vector(
        llvm::seq(half), [&](int64_t lane) { return lane < lanes - half ? lane : -1; });
    return window(first, vector::ShuffleOp::create(*this, rest, rest, padded), 0, lanes);
  }
  int64_t width = std::min<int64_t>(most, llvm::bit_floor<uint64_t>(span));
  int64_t least = std::min<int64_t>(0, (lanes - 1) * stride);
  auto part = VectorType::get(width, type.getElementType());
  Value low = load(part, pointer, add(position, least));
  Value high = load(part, pointer, add(position, least + span - width));
  return vector::ShuffleOp::create(*this, low, high,
                                   llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
                                     int64_t place = lane * stride - least;
                                     return place < width ? place : place + 2 * width - span;
                                   }));
}

void CodeBuilder::store(Value value, Value pointer, Value position, Value mask) {
  value = reinterpret(value, getMovedType(value.getType()));
  Value address = offset(pointer, getElementTypeOrSelf(value), position);
  if (mask)
    LLVM::MaskedStoreOp::create(*this, value, address, mask, getAlignment(value.getType()));
  else
    LLVM::StoreOp::create(*this, value, address, getAlignment(value.getType()));
}

void CodeBuilder::stream(Value value, Value pointer, Value position, int64_t alignment) {
  Value moved = reinterpret(value, getMovedType(value.getType()));
  Value address = offset(pointer, getElementTypeOrSelf(moved), position);
  Value excess = arith::AndIOp::create(
      *this, LLVM::PtrToIntOp::create(*this, getI64Type(), address), index(alignment - 1));
  // Unless it is volatile, LLVM merges it with the plain store.
  branch(
      less(excess, 1),
      [&] {
        LLVM::StoreOp::create(*this, moved, address, alignment, /*isVolatile=*/true,
                              /*isNonTemporal=*/true);
      },
      [&] { store(value, pointer, position); });
}

void CodeBuilder::prefetch(Value pointer, Type element, Value position) {
  LLVM::Prefetch::create(*this, offset(pointer, element, position), /*rw=*/0, /*hint=*/3,
                         /*cache=*/1);
}

Value CodeBuilder::gather(VectorType type, Value pointer, Value positions, Value mask) {
  if (auto moved = cast<VectorType>(getMovedType(type)); moved != type)
    return reinterpret(gather(moved, pointer, positions, mask), type);
  if (!mask)
    mask = scalar::integer(*this, type.clone(getI1Type()), 1);
  Value zeros = arith::ConstantOp::create(*this, getZeroAttr(type));
  return LLVM::masked_gather::create(*this, type, offset(pointer, type.getElementType(), positions),
                                     mask, zeros, getAlignment(type));
}

void CodeBuilder::scatter(Value values, Value pointer, Value positions, Value mask) {
  values = reinterpret(values, getMovedType(values.getType()));
  auto type = cast<VectorType>(values.getType());
  if (!mask)
    mask = scalar::integer(*this, type.clone(getI1Type()), 1);
  LLVM::masked_scatter::create(*this, values, offset(pointer, type.getElementType(), positions),
                               mask, getAlignment(type));
}

SmallVector<Value> CodeBuilder::apply(Block &function, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(function.getArguments(), arguments);
  auto lookUp = [&](Operation &op) {
    return llvm::map_to_vector(op.getOperands(),
                               [&](Value operand) { return mapping.lookup(operand); });
  };
  for (Operation &op : function.without_terminator()) {
    OpRebuild copy{*this, lookUp(op), {op.getResult(0).getType()}};
    auto vector =
        llvm::find_if(copy.operands, [](Value x) { return isa<VectorType>(x.getType()); });
    if (vector != copy.operands.end()) {
      auto type = cast<VectorType>(vector->getType());
      copy.resultTypes[0] = type.clone(copy.resultTypes[0]);
      for (Value &operand : copy.operands)
        operand = splat(operand, type.getNumElements());
    }
    mapping.map(op.getResult(0), copy.clone(&op)->getResult(0));
  }
  return lookUp(function.back());
}

Value CodeBuilder::getIdentity(kernel::ReduceOp op) {
  Type type = op.getType();
  if (op.getIsUnsigned() && !type.isInteger(1))
    type = getIntegerType(type.getIntOrFloatBitWidth(), /*isSigned=*/false);
  return scalar::constant(*this, type,
                          op.getCombiner() == Combiner::Sum
                              ? getI64IntegerAttr(0)
                              : scalar::getIdentity(op.getCombiner(), type));
}

Value CodeBuilder::combineStored(kernel::StoreOp op, Value old, Value value) {
  Type stored = value.getType(), wide = getF32Type();
  if (!isHalfWidthFloat(getElementTypeOrSelf(stored)))
    return scalar::combine(*this, *op.getCombiner(), op.getIsUnsigned(), old, value);
  if (auto vector = dyn_cast<VectorType>(stored))
    wide = vector.clone(wide);
  old = arith::ExtFOp::create(*this, wide, old);
  return arith::TruncFOp::create(*this, stored,
                                 combineStored(op, old, arith::ExtFOp::create(*this, wide, value)));
}

SmallVector<Value> CodeBuilder::fold(Value begin, Value end, int64_t step, ValueRange initial,
                                     function_ref<SmallVector<Value>(Value, ValueRange)> body) {
  auto loop = scf::ForOp::create(*this, begin, end, scalar::integer(*this, begin.getType(), step),
                                 initial, [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(*this, body(loop.getInductionVar(), loop.getRegionIterArgs()));
  return loop.getResults();
}

void CodeBuilder::loop(Value begin, Value end, int64_t step, function_ref<void(Value)> body) {
  fold(begin, end, step, {}, [&](Value i, ValueRange) {
    body(i);
    return SmallVector<Value>();
  });
}

void CodeBuilder::branch(Value condition, function_ref<void()> then,
                         function_ref<void()> otherwise) {
  auto choice = scf::IfOp::create(*this, condition, static_cast<bool>(otherwise));
  InsertionGuard guard(*this);
  setInsertionPoint(choice.thenYield());
  then();
  if (!otherwise)
    return;
  setInsertionPoint(choice.elseYield());
  otherwise();
}

Value CodeBuilder::choose(Value condition, function_ref<Value()> then,
                          function_ref<Value()> otherwise) {
  auto yield = [&](function_ref<Value()> compute) {
    return [this, compute](OpBuilder &, Location) { scf::YieldOp::create(*this, compute()); };
  };
  return scf::IfOp::create(*this, condition, yield(then), yield(otherwise)).getResult(0);
}

int64_t encodeElementType(Type tensor) {
  return static_cast<int64_t>(*toElementType(cast<ShapedType>(tensor).getElementType()));
}

rt::Lines getLines(ShapedType tensor, int64_t dim) {
  ArrayRef<int64_t> shape = tensor.getShape();
  return {encodeElementType(tensor), countElements(shape.take_front(dim)), shape[dim],
          countElements(shape.drop_front(dim + 1))};
}

} // namespace vmesh

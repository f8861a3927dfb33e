//===- CodeBuilder.h - Pointers, vectors and loops in generated code ------===//

#pragma once

#include "vmesh/Dialect/Kernel/IR/KernelOps.h"
#include "vmesh/Runtime/Abi.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace vmesh {

/// Integers are i64, or vectors of them. Where a scalar meets a vector, it is broadcast.
class CodeBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Type getPointerType() { return LLVM::LLVMPointerType::get(getContext()); }

  Value index(int64_t value);
  Value add(Value lhs, Value rhs);
  Value add(Value lhs, int64_t rhs) { return add(lhs, index(rhs)); }
  Value sub(Value lhs, Value rhs);
  Value mul(Value lhs, int64_t rhs);
  Value min(Value lhs, int64_t rhs);
  Value min(Value lhs, Value rhs);
  Value less(Value lhs, int64_t rhs);
  Value less(Value lhs, Value rhs);
  /// Of two masks, either of which may be null.
  Value both(Value first, Value second);
  Value splat(Value scalar, int64_t lanes);
  /// first, first + stride, ...
  Value ramp(Value first, int64_t stride, int64_t lanes);
  /// `count` lanes from `start` on, of two vectors end to end.
  Value window(Value first, Value second, int64_t start, int64_t count);
  /// The first `count` lanes of vectors of one length, end to end.
  Value concatenate(ArrayRef<Value> parts, int64_t count);
  /// `count` lanes from `start` on, of two vectors of one length, whose lanes take turns.
  Value interleave(Value even, Value odd, int64_t start, int64_t count);
  /// The lanes of vectors of one length, which take turns.
  Value interleave(ArrayRef<Value> parts);
  /// As many vectors as each has lanes, which is a power of two.
  SmallVector<Value> transpose(SmallVector<Value> square);

  /// A vector of positions gives a vector of pointers.
  Value offset(Value pointer, Type element, Value position);
  /// `type` is a scalar, or a vector that is contiguous in memory. A null mask is all lanes.
  /// The others are those of `otherwise`, or zeros.
  Value load(Type type, Value pointer, Value position, Value mask = {}, Value otherwise = {});
  /// Elements that are a short `stride` apart, by plain loads of at most `most` lanes, which stay
  /// between the first and the last.
  Value loadStrided(VectorType type, Value pointer, Value position, int64_t stride, int64_t most);
  void store(Value value, Value pointer, Value position, Value mask = {});
  /// Stores a vector past the caches, if its address has the alignment that this needs.
  void stream(Value value, Value pointer, Value position, int64_t alignment);
  /// Asks for the cache line of an element, which need not exist.
  void prefetch(Value pointer, Type element, Value position);
  Value gather(VectorType type, Value pointer, Value positions, Value mask = {});
  void scatter(Value values, Value pointer, Value positions, Value mask = {});

  /// Copies a block that is a function of scalars, for arguments of which any may be a vector.
  SmallVector<Value> apply(Block &function, ValueRange arguments);

  /// The type in which values of `type` are loaded, stored and carried round a loop.
  static Type getMovedType(Type type);
  Value reinterpret(Value value, Type type);

  /// What a reduction starts from.
  Value getIdentity(kernel::ReduceOp op);
  /// What a store with a combiner leaves where `old` was.
  Value combineStored(kernel::StoreOp op, Value old, Value value);

  void loop(Value begin, Value end, int64_t step, function_ref<void(Value)> body);
  SmallVector<Value> fold(Value begin, Value end, int64_t step, ValueRange initial,
                          function_ref<SmallVector<Value>(Value, ValueRange)> body);
  void branch(Value condition, function_ref<void()> then, function_ref<void()> otherwise = {});
  Value choose(Value condition, function_ref<Value()> then, function_ref<Value()> otherwise);

private:
  std::pair<Value, Value> matchShapes(Value lhs, Value rhs);
};

/// An ElementType, as the runtime's structs hold it.
int64_t encodeElementType(Type tensor);
rt::Lines getLines(ShapedType tensor, int64_t dim);

} // namespace vmesh

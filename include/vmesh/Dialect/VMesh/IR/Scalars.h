//===- Scalars.h - Elements as values of the arith dialect ----------------===//
//
// In a kernel an element has its compute type: a signless integer, f64, or f32. An f16 or a bf16 is
// an f32 that holds a value of that type. In memory it has its storage type, where i1 is a byte.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Base/Placement.h"
#include "vmesh/Interfaces/MLIR.h"

#include <cmath>

namespace vmesh::scalar {

Type getComputeType(Type element);
Type getStorageType(Type element);
/// Booleans count as unsigned: true is the greater.
inline bool isUnsigned(Type element) { return element.isUnsignedInteger() || element.isInteger(1); }

Value fromStorage(Builder &b, Value stored, Type element);
Value toStorage(Builder &b, Value computed, Type element);
/// Rounds a computed value to the precision of `element`.
Value round(Builder &b, Value computed, Type element);
/// The scalar form of vmesh.cast.
Value convert(Builder &b, Value computed, Type from, Type to);

/// `number` is an i64, ui64 or f64 attribute, as vmesh.full takes.
Value constant(Builder &b, Type element, Attribute number);
/// `type` is a scalar or vector type of the arith dialect.
Value integer(Builder &b, Type type, int64_t value);
Value real(Builder &b, Type type, double value);
inline Value index(Builder &b, int64_t value) { return integer(b, b.getI64Type(), value); }

/// The number that `combiner` leaves others unchanged by. For a sum of floats that is -0.
Attribute getIdentity(Combiner combiner, Type element);
/// Works on vectors too.
Value combine(Builder &b, Combiner combiner, bool isUnsigned, Value lhs, Value rhs);

/// The row-major position of `index` in `shape`.
Value linearize(Builder &b, ValueRange index, ArrayRef<int64_t> shape);
SmallVector<Value> delinearize(Builder &b, Value position, ArrayRef<int64_t> shape);

/// The scalar forms of vmesh.fold_in and vmesh.random_bits. `width` is 32 or 64.
Value foldIn(Builder &b, Value key, Value data);
Value randomBits(Builder &b, Value key, Value position, unsigned width);
/// The 32 random bits at positions 4 * counter to 4 * counter + 3. For a scalar they are i32. For
/// vectors of keys and counters they are the low halves of i64 lanes, whose high halves are junk.
std::array<Value, 4> randomWords(Builder &b, Value key, Value counter);

/// The least number in the top 24 of 32 random bits with which attention's dropout keeps a weight.
inline int64_t getDropoutThreshold(double p) { return static_cast<int64_t>(std::ceil(p * 0x1p24)); }

Value erfinv(Builder &b, Value x);

} // namespace vmesh::scalar

//===- TensorExpr.h - Building core ops as expressions --------------------===//
//
// Decompositions, batching rules and the partitioner write `select(i < n, x * 2, 0)`. Operands
// broadcast as in NumPy, and a C++ number takes the other operand's element type. Every factory
// made here is marked implicit_replication, so nobody gets an error about an op they did not write.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

template <typename T>
concept Number = std::is_arithmetic_v<T>;

class Expr {
public:
  Expr(Builder &builder, Value value) : builder(&builder), value(value) {}

  static Expr full(Builder &builder, ArrayRef<int64_t> shape, Type element, Attribute number);
  static Expr index(Builder &builder, int64_t number);
  static Expr arange(Builder &builder, int64_t size);
  /// Each element's index along `dim`, as i64.
  static Expr iota(Builder &builder, ArrayRef<int64_t> shape, int64_t dim);

  operator Value() const { return value; }
  Builder &getBuilder() const { return *builder; }
  ArrayRef<int64_t> shape() const { return getShape(value); }
  int64_t ndim() const { return getNdim(value); }
  Type element() const { return getElementType(value); }

  /// A rank-0 tensor of this one's element type.
  Expr scalar(Attribute number) const { return full(*builder, {}, element(), number); }
  template <Number T>
  Expr scalar(T number) const {
    if constexpr (std::is_floating_point_v<T>)
      return scalar(builder->getF64FloatAttr(number));
    else
      return scalar(builder->getI64IntegerAttr(number));
  }
  Expr scalar(Expr other) const { return other; }
  /// The value that `combiner` leaves others unchanged by, as a rank-0 tensor.
  Expr identity(Combiner combiner) const;

  Expr cast(Type element) const;
  /// f16 and bf16 as f32.
  Expr widen() const { return cast(getAccumulatorType(element())); }
  /// Dim `i` becomes dim `dims[i]` of `shape`.
  Expr broadcast(ArrayRef<int64_t> shape, ArrayRef<int64_t> dims) const;
  /// Aligns the last dims, as NumPy does.
  Expr broadcastTo(ArrayRef<int64_t> shape) const;
  /// Undoes a reduction of `shape` over `reducedDims`.
  Expr broadcastAlong(ArrayRef<int64_t> shape, ArrayRef<int64_t> reducedDims) const;
  Expr moveDim(int64_t from, int64_t to) const;
  Expr reshape(ArrayRef<int64_t> shape) const;
  /// With a new dim of size one at `dim`.
  Expr unsqueeze(int64_t dim) const;
  Expr slice(int64_t dim, int64_t start, int64_t count, int64_t step = 1) const;
  /// A negative amount cuts elements off. A null `fill` is zero.
  Expr pad(int64_t dim, int64_t low, int64_t high, Attribute fill = {}) const;
  /// The windows of `dim`, each along a new last dim.
  Expr unfold(int64_t dim, int64_t size, int64_t step = 1, int64_t dilation = 1) const;
  static Expr concat(ArrayRef<Expr> parts, int64_t dim);
  Expr reduce(Combiner combiner, ArrayRef<int64_t> dims) const;
  /// Elementwise. An average is a sum.
  Expr combine(Combiner combiner, Expr other) const;
  /// `size` elements of `dim`, from the rank-0 `start`.
  Expr sliceFrom(int64_t dim, Expr start, int64_t size) const;
  /// The elements of `dim` at the 1-d `indices`. One that is out of range reads zero.
  Expr take(int64_t dim, Expr indices) const;
  /// Replaces with `fill` the elements whose index along `dim` is `size` or more.
  Expr maskFrom(int64_t dim, Expr size, Expr fill) const;
  /// The same global value with the type `type`, which has its shape.
  Value withType(Type type) const;

  template <typename Op, typename... Rest>
  Expr apply(Rest... rest) const {
    return create(Op::getOperationName(), {*this, scalar(rest)...}, element());
  }
  /// An elementwise op whose result has the type `element`.
  static Expr create(StringRef name, ArrayRef<Expr> operands, Type element,
                     ArrayRef<NamedAttribute> attributes = {});

  template <typename T>
  Expr compare(Predicate predicate, T other) const {
    return compareWith(predicate, scalar(other));
  }

  // clang-format off
  template <typename T> Expr operator+(T other) const { return combine(Combiner::Sum, scalar(other)); }
  template <typename T> Expr operator-(T other) const { return subtract(scalar(other)); }
  template <typename T> Expr operator*(T other) const { return combine(Combiner::Prod, scalar(other)); }
  template <typename T> Expr operator&(T other) const { return bitAnd(scalar(other)); }
  template <typename T> Expr operator|(T other) const { return bitOr(scalar(other)); }
  /// Integers are rounded down, and a zero divisor gives zero.
  template <typename T> Expr operator/(T other) const { return divide(scalar(other)); }
  template <typename T> Expr operator<(T other) const { return compare(Predicate::Lt, other); }
  template <typename T> Expr operator>=(T other) const { return compare(Predicate::Ge, other); }
  template <typename T> Expr equals(T other) const { return compare(Predicate::Eq, other); }
  // clang-format on
  Expr operator-() const;
  /// Chooses by this condition.
  Expr choose(Expr onTrue, Expr onFalse) const;

private:
  Expr subtract(Expr other) const;
  Expr divide(Expr divisor) const;
  Expr bitAnd(Expr other) const;
  Expr bitOr(Expr other) const;
  Expr compareWith(Predicate predicate, Expr other) const;

  Builder *builder;
  Value value;
};

inline Expr min(Expr a, Expr b) { return a.combine(Combiner::Min, b); }
inline Expr max(Expr a, Expr b) { return a.combine(Combiner::Max, b); }

template <typename T>
Expr select(Expr condition, Expr onTrue, T onFalse) {
  return condition.choose(onTrue, onTrue.scalar(onFalse));
}

} // namespace vmesh

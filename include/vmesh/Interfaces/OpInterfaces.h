//===- OpInterfaces.h - What the algorithms know about an op --------------===//
//
// The interfaces are in OpInterfaces.td. These are the arguments of their hooks.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Interfaces/Bounds.h"
#include "vmesh/Interfaces/Signature.h"

namespace vmesh {

/// The operands and result types with which an op is to be built again.
struct OpRebuild {
  Builder &builder;
  SmallVector<Value> operands;
  SmallVector<Type> resultTypes;

  Operation *clone(Operation *op) const;
};

/// The argument of `rebuild`. Every result has the batch as dim 0, and so has every operand but
/// those that the signature lets go without.
struct Batch : OpRebuild {
  int64_t size;
  SmallVector<bool> isBatched;
};

/// The argument of `unmerge`. Each dim of each tensor has become a run of one or more.
struct Unmerged : OpRebuild {
  /// For each operand, and then each result: the length of each dim's run.
  SmallVector<SmallVector<int64_t, 4>, 3> runs;

  /// The dims that `dims` of a tensor have become. `kNoDim` stays.
  SmallVector<int64_t> mapDims(unsigned tensor, ArrayRef<int64_t> dims) const;
};

/// The part of one dim that a rank holds.
struct LocalDim {
  bool isSplit = false;
  /// Whether some rank holds fewer real elements than its buffer has room for.
  bool hasPadding = false;
  /// For a split dim: the first global index, and the count of real elements, as `tensor<i64>`.
  Value offset, size;
};

/// The argument of `localize`. Operands and result types have the padded local shapes. Padding
/// holds arbitrary bits, except along reduced and scanned factors, where it holds the combiner's
/// identity. Along a moved factor that is split, each operand is the window that the shard reads.
class Shard : public OpRebuild {
public:
  explicit Shard(Builder &builder) : OpRebuild{builder, {}, {}} {}
  virtual ~Shard() = default;

  virtual LocalDim getOperandDim(unsigned operand, int64_t dim) = 0;
  virtual LocalDim getResultDim(unsigned result, int64_t dim) = 0;
  /// This rank's part of `whole`, which has the global shape of the result.
  virtual Value cutResult(unsigned result, Value whole) = 0;
  /// Joins along `dim` the values of all the ranks that split that dim of an operand.
  virtual Value gatherAlong(unsigned operand, int64_t dim, Value local) = 0;
};

/// Each of the targets is, at run time, one of the sources. So all have one shape and placement.
/// With no sources, the op itself makes the value, which is the same on every rank.
struct Tie {
  SmallVector<OpOperand *, 2> sources;
  SmallVector<Value, 2> targets;
};

/// The argument of `inferSizes`.
class SizeInference {
public:
  virtual ~SizeInference() = default;

  /// Has no effect unless the dim is `?` and `size` is not.
  virtual void give(Value tensor, int64_t dim, int64_t size) = 0;

  /// `whole` is `parts` times as long along its dim as `part` is along its own.
  void tie(Value whole, int64_t wholeDim, Value part, int64_t partDim, int64_t parts = 1);
  /// The two have one shape.
  void tie(Value a, Value b);
};

/// Where the elements of a tensor lie in a flat buffer. A dim of size one has a stride of zero.
struct Layout {
  int64_t offset = 0;
  SmallVector<int64_t> strides;

  static Layout rowMajor(ArrayRef<int64_t> shape);
  bool operator==(const Layout &) const = default;
};

/// What an op is to a polynomial. Its signature says how the dims relate.
enum class Role : uint8_t {
  None,
  /// Its result is its first operand. Any others only say where that is placed.
  Identity,
  /// It reorders dims, and adds new ones.
  Broadcast,
  /// It cuts and merges dims.
  Reshape,
  Negate,
  Add,
  Multiply,
  Divide,
  /// Operand 0 chooses between the other two.
  Select,
  /// It sums one tensor along its reduced factors.
  Sum,
  /// It sums the product of two.
  Product,
  /// It adds operand 0 into operand 1, at the coordinates that follow.
  Scatter,
};

enum class ElementCost : uint8_t {
  /// It only computes where to read.
  Free,
  /// A few instructions.
  Cheap,
  Expensive,
};

/// The argument of `emitElement`. Indices are i64, and elements have their compute type.
class ElementEmitter {
public:
  virtual ~ElementEmitter() = default;

  virtual Builder &getBuilder() = 0;
  /// `index` must be in bounds.
  virtual Value read(Value tensor, ValueRange index) = 0;
  /// Reads by row-major position.
  virtual Value readFlat(Value tensor, Value position) = 0;
  /// Combines what `emit` gives at every index of `sizes`.
  virtual Value reduce(Combiner combiner, Type elementType, ArrayRef<int64_t> sizes,
                       function_ref<Value(ValueRange)> emit) = 0;
  /// The seed of the run, as an i64.
  virtual Value getSeed() = 0;
  /// This rank's number in its group along `axes`, as an i64.
  virtual Value getRank(AxisSet axes) = 0;
};

} // namespace vmesh

#include "vmesh/Interfaces/OpInterfaces.h.inc"

namespace vmesh {

/// `op` must have one.
inline Signature getSignatureOf(Operation *op) {
  return cast<SignatureOpInterface>(op).getSignature();
}
/// `op` may be null.
Role getRoleOf(Operation *op);
bool isInCoreForm(Operation *op);
/// The operand that `op` combines or writes into, or null. Its result may take that one's buffer.
Value getAccumulator(Operation *op);

} // namespace vmesh

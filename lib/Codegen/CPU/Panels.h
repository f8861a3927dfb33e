//===- Panels.h - Moving blocks of strided matrices, and multiplying them in registers ===//

#pragma once

#include "Kernels.h"

namespace vmesh::cpu {

struct Range {
  Value begin, end;
  /// Whether it starts at a multiple of any vector's length, and ends at one or with its side.
  bool isAligned = true;
};

/// The size of equal parts of `total`, each at most `most`, rounded up to a multiple of `unit`.
int64_t splitEvenly(int64_t total, int64_t most, int64_t unit);

/// Some loops, seen as one, and where they lead in a buffer.
class Side {
public:
  Side(ArrayRef<int64_t> loops, ArrayRef<int64_t> steps);

  int64_t getSize() const { return countElements(sizes); }
  /// Whether neighbouring indices are, but for a few jumps, neighbours in memory.
  bool isInOrder() const { return !strides.empty() && strides.back() == 1; }
  bool isContiguous() const { return isInOrder() && strides.size() == 1; }
  /// How many neighbours in memory it has between two jumps.
  int64_t getRunLength() const { return isInOrder() ? sizes.back() : 1; }
  bool isConstant() const { return llvm::count(strides, 0) == std::ssize(strides); }
  Value getPosition(CodeBuilder &b, Value index) const;
  /// Whether it is whole groups of `count` indices, which all lie alike.
  bool repeatsEvery(int64_t count) const;

private:
  friend class Run;
  SmallVector<int64_t, 3> sizes, strides;
};

/// Where the `width` indices of a side from `first` on lie: in a few contiguous pieces if they can,
/// and otherwise each on its own. Unless the side is one loop, `first` is a multiple of `width`.
class Run {
public:
  /// Those from `end` on are not touched. It may be null.
  Run(CodeBuilder &b, const Side &side, Value first, int64_t width, Value end);

  Value load(Type element, Value pointer) const;
  void store(Value vector, Value pointer) const;

private:
  struct Piece {
    /// That of lane 0, whether or not the mask has it.
    Value position, mask;
  };

  CodeBuilder &b;
  int64_t width;
  bool isConstant;
  SmallVector<Piece, 2> pieces;
  /// If there are no pieces.
  Value positions, mask;
  /// For a single piece with a mask: an i1 that says that the mask has every lane.
  Value isWhole;
};

/// A tensor that is a function of the elements of some buffers. Its dims are sides.
struct Source {
  struct Input {
    Type element;
    Value pointer;
    SmallVector<Side, 4> sides;
    /// Once a paired side is fixed: from the first element of the pair to the second.
    Value gap;
  };
  /// Index i of `side` stands for its elements 2 i and 2 i + 1, as two bf16 in the bits of an f32.
  /// Zeros follow its `elements`, up to `size` pairs.
  struct Pairing {
    size_t side;
    int64_t elements, size;
    Value fixedAt;
    /// If it is not null, the zeros start here already.
    Value end;
  };
  SmallVector<Input, 1> inputs;
  std::function<Value(ValueRange)> compute;
  std::optional<Pairing> pairing;

  /// `counts` says how many of the loops `sizes` each side has.
  void addInput(CodeBuilder &b, Type element, Value pointer, const Layout &layout,
                ArrayRef<int64_t> sizes, ArrayRef<int64_t> counts);
  /// A side of the input that has the most to do with it and with `other`.
  const Side &getSide(size_t side, size_t other) const;
  int64_t getSize(size_t side) const;
  /// The same, with `side` fixed at `index`.
  Source at(CodeBuilder &b, size_t side, Value index) const;
  /// The elements of a run of `side`, as they are stored. The other sides must be fixed.
  SmallVector<Value> read(CodeBuilder &b, size_t side, Value first, int64_t width, Value end) const;
  Value load(CodeBuilder &b, size_t side, Value first, int64_t width, Value end) const;

private:
  Value loadPairs(CodeBuilder &b, const Pairing &pairs, size_t side, Value first, int64_t width,
                  Value end) const;
};

/// The sums that a product keeps in registers, and the panels that it reads for them.
struct RegisterTile {
  /// For matrices of `rows` by `columns` sums of the type `element`.
  RegisterTile(VectorUnit unit, Type element, int64_t rows, int64_t columns);

  static constexpr int64_t kMostRows = 8;
  /// Takes the shape that wastes the least on a product of `m` by `n`.
  void fit(VectorUnit unit, int64_t m, int64_t n);

  int64_t getColumns() const { return vectors * lanes; }
  VectorType getType() const { return VectorType::get(lanes, element); }

  /// Copies a block of `source` to `panel`, a row of `getColumns()` for each index of `major` in
  /// `range`, from index `first` of `minor` on. It reads whichever side is in order, so the rows
  /// are rounded up to a multiple of the lanes. What lies past the end of a side is arbitrary.
  void pack(CodeBuilder &b, const Source &source, size_t major, Range range, size_t minor,
            Value first, Value panel, int64_t stride = 0) const;

  /// Sums `left(row, step) * right(step, vector)` for `depth` steps, which must be a multiple of
  /// `unrolled`. Returns the vectors of each row in turn.
  SmallVector<Value> sum(CodeBuilder &b, Value depth, int64_t unrolled,
                         function_ref<Value(int64_t row, Value step)> left,
                         function_ref<Value(Value step, int64_t vector)> right,
                         function_ref<void(Value step)> prefetch = {}) const;

  Type element;
  int64_t bytes, lanes, rows, vectors;
  /// Whether each element of the panels is a pair of bf16.
  bool multipliesPairs = false;
};

} // namespace vmesh::cpu

//===- Tileable.h - A kernel that can run one part at a time --------------===//

#pragma once

#include "vmesh/Codegen/CodeBuilder.h"

#include "mlir/IR/IRMapping.h"

namespace vmesh::cpu {

/// A kernel is cut along its leading parallel loops: a tile has one iteration of each of the first
/// few, and an equal run of the next.
class Tileable {
public:
  /// Null if `op` is not such a kernel.
  static std::unique_ptr<Tileable> match(Operation *op);
  virtual ~Tileable() = default;

  Operation *getOp() const { return op; }
  /// The numbers of tiles that it can be cut into, in rising order.
  ArrayRef<int64_t> getCounts() const { return counts; }
  bool writes(Value buffer) const;
  /// Whether tile t of `count` touches only the t-th of `count` equal slices of `buffer`.
  bool slices(Value buffer, int64_t count) const;

  /// Emits one tile of `count`. `operands` maps each operand to itself whole, or, if it is one of
  /// `slices`, to the tile's slice of it.
  virtual void emitTile(CodeBuilder &b, Value tile, int64_t count, const IRMapping &operands,
                        ArrayRef<Value> slices) const = 0;

protected:
  struct Access {
    Value buffer;
    /// For each leading loop, how far an iteration moves in the buffer, if that is a constant.
    SmallVector<std::optional<int64_t>> strides;
    bool isWrite;
  };
  /// A tile has `run` iterations of `loop`.
  struct Cut {
    size_t loop;
    int64_t run;
  };

  Tileable(Operation *op, ArrayRef<int64_t> leadingSizes) : op(op), sizes(leadingSizes) {}
  void findCounts(function_ref<bool(Cut)> isWorthwhile);
  Cut getCut(int64_t count) const;
  /// The first index of `tile`, for each loop up to the one that is cut.
  SmallVector<Value> getStarts(CodeBuilder &b, Value tile, Cut cut) const;

  SmallVector<Access> accesses;

private:
  Operation *op;
  SmallVector<int64_t> sizes, counts;
};

} // namespace vmesh::cpu

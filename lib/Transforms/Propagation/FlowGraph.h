//===- FlowGraph.h - A function as propagation sees it --------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/PlacementOps.h"
#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {

/// The facts about a function that do not depend on any placement.
struct FlowGraph {
  explicit FlowGraph(func::FuncOp function);

  /// An op that only says which placements its result may have.
  static bool isConstraint(Operation *op) {
    return isa<RedistributeOp, ConstrainOp, KeepBatchOp>(op);
  }
  bool isFree(Operation *op) const {
    return op && op->getNumResults() == 1 && freeValues.contains(op->getResult(0));
  }
  /// The axes along which `op` is per-rank code, and so has no choice of placement.
  AxisSet getVaryingAxes(Operation *op) const;

  func::FuncOp function;
  /// Every op but the terminators, in order. The ops in a branch or loop follow it.
  SmallVector<Operation *> ops;
  /// For the ops that compute. A linear set is left out if an infinity could make it wrong.
  DenseMap<Operation *, Signature> signatures;
  /// For each channel: what is sent, and what is received.
  llvm::MapVector<Attribute, Tie> channels;
  /// Values made from factories alone, of which a rank can compute any part without its peers.
  DenseSet<Value> freeValues;
  /// The axes along which a value differs from rank to rank, since a local_map made it.
  DenseMap<Value, AxisSet> varyingAxes;

private:
  void collect(Block &block);
  void findFreeValues();
  bool spreadVarying();
};

} // namespace vmesh

//===- FlowGraph.cpp - A function as propagation sees it ------------------===//

#include "FlowGraph.h"

#include "PartialSums.h"

namespace vmesh {

FlowGraph::FlowGraph(func::FuncOp function) : function(function) {
  collect(function.front());
  findFreeValues();
  while (spreadVarying())
    ;
}

void FlowGraph::collect(Block &block) {
  for (Operation &op : block.without_terminator()) {
    ops.push_back(&op);
    if (isa<ControlOpInterface>(op)) {
      for (Region &region : op.getRegions())
        collect(region.front());
    } else if (!isConstraint(&op)) {
      Signature &signature = signatures[&op] = cast<SignatureOpInterface>(op).getSignature();
      llvm::erase_if(signature.linearSets,
                     [&](ArrayRef<unsigned> linear) { return !mayRunOnParts(&op, linear); });
      if (signature.channel && op.getNumResults() > 0)
        channels[signature.channel].targets.push_back(op.getResult(0));
      else if (signature.channel)
        channels[signature.channel].sources.push_back(&op.getOpOperand(0));
    }
  }
}

void FlowGraph::findFreeValues() {
  // Copies are made recursively, so the depth of a chain is bounded.
  constexpr int kMaxDepth = 128;
  DenseMap<Value, int> depths;
  for (Operation *op : ops) {
    auto found = signatures.find(op);
    if (found == signatures.end() || op->getNumResults() != 1 || !isMemoryEffectFree(op) ||
        !found->second.pinnedAxes.empty())
      continue;
    const Signature &signature = found->second;
    bool splitsAnyhow = llvm::all_of(signature.results[0], [&](unsigned index) {
      const Factor &factor = signature.factors[index];
      return factor.kind == FactorKind::Parallel && !factor.sizeWithinDim;
    });
    // A reduction is not free: each rank would build the whole of its input.
    bool readsOnlyItsPart = llvm::all_of(signature.factors, [](const Factor &factor) {
      return factor.kind == FactorKind::Parallel || !factor.canBeSplit();
    });
    int depth = 0;
    for (Value operand : op->getOperands())
      depth = std::max(depth, depths.lookup_or(operand, kMaxDepth) + 1);
    if (splitsAnyhow && readsOnlyItsPart && depth < kMaxDepth) {
      depths[op->getResult(0)] = depth;
      freeValues.insert(op->getResult(0));
    }
  }
}

AxisSet FlowGraph::getVaryingAxes(Operation *op) const {
  auto found = signatures.find(op);
  AxisSet axes = found == signatures.end() ? 0 : found->second.startsVarying;
  for (Value operand : op->getOperands())
    axes |= varyingAxes.lookup(operand);
  return axes;
}

bool FlowGraph::spreadVarying() {
  bool changed = false;
  auto mark = [&](ValueRange values, AxisSet axes) {
    for (Value value : values) {
      if (axes & ~varyingAxes.lookup(value)) {
        varyingAxes[value] |= axes;
        changed = true;
      }
    }
  };
  for (Operation *op : ops) {
    auto control = dyn_cast<ControlOpInterface>(op);
    if (!control) {
      auto found = signatures.find(op);
      mark(op->getResults(),
           getVaryingAxes(op) & ~(found == signatures.end() ? 0 : found->second.stopsVarying));
      continue;
    }
    // Ranks that differ in any of its values may differ in which way they go.
    AxisSet axes = getVaryingAxes(op);
    SmallVector<Tie> ties = control.getTies();
    for (const Tie &tie : ties)
      for (OpOperand *source : tie.sources)
        axes |= varyingAxes.lookup(source->get());
    for (const Tie &tie : ties)
      mark(tie.targets, axes);
  }
  return changed;
}

} // namespace vmesh

//===- Hints.cpp - Which placements are worth trying for each value -------===//

#include "Hints.h"

#include "vmesh/Base/Limits.h"
#include "vmesh/Transforms/Placement/Strategy.h"

namespace vmesh {

uint32_t PlacementSet::bitOf(Placement placement) {
  if (placement.isReplicate())
    return 0;
  return 1U << (placement.isShard() ? placement.getDim()
                                    : kMaxNdim + static_cast<int>(placement.getCombiner()));
}

SmallVector<Placement> PlacementSet::list() const {
  SmallVector<Placement> members = {Placement::replicate()};
  for (uint32_t rest = bits; rest; rest &= rest - 1) {
    int bit = llvm::countr_zero(rest);
    members.push_back(bit < kMaxNdim ? Placement::shard(bit)
                                     : Placement::partial(static_cast<Combiner>(bit - kMaxNdim)));
  }
  return members;
}

Hints::Hints(const FlowGraph &flow, size_t numAxes, bool mayDecompose)
    : numAxes(numAxes), mayDecompose(mayDecompose), flow(flow) {
  func::FuncOp function = flow.function;
  for (Value argument : function.getArguments())
    if (auto type = dyn_cast<ShardedTensorType>(argument.getType()))
      for (auto [axis, placement] : llvm::enumerate(type.getPlacements()))
        add(argument, axis, placement, Reach::Direct);

  ArrayRef<Operation *> ops = flow.ops;
  auto sweep = [&](auto &&order, Reach reach) {
    bool changed = false;
    for (Operation *op : order)
      for (size_t axis : llvm::seq(numAxes))
        changed |= flowThrough(op, axis, reach);
    return changed;
  };
  // Branches, loops and messages carry hints to ops that a sweep has already passed.
  for (Reach reach : {Reach::Direct, Reach::Forward})
    while (sweep(ops, reach))
      ;
  // A hint that needs more turns than this is too remote to matter. The last sweep is forwards, so
  // that every strategy that an operand suggests has its results' placements among the hints.
  constexpr int kMaxRounds = 3;
  for (int round = 0; round < kMaxRounds && sweep(llvm::reverse(ops), Reach::Any); ++round)
    sweep(ops, Reach::Any);
}

PlacementSet Hints::get(Value value, size_t axis, Reach reach) const {
  auto found = sets.find(value);
  return found == sets.end() ? PlacementSet() : found->second[axis][static_cast<size_t>(reach)];
}

bool Hints::add(Value value, size_t axis, Placement placement, Reach reach) {
  if (placement.isReplicate() || flow.freeValues.contains(value) ||
      flow.varyingAxes.lookup(value) & axisBit(axis))
    return false;
  auto &byAxis = sets[value];
  byAxis.resize(numAxes);
  bool isNew = false;
  for (PlacementSet &set : llvm::drop_begin(byAxis[axis], static_cast<size_t>(reach)))
    isNew |= set.insert(placement);
  return isNew;
}

SmallVector<Placement> Hints::getAllowed(Operation *constraint, size_t axis, Reach reach) const {
  if (auto redistribute = dyn_cast<RedistributeOp>(constraint))
    return {redistribute.getType().getPlacements()[axis]};

  PlacementSet open = get(constraint->getOperand(0), axis, reach);
  if (reach == Reach::Any)
    for (Placement placement : get(constraint->getResult(0), axis, reach).list())
      open.insert(placement);
  if (auto constrain = dyn_cast<ConstrainOp>(constraint)) {
    if (!constrain.getPlacements()[axis].isReplicate())
      return {constrain.getPlacements()[axis]};
    return llvm::filter_to_vector(open.list(), [&](Placement placement) {
      return placement.isReplicate() ||
             (placement.isShard() && placement.getDim() < constrain.getBatchDims());
    });
  }

  auto keep = cast<KeepBatchOp>(constraint);
  PlacementSet kept;
  for (auto [model, dim, modelDim] :
       llvm::zip_equal(keep.getModels(), keep.getDims(), keep.getLikeDims())) {
    if (get(model, axis, Reach::Direct).contains(Placement::shard(modelDim))) {
      kept.insert(Placement::shard(dim));
      open.insert(Placement::shard(dim));
    }
  }
  // A later use may want another placement. With none, the batch's is the one.
  SmallVector<Placement> shards(llvm::drop_begin(kept.list()));
  bool isFinal = llvm::all_of(keep->getUsers(), llvm::IsaPred<func::ReturnOp>);
  return shards.empty() || !isFinal ? open.list() : shards;
}

bool Hints::suggests(Operation *op, const Signature &signature, unsigned factor, size_t axis,
                     Reach reach) const {
  auto anySplit = [&](ValueRange values, ArrayRef<DimFactors> tensors) {
    for (auto [value, dims] : llvm::zip_equal(values, tensors))
      if (const unsigned *found = llvm::find(dims, factor); found != dims.end())
        if (get(value, axis, reach).contains(Placement::shard(found - dims.begin())))
          return true;
    return false;
  };
  // A split that leaves partial results needs a collective, so only an input can suggest it.
  auto isInResult = [&](const DimFactors &dims) { return llvm::is_contained(dims, factor); };
  if (signature.factors[factor].kind != FactorKind::Parallel &&
      llvm::none_of(signature.results, isInResult))
    reach = std::min(reach, Reach::Forward);
  return anySplit(op->getOperands(), signature.operands) ||
         anySplit(op->getResults(), signature.results);
}

bool Hints::flowThroughConstraint(Operation *op, size_t axis, Reach reach) {
  bool changed = false;
  for (Placement placement : getAllowed(op, axis, reach)) {
    changed |= add(op->getResult(0), axis, placement, reach);
    if (reach == Reach::Any && placement.isShard())
      changed |= add(op->getOperand(0), axis, placement, reach);
  }
  return changed;
}

bool Hints::flowThroughTie(const Tie &tie, size_t axis, Reach reach) {
  SmallVector<Value> sources = llvm::map_to_vector(tie.sources, std::mem_fn(&OpOperand::get));
  bool changed = false;
  for (Value from : llvm::concat<const Value>(sources, tie.targets)) {
    for (Placement placement : get(from, axis, reach).list()) {
      for (Value target : tie.targets)
        changed |= add(target, axis, placement, reach);
      for (Value source : sources)
        if (reach == Reach::Any && placement.isShard())
          changed |= add(source, axis, placement, reach);
    }
  }
  return changed;
}

bool Hints::flowPartials(Operation *op, const Signature &signature, size_t axis, Reach reach) {
  bool changed = false;
  for (Placement partial : {Placement::partial(Combiner::Sum), Placement::partial(Combiner::Avg)})
    for (ArrayRef<unsigned> linear : signature.linearSets)
      for (unsigned operand : linear)
        if (get(op->getOperand(operand), axis, reach).contains(partial))
          for (Value result : op->getResults())
            changed |= add(result, axis, partial, reach);
  return changed;
}

bool Hints::flowThrough(Operation *op, size_t axis, Reach reach) {
  if (FlowGraph::isConstraint(op))
    return flowThroughConstraint(op, axis, reach);
  bool changed = false;
  if (auto control = dyn_cast<ControlOpInterface>(op)) {
    for (const Tie &tie : control.getTies())
      changed |= flowThroughTie(tie, axis, reach);
    return changed;
  }
  const Signature &signature = flow.signatures.at(op);
  for (const PinnedAxis &pinned : signature.pinnedAxes)
    if (pinned.axis == axis)
      return adopt(op, pinned.placements, axis, reach);
  if (signature.channel)
    changed = flowThroughTie(flow.channels.find(signature.channel)->second, axis, reach);

  // An input that is split along a whole factor can move to another by an all-to-all.
  bool mustMove =
      reach == Reach::Forward && llvm::any_of(llvm::enumerate(signature.factors), [&](auto factor) {
        return !canSplit(factor.value()) && suggests(op, signature, factor.index(), axis, reach);
      });
  changed |= flowPartials(op, signature, axis, reach);
  for (auto [index, factor] : llvm::enumerate(signature.factors)) {
    bool isSuggested = suggests(op, signature, index, axis, reach) ||
                       (mustMove && factor.kind == FactorKind::Parallel);
    if (canSplit(factor) && isSuggested)
      changed |= adopt(op, AxisStrategy::splitting(signature, index).placements, axis, reach);
  }
  return changed;
}

bool Hints::adopt(Operation *op, ArrayRef<Placement> placements, size_t axis, Reach reach) {
  bool changed = false;
  for (auto [result, placement] :
       llvm::zip_equal(op->getResults(), placements.take_back(op->getNumResults())))
    changed |= add(result, axis, placement, reach);
  for (auto [operand, placement] : llvm::zip(op->getOperands(), placements))
    if (reach == Reach::Any && placement.isShard())
      changed |= add(operand, axis, placement, reach);
  return changed;
}

} // namespace vmesh

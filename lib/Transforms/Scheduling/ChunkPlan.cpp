//===- ChunkPlan.cpp - Which ops run on one chunk of a batch at a time ----===//

#include "ChunkPlan.h"

#include "vmesh/Dialect/Comm/IR/CommOps.h"

namespace vmesh {

int64_t ChunkPlan::Cut::findDim(const DimFactors &tensor) const {
  const unsigned *found = llvm::find(tensor, factor);
  return found == tensor.end() ? kNoDim : found - tensor.begin();
}

/// Whether `op` is or holds communication that the user wrote, or a message. Those keep their
/// order, and move the whole batch at once. The compiler's collectives are at the same place on
/// every rank.
static bool keepsItsPlace(Operation *op) {
  WalkResult walked = op->walk([](GroupOpInterface group) {
    bool isMovable = isMemoryEffectFree(group) || (isa<comm::CollectiveOpInterface>(*group) &&
                                                   !group->hasAttr(comm::kLocalAxesAttr));
    return isMovable ? WalkResult::advance() : WalkResult::interrupt();
  });
  return walked.wasInterrupted();
}

/// Whether `op`, or an op inside it, uses a value for which `holds` is true.
static bool isReached(Operation *op, function_ref<bool(Value)> holds) {
  WalkResult walked = op->walk([&](Operation *inner) {
    return llvm::any_of(inner->getOperands(), holds) ? WalkResult::interrupt()
                                                     : WalkResult::advance();
  });
  return walked.wasInterrupted();
}

ChunkPlan::ChunkPlan(ArrayRef<InChunksOp> starts, const DenseSet<Operation *> *only) {
  DenseSet<Operation *> early, late;
  auto isChunked = [&](Value value) { return dims.contains(value); };
  // A branch or a loop may also give values that are the same for every chunk.
  auto isInside = [&](Value value) { return early.contains(value.getDefiningOp()); };
  auto isLate = [&](Value value) { return late.contains(value.getDefiningOp()); };
  for (Operation *op = starts.front(); op; op = op->getNextNode()) {
    auto start = dyn_cast<InChunksOp>(op);
    bool isStart = llvm::is_contained(starts, start);
    bool mustWait = op->hasTrait<OpTrait::IsTerminator>() || isReached(op, isLate) ||
                    (!inside.empty() && keepsItsPlace(op));
    if (!mustWait && !isStart && !isReached(op, isInside))
      continue;
    if (!mustWait && isStart && !isChunked(start.getInput())) {
      Signature signature = start.getSignature();
      unsigned factor = signature.results[0][start.getDim()];
      cuts.try_emplace(op, Cut{std::move(signature), factor});
      dims[start] = start.getDim();
    } else if (mustWait || (only && !only->contains(op)) || !join(op, /*mayReduce=*/true)) {
      after.push_back(op);
      late.insert(op);
      continue;
    }
    inside.push_back(op);
    early.insert(op);
    if (auto cut = cuts.find(op);
        cut != cuts.end() && cut->second.getFactor().kind == FactorKind::Reduced)
      late.insert(op);
  }
}

bool ChunkPlan::join(Operation *op, bool mayReduce) {
  if (auto control = dyn_cast<ControlOpInterface>(op))
    return joinControl(control);
  auto described = dyn_cast<SignatureOpInterface>(op);
  if (!described || !isInCoreForm(op))
    return false;
  Cut cut{described.getSignature(), 0};
  llvm::SmallDenseSet<unsigned> factors;
  for (auto [operand, tensor] : llvm::zip_equal(op->getOperands(), cut.signature.operands))
    if (auto dim = dims.find(operand); dim != dims.end())
      factors.insert(tensor[dim->second]);
  if (factors.size() != 1)
    return factors.empty();
  cut.factor = *factors.begin();
  const Factor &factor = cut.getFactor();
  bool reduces = mayReduce && factor.kind == FactorKind::Reduced && op->getNumResults() == 1;
  if (factor.sizeWithinDim || (factor.kind != FactorKind::Parallel && !reduces))
    return false;
  for (auto [result, tensor] : llvm::zip_equal(op->getResults(), cut.signature.results))
    if (int64_t dim = cut.findDim(tensor); dim != kNoDim)
      dims[result] = dim;
  cuts.insert_or_assign(op, std::move(cut));
  return true;
}

/// The values of a tie are all chunks if any is. A masked loop then stops when its chunk is done.
bool ChunkPlan::joinControl(ControlOpInterface op) {
  auto flow = [&] {
    for (const Tie &tie : op.getTies())
      for (OpOperand *source : tie.sources)
        if (int64_t dim = dims.lookup_or(source->get(), kNoDim); dim != kNoDim)
          for (Value target : tie.targets)
            if (dims.try_emplace(target, dim).first->second != dim)
              return false;
    for (Region &region : op->getRegions())
      for (Operation &inner : region.front().without_terminator())
        if (!join(&inner, /*mayReduce=*/false))
          return false;
    return true;
  };
  bool joins = true;
  for (size_t before = ~size_t{0}; joins && std::exchange(before, dims.size()) != dims.size();)
    joins = flow();
  if (!joins)
    for (Value result : op->getResults())
      dims.erase(result);
  return joins;
}

} // namespace vmesh

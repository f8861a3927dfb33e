//===- FusionPlan.cpp - Which values are stored, and which are fused ------===//

#include "vmesh/Lowering/Fusion/FusionPlan.h"

#include "vmesh/Dialect/Comm/IR/CommOps.h"
#include "vmesh/Lowering/Fusion/KernelOpInterface.h"

#include "vmesh/Lowering/Fusion/KernelOpInterface.cpp.inc"

namespace vmesh {

/// These bound the size of a kernel, and the depth to which its builder recurses.
constexpr int kMaxKernelOps = 256;
constexpr int kMaxSourcelessDepth = 48;
constexpr int kMaxSourcelessOps = 256;
constexpr size_t kMaxAccesses = 16;
/// How often a cheap op on one tensor may be repeated to save storing its result.
constexpr size_t kMaxRepeats = 3;
/// How often a GPU kernel may go over a row.
constexpr size_t kMaxPasses = 4;

static bool reduces(const Signature &signature) {
  return llvm::any_of(signature.factors,
                      [](const Factor &f) { return f.kind == FactorKind::Reduced; });
}

FusionPlan::FusionPlan(Block &body, bool isForGpu) : forGpu(isForGpu) {
  findSourceless(body);
  plan(body);
}

SmallVector<Value> FusionPlan::getOverwritable(Operation *op) const {
  return SmallVector<Value>(ArrayRef<Value>(overwritable.lookup(op)));
}

bool FusionPlan::sharesBuffer(Operation *op) {
  auto view = dyn_cast<ViewOpInterface>(op);
  return view && view.keepsOrder();
}

Operation *FusionPlan::getOverwriter(Value tensor) const {
  Reader last = lastReaders.lookup(tensor);
  return last.isInStep ? last.root : nullptr;
}

bool FusionPlan::mayOverwrite(Operation *op, Value tensor) const {
  Reader last = lastReaders.lookup(tensor);
  return !last.root || (last.root == op ? last.isInStep : last.root->isBeforeInBlock(op));
}

void FusionPlan::findSourceless(Block &block) {
  struct Expression {
    int depth, ops;
  };
  DenseMap<Value, Expression> expressions;
  block.walk<WalkOrder::PreOrder>([&](ElementalOpInterface op) {
    // Each path to an op may read it at another index, and so emit it again. A scalar has only one.
    Expression own{1, 1};
    for (Value operand : op->getOperands()) {
      Expression inner = expressions.lookup_or(operand, Expression{kMaxSourcelessDepth, 0});
      own.depth = std::max(own.depth, inner.depth + 1);
      own.ops += getNdim(operand) == 0 ? 1 : inner.ops;
    }
    if (own.depth > kMaxSourcelessDepth || own.ops > kMaxSourcelessOps)
      return;
    Value result = op->getResult(0);
    bool isScalarCode = getNdim(result) == 0 && !reduces(getSignatureOf(op));
    if (isScalarCode || op.getElementCost() != ElementCost::Expensive) {
      expressions[result] = own;
      sourceless.insert(result);
    }
  });
}

void FusionPlan::plan(Block &block) {
  for (Operation &op : llvm::reverse(block)) {
    laterCollectives += isa<comm::CollectiveOpInterface>(op);
    laterKernels += !isa<ElementalOpInterface>(op);
    if (auto elemental = dyn_cast<ElementalOpInterface>(op))
      planElemental(elemental);
    else
      planOther(&op);
  }
  for (Value argument : block.getArguments())
    noteOverwriter(argument);
}

void FusionPlan::planElemental(ElementalOpInterface op) {
  Value result = op->getResult(0);
  if (!isStored(result) && sourceless.contains(result))
    return;
  Signature signature = getSignatureOf(op);
  if (!isStored(result) && shouldFuse(op, signature)) {
    for (const Access &access : accesses.lookup(result)) {
      ++kernelSizes[access.root];
      propagate(op, signature, access);
    }
    return;
  }

  stored.insert(result);
  if (sharesBuffer(op)) {
    for (Reader reader : readers.lookup(result))
      requireBuffer(op->getOperand(0), {reader.root, /*isInStep=*/false});
    return;
  }
  noteOverwriter(result);
  propagate(op, signature, startKernel(op, result));
}

class FusionPlan::OpReads final : public Reads {
public:
  OpReads(FusionPlan &plan, Operation *op) : plan(plan), op(op) {}

  void fromBuffer(Value tensor, bool mayOverwrite) override {
    plan.requireBuffer(tensor, {op, mayOverwrite});
  }

  void byElement(ValueRange tensors, ValueRange others, ArrayRef<int64_t> dims) override {
    Access access = plan.startKernel(op, tensors.front());
    plan.domains.erase(op);
    for (Value tensor : tensors)
      plan.addAccess(tensor, access);
    auto loops = llvm::map_to_vector<4>(dims, [&](int64_t dim) { return (*access.loops)[dim]; });
    for (Value tensor : others)
      plan.addAccess(tensor, {op, loops});
  }

private:
  FusionPlan &plan;
  Operation *op;
};

void FusionPlan::planOther(Operation *op) {
  for (Value result : op->getResults()) {
    stored.insert(result);
    noteOverwriter(result);
  }
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (block.mightHaveTerminator())
        plan(block);
  OpReads reads(*this, op);
  if (auto kernel = dyn_cast<KernelOpInterface>(op))
    return kernel.describeReads(reads);
  for (Value operand : op->getOperands())
    reads.fromBuffer(operand, /*mayOverwrite=*/false);
}

/// A scatter that read its own table would have to work on a copy of it.
static bool takesPartOfTable(Operation *op, Operation *root) {
  Value table = getAccumulator(root);
  return table && llvm::is_contained(op->getOperands(), table) &&
         getNumElements(op->getResult(0)) < getNumElements(table);
}

bool FusionPlan::shouldFuse(ElementalOpInterface op, const Signature &signature) const {
  Value result = op->getResult(0);
  SmallVector<Access, 1> uses = accesses.lookup(result);
  if (uses.size() > kMaxAccesses || llvm::any_of(uses, [&](const Access &access) {
        return kernelSizes.lookup(access.root) >= kMaxKernelOps ||
               access.root->getBlock() != op->getBlock() || takesPartOfTable(op, access.root);
      }))
    return false;
  if (op.getElementCost() == ElementCost::Free || uses.empty())
    return true;
  if (llvm::any_of(uses, [&](const Access &access) { return isRedundant(access); }))
    return false;
  if (uses.size() > 1)
    return mayRepeat(op, signature, uses);
  if (!reduces(signature))
    return true;
  // Ahead of a collective it can share one reading of its input with the reductions beside it.
  if (collectivesAfter.lookup(uses[0].root) != laterCollectives ||
      laterKernels - kernelsAfter.lookup(uses[0].root) > kMostPassed)
    return false;
  // Outside all of a kernel's loops, a reduction would be repeated by every thread of a CPU.
  return forGpu || getNumElements(result) > 1;
}

bool FusionPlan::mayRepeat(ElementalOpInterface op, const Signature &signature,
                           ArrayRef<Access> uses) const {
  // One GPU kernel keeps a row in registers, and so computes it once for all its passes over it.
  if (forGpu && uses.size() <= kMaxPasses && !reduces(signature) &&
      llvm::all_of(uses, [&](const Access &use) { return use.root == uses[0].root; }))
    return true;
  auto isLarge = [&](Value operand) {
    Operation *source = operand.getDefiningOp();
    return !sourceless.contains(operand) && !(forGpu && getRoleOf(source) == Role::Broadcast &&
                                              getNdim(source->getOperand(0)) < getNdim(operand));
  };
  return uses.size() <= kMaxRepeats && op.getElementCost() == ElementCost::Cheap &&
         llvm::count_if(op->getOperands(), isLarge) == 1;
}

/// Whether some loop that the access does not depend on stands outside one that it does.
bool FusionPlan::isRedundant(const Access &access) const {
  if (!access.loops)
    return true;
  Loop innermost = access.loops->empty() ? kNoLoop : *llvm::max_element(*access.loops);
  for (Loop loop = innermost; loop != kNoLoop; loop = parents[loop])
    if (!llvm::is_contained(*access.loops, loop))
      return true;
  return false;
}

void FusionPlan::propagate(Operation *op, const Signature &signature, const Access &access) {
  SmallVector<std::optional<Loop>> loopOf(signature.factors.size());
  Loop innermost = kNoLoop;
  if (access.loops) {
    for (auto [factor, loop] : llvm::zip_equal(signature.results[0], *access.loops)) {
      if (signature.factors[factor].kind == FactorKind::Parallel)
        loopOf[factor] = loop;
      innermost = std::max(innermost, loop);
    }
  }

  for (auto [operand, dims] : llvm::zip_equal(op->getOperands(), signature.operands)) {
    Access inner{access.root, SmallVector<Loop, 4>()};
    bool isFlat = false;
    for (auto [factor, size] : llvm::zip_equal(dims, getShape(operand))) {
      if (signature.factors[factor].kind == FactorKind::Reduced && !loopOf[factor] && size != 1)
        loopOf[factor] = innermost = addLoop(innermost);
      isFlat |= signature.factors[factor].sizeWithinDim.has_value();
      if (size != 1 && !loopOf[factor])
        inner.loops.reset();
      if (inner.loops)
        inner.loops->push_back(size == 1 ? kNoLoop : *loopOf[factor]);
    }
    // Going from a flat position back to indices takes divisions, which memory does not need.
    if (isFlat && !sourceless.contains(operand))
      requireBuffer(operand, {access.root, /*isInStep=*/false});
    else
      addAccess(operand, isFlat ? Access{access.root, std::nullopt} : inner);
  }
}

FusionPlan::Access FusionPlan::startKernel(Operation *root, Value domain) {
  Access access{root, SmallVector<Loop, 4>()};
  Loop innermost = kNoLoop;
  for (int64_t size : getShape(domain))
    access.loops->push_back(size == 1 ? kNoLoop : innermost = addLoop(innermost));
  collectivesAfter[root] = laterCollectives;
  kernelsAfter[root] = laterKernels;
  return domains[root] = access;
}

FusionPlan::Loop FusionPlan::addLoop(Loop parent) {
  parents.push_back(parent);
  return static_cast<Loop>(parents.size() - 1);
}

void FusionPlan::addAccess(Value tensor, const Access &access) {
  // Two computed indices need not be the same ones.
  SmallVector<Access, 1> &known = accesses[tensor];
  if (access.loops && llvm::is_contained(known, access))
    return;
  // Past the limit the value is stored, or is sourceless, and either way the list is not needed.
  if (known.size() <= kMaxAccesses)
    known.push_back(access);
  auto domain = domains.find(access.root);
  readers[tensor].push_back({access.root, domain != domains.end() && domain->second == access});
}

void FusionPlan::requireBuffer(Value tensor, Reader reader) {
  stored.insert(tensor);
  readers[tensor].push_back(reader);
}

/// Called once all the readers of `tensor` are known.
void FusionPlan::noteOverwriter(Value tensor) {
  Block *block = tensor.getParentBlock();
  Operation *last = nullptr;
  bool isInStep = false;
  for (Reader reader : readers.lookup(tensor)) {
    // A reader in a nested region may run many times.
    Operation *position = block->findAncestorOpInBlock(*reader.root);
    if (!last || last->isBeforeInBlock(position))
      std::tie(last, isInStep) = std::pair(position, true);
    if (position == last)
      isInStep &= reader.isInStep && position == reader.root;
  }
  lastReaders[tensor] = {last, isInStep};
  if (isInStep)
    overwritable[last].push_back(tensor);
}

} // namespace vmesh

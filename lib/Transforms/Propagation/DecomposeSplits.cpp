//===- DecomposeSplits.cpp - Take apart the ops whose pieces can keep a split ===//
//
// Before and after: no vmap is left, and placements are not chosen yet.
//
// A softmax cannot split its dim, but its maximum and its sum can, and then send one number a row
// where the whole op would move all of it. So an op is decomposed if a hint reaches such a factor.
// The pieces can still run whole, which leaves the search every plan that it had. An op whose
// pieces are far larger than itself, as attention's are, says that the factor is whole.
//
//===----------------------------------------------------------------------===//

#include "Hints.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Check/Requirements.h"
#include "vmesh/Transforms/Normalize/Simplify.h"
#include "vmesh/Transforms/Normalize/ToCore.h"

namespace vmesh {

#define GEN_PASS_DEF_DECOMPOSESPLITSPASS
#include "vmesh/Passes.h.inc"

static SmallVector<unsigned> listDecomposedFactors(const Signature &signature) {
  SmallVector<unsigned> factors;
  for (auto [index, factor] : llvm::enumerate(signature.factors))
    if (factor.kind == FactorKind::Decomposed)
      factors.push_back(index);
  return factors;
}

static DenseSet<Operation *> findSplitOps(func::FuncOp function, const MeshShape &mesh) {
  SmallVector<Operation *> candidates;
  function.walk([&](StructuredOpInterface op) {
    if (isa<SignatureOpInterface>(*op) && !listDecomposedFactors(getSignatureOf(op)).empty())
      candidates.push_back(op);
  });
  DenseSet<Operation *> split;
  if (candidates.empty())
    return split;
  FlowGraph flow(function);
  Hints hints(flow, mesh.getNumAxes(), /*mayDecompose=*/true);
  bool isOpen = llvm::any_of(llvm::seq(function.getNumArguments()), [&](unsigned argument) {
    return function.getArgAttr(argument, kChoosePlacementsAttr) != nullptr;
  });
  for (Operation *op : candidates) {
    auto signature = flow.signatures.find(op);
    if (signature == flow.signatures.end())
      continue;
    // Arguments that are yet to be placed give no hints. The pieces of what is neither a product
    // nor linear, as a softmax or a norm, are as good as the whole.
    if (isOpen && signature->second.linearSets.empty() && signature->second.nests.empty())
      split.insert(op);
    for (unsigned factor : listDecomposedFactors(signature->second))
      for (size_t axis : llvm::seq(mesh.getNumAxes()))
        if (mesh.getAxisSize(axis) > 1 &&
            hints.suggests(op, signature->second, factor, axis, Reach::Any))
          split.insert(op);
  }
  return split;
}

namespace {

struct DecomposeSplitsPass : impl::DecomposeSplitsPassBase<DecomposeSplitsPass> {
  void runOnOperation() override {
    if (failed(requireBatched(getOperation())))
      return signalPassFailure();
    // The pieces of one op may be structured too, as a norm's moments are.
    constexpr int kMostRounds = 4;
    for (func::FuncOp function : getGlobalFunctions(getOperation())) {
      FlatSymbolRefAttr mesh = findMeshWithin(function);
      for (int round = 0; mesh && round < kMostRounds; ++round) {
        DenseSet<Operation *> split = findSplitOps(function, lookupMeshShape(function, mesh));
        if (split.empty())
          break;
        decomposeWhere(function, [&](StructuredOpInterface op) { return split.erase(op); });
        simplify(function);
      }
    }
  }
};

} // namespace
} // namespace vmesh

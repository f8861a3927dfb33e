//===- CheckRules.cpp - The rules that no one op can verify ---------------===//
//
// Before: upstream's ops are imported, and calls are inlined.
// After:  each global function is one block of vmesh ops on one mesh, its vmaps can be batched, and
//         its factories are marked implicit_replication.
//
//===----------------------------------------------------------------------===//

#include "ImplicitReplication.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Check/Requirements.h"

namespace vmesh {

#define GEN_PASS_DEF_CHECKRULESPASS
#include "vmesh/Passes.h.inc"

/// `isBlackBox` says that `op` is reached through a custom_call at `site`.
static LogicalResult checkRandomness(Operation *op, Operation *site, bool isBlackBox) {
  for (auto vmap = site->getParentOfType<VmapOp>(); vmap; vmap = vmap->getParentOfType<VmapOp>()) {
    if (vmap.getRandomness() == Randomness::Error) {
      InFlightDiagnostic diag = op->emitOpError()
                                << "is random, inside a vmap with 'randomness = error'";
      diag.attachNote(vmap.getLoc())
          << "write 'randomness = different' here to give each example its own values, or "
             "'randomness = same' to give all the same";
      return diag;
    }
    if (isBlackBox && vmap.getRandomness() == Randomness::Different) {
      InFlightDiagnostic diag = op->emitOpError()
                                << "cannot differ by example, since it is inside a black box";
      diag.attachNote(site->getLoc()) << "use func.call here";
      return diag;
    }
  }
  return success();
}

/// The first random op that a call of `function` runs.
static Operation *findRandomOp(func::FuncOp function, SymbolTable &symbols,
                               DenseSet<Operation *> &seen) {
  if (!seen.insert(function).second)
    return nullptr;
  Operation *found = nullptr;
  function.walk([&](Operation *op) {
    if (auto call = dyn_cast<CustomCallOp>(op))
      found = findRandomOp(symbols.lookup<func::FuncOp>(call.getCallee()), symbols, seen);
    else if (isa<RandomOpInterface>(op))
      found = op;
    return found ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found;
}

static LogicalResult checkCustomCall(CustomCallOp call, SymbolTable &symbols) {
  auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
  if (FlatSymbolRefAttr mesh = findMeshWithin(callee))
    return call.emitOpError() << "runs " << call.getCalleeAttr() << " on one rank, but it uses "
                              << mesh << "; use func.call";
  if (!call->getParentOfType<VmapOp>())
    return success();
  if (call.getNumResults() == 0)
    return call.emitOpError() << "has no results, so a vmap has nothing to stack; return a value, "
                                 "or move the call out of the vmap";
  DenseSet<Operation *> seen;
  Operation *random = findRandomOp(callee, symbols, seen);
  return random ? checkRandomness(random, call, /*isBlackBox=*/true) : success();
}

static LogicalResult checkVmapBodies(func::FuncOp function, SymbolTable &symbols) {
  WalkResult walked = function.walk([&](Operation *op) -> WalkResult {
    if (auto call = dyn_cast<CustomCallOp>(op))
      return checkCustomCall(call, symbols);
    return isa<RandomOpInterface>(op) ? checkRandomness(op, op, /*isBlackBox=*/false) : success();
  });
  return failure(walked.wasInterrupted());
}

namespace {

struct CheckRulesPass : impl::CheckRulesPassBase<CheckRulesPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(requireChecked(module)))
      return signalPassFailure();
    SymbolTable symbols(module);
    for (func::FuncOp function : getGlobalFunctions(module)) {
      if (failed(checkVmapBodies(function, symbols)) ||
          (!implicitReplication && failed(checkImplicitReplication(function))))
        signalPassFailure();
      else
        markImplicitReplication(function);
    }
  }
};

} // namespace
} // namespace vmesh

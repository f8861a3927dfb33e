//===- CheckProgram.cpp - The rules that no one op can verify -------------===//
//
// Before: any module that verifies.
// After:  no func.call is left. Each global function is one block of vmesh ops on one mesh, its
//         vmaps can be batched, and its factories are marked implicit_replication.
//
//===----------------------------------------------------------------------===//

#include "Checks.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Import/Import.h"

namespace vmesh {

#define GEN_PASS_DEF_CHECKPASS
#include "vmesh/Passes.h.inc"

SmallVector<func::FuncOp> getGlobalFunctions(ModuleOp module) {
  return llvm::filter_to_vector(llvm::to_vector(module.getOps<func::FuncOp>()), [](func::FuncOp f) {
    return !f.isExternal() && !f->hasAttr(kPerRankAttr) &&
           !f->hasAttr(kernel::EntryInfo::kAttrName);
  });
}

static LogicalResult checkOps(Block &block, int64_t depth) {
  for (Operation &op : block) {
    if (!isa_and_present<VMeshDialect>(op.getDialect()) &&
        !isa<SignatureOpInterface, func::ReturnOp>(op))
      return op.emitOpError() << "has no signature, so vmesh cannot batch or shard it";
    for (Region &region : op.getRegions()) {
      if (depth == kMaxRegionDepth)
        return op.emitOpError() << "nests regions more than " << kMaxRegionDepth << " deep";
      if (!region.empty() && failed(checkOps(region.front(), depth + 1)))
        return failure();
    }
  }
  return success();
}

static LogicalResult checkOneMesh(func::FuncOp function) {
  FlatSymbolRefAttr mesh = findMeshWithin(function);
  WalkResult walked = function.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    FlatSymbolRefAttr named = getMeshNamedBy(op);
    if (!named || named == mesh)
      return success();
    return op->emitOpError() << "uses " << named << " in a function that also uses " << mesh
                             << "; a function runs on one mesh";
  });
  return failure(walked.wasInterrupted());
}

static LogicalResult checkFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError() << "has several blocks, and vmesh compiles only one";
  if (failed(checkOps(function.front(), 0)))
    return failure();
  return failure(failed(verifyTensorTypes(function, function.getArgumentTypes())) ||
                 failed(checkOneMesh(function)) || failed(checkLocalCode(function)));
}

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
static Operation *findRandomOp(func::FuncOp function, SymbolTable &symbols) {
  Operation *found = nullptr;
  function.walk([&](Operation *op) {
    if (auto call = dyn_cast<CustomCallOp>(op))
      found = findRandomOp(symbols.lookup<func::FuncOp>(call.getCallee()), symbols);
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
  Operation *random = findRandomOp(callee, symbols);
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

LogicalResult checkProgram(ModuleOp module, bool implicitReplication) {
  DenseSet<StringRef> callees;
  module.walk([&](func::CallOp call) { callees.insert(call.getCallee()); });
  if (failed(importUpstreamOps(module)) || failed(inlineCalls(module)))
    return failure();

  SymbolTable symbols(module);
  bool anyFailed = false;
  for (func::FuncOp function : getGlobalFunctions(module)) {
    bool isEntry = !callees.contains(function.getSymName());
    if (failed(checkFunction(function)) || failed(checkVmapBodies(function, symbols)) ||
        (!implicitReplication && failed(checkImplicitReplication(function, isEntry))))
      anyFailed = true;
    else
      markImplicitReplication(function);
  }
  return failure(anyFailed);
}

namespace {

struct CheckPass : impl::CheckPassBase<CheckPass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(checkProgram(getOperation(), implicitReplication)))
      signalPassFailure();
  }
};

} // namespace
} // namespace vmesh

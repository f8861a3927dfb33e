//===- InlineCalls.cpp - Flatten the call graph ---------------------------===//
//
// A callee is batched and placed anew at each call, so it is copied there. Upstream's inliner is
// not used because it simplifies as it goes, and the checks must see the ops as they were written.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Transforms/Inline/InlineCalls.h"

#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Interfaces/SymbolUsers.h"
#include "vmesh/Passes.h"

#include "mlir/IR/IRMapping.h"

namespace vmesh {

#define GEN_PASS_DEF_INLINEPASS
#include "vmesh/Passes.h.inc"

SmallVector<Value> inlineBody(OpBuilder &builder, func::FuncOp callee, ValueRange operands) {
  Block &body = callee.front();
  IRMapping mapping;
  mapping.map(body.getArguments(), operands);
  for (Operation &op : body.without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(body.getTerminator()->getOperands(),
                             [&](Value result) { return mapping.lookup(result); });
}

namespace {

class Inliner {
public:
  explicit Inliner(ModuleOp module) : symbols(module) {}

  /// Flattens `function` after everything that it calls, black boxes included.
  LogicalResult flatten(func::FuncOp function) {
    if (opCounts.contains(function))
      return success();
    active.insert(function);
    int64_t count = 0, deepest = 0;
    WalkResult walked = function.walk([&](Operation *op) -> WalkResult {
      ++count;
      // The regions around the op, less the function's own.
      int64_t depth = -1;
      for (Operation *outer = op; outer != function; outer = outer->getParentOp())
        ++depth;
      deepest = std::max(deepest, depth);
      if (isa<func::ConstantOp>(op))
        return op->emitOpError() << "makes a value of a function, which vmesh cannot compile";
      if (!isa<func::CallOp, CustomCallOp>(op))
        return success();
      auto name = op->getAttrOfType<FlatSymbolRefAttr>("callee");
      auto callee = symbols.lookup<func::FuncOp>(name.getAttr());
      if (failed(checkCall(op, callee)) || failed(flatten(callee)))
        return failure();
      count += opCounts[callee];
      if (count > kMaxInlinedOps)
        return op->emitOpError() << "makes a function of more than " << kMaxInlinedOps << " ops";
      if (isa<func::CallOp>(op)) {
        depth += depths[callee];
        deepest = std::max(deepest, depth);
        if (depth > kMaxRegionDepth)
          return op->emitOpError() << "nests regions more than " << kMaxRegionDepth << " deep";
        OpBuilder builder(op);
        op->replaceAllUsesWith(inlineBody(builder, callee, op->getOperands()));
        op->erase();
      }
      return success();
    });
    active.erase(function);
    opCounts[function] = count;
    depths[function] = deepest;
    return failure(walked.wasInterrupted());
  }

private:
  LogicalResult checkCall(Operation *call, func::FuncOp callee) {
    constexpr size_t kMaxCallDepth = 256;
    auto emitError = [&] { return call->emitOpError() << "calls @" << callee.getSymName(); };
    if (active.contains(callee))
      return emitError() << " recursively, which vmesh cannot compile";
    if (active.size() > kMaxCallDepth)
      return emitError() << " more than " << kMaxCallDepth << " calls deep";
    if (callee.isExternal() && isa<func::CallOp>(call))
      return emitError() << ", which has no body; call a C symbol with vmesh.custom_call";
    if (!callee.isExternal() && !callee.getBody().hasOneBlock())
      return emitError() << ", which has several blocks";
    return success();
  }

  SymbolTable symbols;
  DenseSet<Operation *> active;
  /// For each function that is done: its size, and how deep its regions nest.
  DenseMap<Operation *, int64_t> opCounts, depths;
};

} // namespace

/// Its callers place them. A public function outlasts those calls, and is checked on its own.
static void markArgumentsOfCallees(ModuleOp module) {
  DenseSet<StringRef> callees;
  module.walk([&](func::CallOp call) { callees.insert(call.getCallee()); });
  for (func::FuncOp function : getGlobalFunctions(module))
    if (callees.contains(function.getSymName()))
      for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
        if (isa<RankedTensorType>(type))
          function.setArgAttr(index, kImplicitReplicationAttr, UnitAttr::get(module.getContext()));
}

LogicalResult inlineCalls(ModuleOp module) {
  if (failed(checkNoOutsideUsers(module, llvm::IsaPred<func::FuncOp>)))
    return failure();
  markArgumentsOfCallees(module);
  Inliner inliner(module);
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (failed(inliner.flatten(function)))
      return failure();

  DenseSet<StringRef> blackBoxes;
  module.walk([&](CustomCallOp call) { blackBoxes.insert(call.getCallee()); });
  for (func::FuncOp function : getGlobalFunctions(module))
    if (function.isPrivate() && !blackBoxes.contains(function.getSymName()))
      function.erase();
  return success();
}

namespace {

struct InlinePass : impl::InlinePassBase<InlinePass> {
  void runOnOperation() override {
    if (failed(inlineCalls(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace vmesh

//===- OpenBlackBoxes.cpp - Inline the black boxes that are functions of the module ===//
//
// In one rank's program nothing is left to hide from them. Only C symbols are still called.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Lowering/Rewrites/RankPrograms.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Inline/InlineCalls.h"

namespace vmesh {

#define GEN_PASS_DEF_OPENBLACKBOXESPASS
#include "vmesh/Passes.h.inc"

static void inlineBlackBoxes(func::FuncOp function, SymbolTable &symbols) {
  function.walk([&](CustomCallOp call) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (callee.isExternal())
      return;
    inlineBlackBoxes(callee, symbols);
    OpBuilder builder(call);
    call.replaceAllUsesWith(inlineBody(builder, callee, call.getInputs()));
    call.erase();
  });
}

namespace {

struct OpenBlackBoxesPass : impl::OpenBlackBoxesPassBase<OpenBlackBoxesPass> {
  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> functions = getRankPrograms(getOperation());
    if (failed(functions))
      return signalPassFailure();
    if (functions->empty())
      return;
    // This also refuses black boxes that call each other without end.
    if (failed(inlineCalls(getOperation())))
      return signalPassFailure();
    functions = getRankPrograms(getOperation());
    SymbolTable symbols(getOperation());
    for (func::FuncOp function : *functions)
      inlineBlackBoxes(function, symbols);
    for (func::FuncOp function : *functions)
      if (function.isPrivate())
        symbols.erase(function);
  }
};

} // namespace
} // namespace vmesh

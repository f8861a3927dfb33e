//===- RefuseCollectives.cpp - Refuse a collective that the program does not ask for ===//

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"
#include "vmesh/Passes.h"

namespace vmesh {

#define GEN_PASS_DEF_REFUSECOLLECTIVESPASS
#include "vmesh/Passes.h.inc"

namespace {

struct RefuseCollectivesPass : impl::RefuseCollectivesPassBase<RefuseCollectivesPass> {
  /// The compiler gives a reason to each comm op that it adds of its own accord.
  void refuseUnaskedCollective(GroupOpInterface op) {
    auto reason = op->getAttrOfType<StringAttr>("reason");
    if (!reason || op->getNumOperands() == 0)
      return;
    InFlightDiagnostic diag = emitError(op.getLoc()) << "the program does not ask for this "
                                                     << op->getName().stripDialect() << " on "
                                                     << op.getAxes() << ": " << reason.getValue();
    diag.attachNote(op->getOperand(0).getLoc())
        << "to ask for it, give this value the placement it needs with vmesh.redistribute";
    signalPassFailure();
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function->hasAttr(kUnscheduledAttr))
        function.walk([&](GroupOpInterface op) { refuseUnaskedCollective(op); });
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace vmesh

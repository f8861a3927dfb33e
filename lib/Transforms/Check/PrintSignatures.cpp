//===- PrintSignatures.cpp - Write each op's signature into the IR --------===//

#include "vmesh/Passes.h"

namespace vmesh {

#define GEN_PASS_DEF_PRINTSIGNATURESPASS
#include "vmesh/Passes.h.inc"

namespace {

struct PrintSignaturesPass : impl::PrintSignaturesPassBase<PrintSignaturesPass> {
  void runOnOperation() override {
    getOperation().walk([&](SignatureOpInterface op) {
      // A comm op may work on an `index` until it is imported.
      if (llvm::all_of(llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()),
                       llvm::IsaPred<ShapedType>))
        op->setAttr("signature", StringAttr::get(&getContext(), op.getSignature().str()));
    });
  }
};

} // namespace
} // namespace vmesh

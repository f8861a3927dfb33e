//===- PrintSignatures.cpp - Write each op's signature into the IR --------===//

#include "vmesh/Passes.h"

namespace vmesh {

#define GEN_PASS_DEF_PRINTSIGNATURESPASS
#include "vmesh/Passes.h.inc"

namespace {

struct PrintSignaturesPass : impl::PrintSignaturesPassBase<PrintSignaturesPass> {
  void runOnOperation() override {
    getOperation().walk([&](SignatureOpInterface op) {
      op->setAttr("signature", StringAttr::get(&getContext(), op.getSignature().str()));
    });
  }
};

} // namespace
} // namespace vmesh

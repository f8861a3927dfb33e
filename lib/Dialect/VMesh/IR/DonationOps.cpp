//===- DonationOps.cpp - What a function writes to its arguments ----------===//

#include "vmesh/Dialect/VMesh/IR/DonationOps.h"
#include "Verification.h"

namespace vmesh {

LogicalResult AssignOp::verify() {
  return failure(failed(verifyNdim(*this, "a result", *this, getNdim(getInput()))) ||
                 failed(verifySignature(*this)));
}

Signature AssignOp::getSignature() {
  return SignatureBuilder(*this).parallelInAll(getNdim(*this)).linearIn(0).build();
}

ElementCost AssignOp::getElementCost() { return ElementCost::Free; }

Value AssignOp::emitElement(ElementEmitter &emitter, ValueRange index) {
  return emitter.read(getInput(), index);
}

} // namespace vmesh

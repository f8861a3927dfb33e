//===- OpLowering.h - Giving an op the KernelOpInterface ------------------===//

#pragma once

#include "BufferLowering.h"

namespace vmesh {

/// `Rule` has a static `lower(op, lowering)`, which may return nothing. If it has no
/// `describeReads(op, reads)`, every operand is read from its buffer.
template <typename Op, typename Rule>
struct OpLowering : KernelOpInterface::ExternalModel<OpLowering<Op, Rule>, Op> {
  void describeReads(Operation *op, Reads &reads) const {
    if constexpr (requires { Rule::describeReads(cast<Op>(op), reads); })
      Rule::describeReads(cast<Op>(op), reads);
    else
      for (Value operand : op->getOperands())
        reads.fromBuffer(operand);
  }

  LogicalResult lower(Operation *op, BufferLowering &lowering) const {
    if constexpr (std::is_void_v<decltype(Rule::lower(cast<Op>(op), lowering))>) {
      Rule::lower(cast<Op>(op), lowering);
      return success();
    } else {
      return Rule::lower(cast<Op>(op), lowering);
    }
  }
};

template <typename Rule, typename... Ops>
void attachLowering(MLIRContext &context) {
  (Ops::template attachInterface<OpLowering<Ops, Rule>>(context), ...);
}

/// Lowers a batch_loop as one call, if all that it does is call a black box that takes batches.
bool lowerAsOneCall(Operation *loop, BufferLowering &lowering);

void attachDataLowering(MLIRContext &context);
void attachCallLowering(MLIRContext &context);
void attachRegionLowering(MLIRContext &context);

} // namespace vmesh

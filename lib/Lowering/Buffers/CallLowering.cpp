//===- CallLowering.cpp - Communication and black boxes, as calls of the runtime ===//

#include "OpLowering.h"
#include "SplitComplex.h"
#include "vmesh/Dialect/Comm/IR/CommOps.h"

namespace vmesh {
namespace {

struct Collective {
  static void lower(comm::CollectiveOpInterface op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    auto [split, concat, combiner, root, shift] = op.getExchange();
    auto toAttr = [&](std::optional<int64_t> number) {
      return number ? b.getI64IntegerAttr(*number) : nullptr;
    };
    Value input = op->getOperand(0);
    kernel::CollectiveOp::create(b, lowering.getBuffer(input), lowering.define(op->getResult(0)),
                                 cast<GroupOpInterface>(*op).getAxisSet(),
                                 cast<RankedTensorType>(input.getType()),
                                 combiner ? CombinerAttr::get(b.getContext(), *combiner) : nullptr,
                                 toAttr(split), toAttr(concat), toAttr(root), toAttr(shift));
  }
};

struct Message {
  static void lowerMessage(GroupOpInterface op, BufferLowering &lowering, Value message, Value peer,
                           int64_t tag) {
    Builder &b = lowering.getBuilder();
    bool isSend = op->getNumResults() == 0;
    Value member = lowering.loadScalar(lowering.getBuffer(peer), b.getI64Type());
    kernel::MessageOp::create(b, isSend ? lowering.getBuffer(message) : lowering.define(message),
                              member, isSend, op.getAxisSet(), tag,
                              cast<RankedTensorType>(message.getType()));
  }

  static void lower(comm::SendOp op, BufferLowering &lowering) {
    lowerMessage(op, lowering, op.getInput(), op.getPeer(), op.getTag());
  }

  static void lower(comm::RecvOp op, BufferLowering &lowering) {
    lowerMessage(op, lowering, op.getResult(), op.getPeer(), op.getTag());
  }
};

/// An all-reduce of nothing.
struct Barrier {
  static void lower(comm::BarrierOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    auto type = RankedTensorType::get({0}, b.getI8Type());
    Value nothing = lowering.allocate(type);
    kernel::CollectiveOp::create(b, nothing, nothing, op.getAxisSet(), type,
                                 CombinerAttr::get(b.getContext(), Combiner::Sum), nullptr, nullptr,
                                 nullptr, nullptr);
  }
};

struct BlackBox {
  static void lower(CustomCallOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    SmallVector<Value> buffers;
    for (Value input : op.getInputs())
      buffers.push_back(lowering.getBuffer(input));
    for (Value result : op.getResults())
      buffers.push_back(lowering.define(result));
    kernel::CallOp::create(b, op.getCallee(), buffers, getCalleeType(op));
  }
};

} // namespace

void attachCallLowering(MLIRContext &context) {
  attachLowering<Collective, comm::AllReduceOp, comm::AllGatherOp, comm::ReduceScatterOp,
                 comm::AllToAllOp, comm::BroadcastOp, comm::PermuteOp>(context);
  attachLowering<Message, comm::SendOp, comm::RecvOp>(context);
  attachLowering<Barrier, comm::BarrierOp>(context);
  attachLowering<BlackBox, CustomCallOp>(context);
}

} // namespace vmesh

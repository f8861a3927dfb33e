//===- CallLowering.cpp - Communication and black boxes, as calls of the runtime ===//

#include "OpLowering.h"
#include "SplitComplex.h"
#include "vmesh/Dialect/Comm/IR/CommOps.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace vmesh {
namespace {

/// Notes on the op that was built last what `op` was.
void explain(Operation *op, Builder &b) {
  auto given = op->getAttrOfType<StringAttr>("reason");
  std::string reason = given ? given.str() : "the program asks for it";
  Location source = op->getNumOperands() > 0 ? op->getOperand(0).getLoc() : op->getLoc();
  if (auto named = dyn_cast<NameLoc>(source); named && source != op->getLoc())
    reason += "; the value is " + named.getName().str();
  else if (describeLocation(source) != describeLocation(op->getLoc()))
    reason += "; the value comes from " + describeLocation(source);
  Operation *built = &*std::prev(b.getInsertionPoint());
  note::add(built, note::kKind, b.getStringAttr(op->getName().stripDialect()));
  note::add(built, note::kReason, b.getStringAttr(reason));
}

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
    explain(op, b);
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
    explain(op, lowering.getBuilder());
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
    explain(op, b);
  }
};

struct BlackBox {
  static void lower(CustomCallOp op, BufferLowering &lowering) {
    SmallVector<Value> buffers;
    for (Value input : op.getInputs())
      buffers.push_back(lowering.getBuffer(input));
    for (Value result : op.getResults())
      buffers.push_back(lowering.define(result));
    call(op, lowering, buffers, getCalleeType(op), {});
  }

  /// `counts` are the host's scalars.
  static void call(CustomCallOp op, BufferLowering &lowering, SmallVector<Value> buffers,
                   FunctionType type, ArrayRef<Value> counts) {
    Builder &b = lowering.getBuilder();
    if (op.takesBatches()) {
      Type list = RankedTensorType::get(std::ssize(counts), b.getI64Type());
      Value buffer =
          *buffers.insert(buffers.begin() + type.getNumInputs(), lowering.allocate(list));
      type = type.getWithArgsAndResults(type.getNumInputs(), list, {}, {});
      for (auto [place, count] : llvm::enumerate(counts))
        lowering.addKernel({}, 0, [&, place = place, count = count](KernelBuilder &kernel) {
          kernel.store(kernel.capture(count), b.getI64Type(), buffer,
                       scalar::index(kernel.getBuilder(), static_cast<int64_t>(place)));
        });
    }
    kernel::CallOp::create(b, op.getCallee(), buffers, type);
  }
};

} // namespace

static Type prependDims(Type example, ArrayRef<int64_t> sizes) {
  auto type = cast<RankedTensorType>(example);
  return type.clone(llvm::to_vector(llvm::concat<const int64_t>(sizes, type.getShape())));
}

bool lowerAsOneCall(Operation *any, BufferLowering &lowering) {
  auto loop = cast<BatchLoopOp>(any);
  Block &body = *loop.getBody();
  auto op = dyn_cast<CustomCallOp>(body.front());
  if (!op || !op.takesBatches() || op->getNextNode() != body.getTerminator() ||
      !llvm::equal(op.getResults(), body.getTerminator()->getOperands()) ||
      llvm::any_of(llvm::seq(body.getNumArguments()),
                   [&](unsigned input) { return !llvm::is_sorted(loop.getLoopsOf(input)); }))
    return false;

  Builder &b = lowering.getBuilder();
  FunctionType example = getCalleeType(op);
  SmallVector<Value> buffers, counts;
  SmallVector<Type> inputs, results;
  for (auto [input, type] : llvm::zip_equal(op.getInputs(), example.getInputs())) {
    unsigned number = cast<BlockArgument>(input).getArgNumber();
    SmallVector<int64_t> sizes(loop.getSizes().size(), 1);
    for (int64_t own : loop.getLoopsOf(number))
      sizes[own] = loop.getSizes()[own];
    buffers.push_back(lowering.getBuffer(loop.getInputs()[number]));
    inputs.push_back(prependDims(type, sizes));
  }
  for (auto [result, type] : llvm::zip_equal(loop.getResults(), example.getResults())) {
    buffers.push_back(lowering.define(result));
    results.push_back(prependDims(type, loop.getSizes()));
  }
  for (auto [position, size] : llvm::enumerate(loop.getSizes())) {
    Value &count = counts.emplace_back(scalar::index(b, size));
    if (loop.getCounts().empty())
      continue;
    Value real =
        lowering.loadScalar(lowering.getBuffer(loop.getCounts()[position]), b.getI64Type());
    count = arith::MaxSIOp::create(b, arith::MinSIOp::create(b, count, real), scalar::index(b, 0));
  }
  BlackBox::call(op, lowering, buffers, b.getFunctionType(inputs, results), counts);
  return true;
}

void attachCallLowering(MLIRContext &context) {
  attachLowering<Collective, comm::AllReduceOp, comm::AllGatherOp, comm::ReduceScatterOp,
                 comm::AllToAllOp, comm::BroadcastOp, comm::PermuteOp>(context);
  attachLowering<Message, comm::SendOp, comm::RecvOp>(context);
  attachLowering<Barrier, comm::BarrierOp>(context);
  attachLowering<BlackBox, CustomCallOp>(context);
}

} // namespace vmesh

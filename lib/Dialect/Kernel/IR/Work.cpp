//===- Work.cpp - What an op on buffers reads, writes and costs -----------===//

#include "vmesh/Dialect/Kernel/IR/Work.h"

#include "vmesh/Dialect/Comm/IR/CommOps.h"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

namespace vmesh::kernel {

int64_t getBytes(Value buffer) {
  return getNumElements(buffer) * getElementType(buffer).getIntOrFloatBitWidth() / 8;
}

double getTurns(Operation *op) {
  if (auto tiles = dyn_cast<TilesOp>(op))
    return static_cast<double>(tiles.getCount());
  auto turns = note::find<IntegerAttr>(op, note::kTurns);
  bool isLoop = op->getName().getStringRef() == "scf.while";
  return turns && isLoop ? turns.getValue().signedRoundToDouble() : 1;
}

static double multiply(ArrayRef<int64_t> sizes) {
  double product = 1;
  for (int64_t size : sizes)
    product *= static_cast<double>(size);
  return product;
}

/// The regions of loops and of tiles take the operands last.
static Value getInner(OpOperand &use) {
  Operation *op = use.getOwner();
  return op->getRegion(0).getArguments().take_back(op->getNumOperands())[use.getOperandNumber()];
}

static bool isWritten(OpOperand &use) {
  Operation *owner = use.getOwner();
  auto isAmongLast = [&](size_t count) {
    return use.getOperandNumber() + count >= owner->getNumOperands();
  };
  return TypeSwitch<Operation *, bool>(owner)
      .Case<LoopsOp, TilesOp>(
          [&](Operation *) { return llvm::any_of(getInner(use).getUses(), isWritten); })
      .Case([&](ViewOp op) { return llvm::any_of(op->getUses(), isWritten); })
      .Case([&](StoreOp) { return true; })
      .Case([&](ContractOp op) { return use.get() == op.getOut(); })
      .Case<AttentionOp, MatricesOp>([&](auto op) { return isAmongLast(op.getOutputs().size()); })
      .Case<MatmulOp, CollectiveOp, ScanOp, FftOp>([&](Operation *) { return isAmongLast(1); })
      .Case([&](SortOp) { return isAmongLast(2); })
      .Case([&](MessageOp op) { return !op.getIsSend(); })
      .Case<CallOp, LibraryOp>(
          [&](auto op) { return isAmongLast(op.getCalleeType().getNumResults()); })
      .Case([&](LaunchOp op) { return op.getWritten()[use.getOperandNumber()]; })
      .Default(false);
}

namespace {

/// Counts the scalar code of a nest. An op runs in the innermost loop that it depends on.
struct ScalarCode {
  explicit ScalarCode(LoopsOp op) { add(*op.getBody(), op.getSizes(), 1); }

  double flops = 0;
  /// For each buffer, how often it is read or written.
  DenseMap<Value, double> touched;
  bool checks = false;

private:
  void add(Block &block, ArrayRef<int64_t> sizes, double outer) {
    for (auto [index, size] : llvm::zip(block.getArguments(), sizes))
      times[index] = outer *= static_cast<double>(size);
    for (Operation &op : block) {
      double own = 1;
      op.walk([&](Operation *inner) {
        for (Value operand : inner->getOperands())
          own = std::max(own, times.lookup(operand));
      });
      bool isFloat = op.getNumResults() > 0 && op.getResult(0).getType().isFloat();
      if (auto reduction = dyn_cast<ReductionOpInterface>(op)) {
        flops += isFloat ? own * multiply(reduction.getSizes()) : 0;
        add(reduction.getTerms(), reduction.getSizes(), own);
      } else if (isa<LoadOp, StoreOp>(op)) {
        touched[op.getOperand(isa<StoreOp>(op))] += own;
      } else if (isFloat && op.getNumOperands() > 0 && !isa<CastOpInterface, arith::SelectOp>(op)) {
        flops += own;
      }
      for (Value result : op.getResults())
        times[result] = own;
      checks |= isa<CheckOp>(op);
    }
  }

  DenseMap<Value, double> times;
};

} // namespace

static double countFlops(ContractOp op) {
  double flops = 2 * multiply(op.getSizes());
  // The matrices of a ragged product share its rows, or its depth.
  if (op.getStarts())
    flops /= std::max(1.0, multiply(op.getSizes().take_front(op.getCounts()[ContractOp::Batch])));
  return op.getUpper() ? flops / 2 : flops;
}

static double countFlops(AttentionOp op) {
  ArrayRef<int64_t> widths = op.getSizes().take_back(2);
  int64_t perScore = op.getSaved().empty() ? widths[0] + widths[1] : 3 * widths[0] + 2 * widths[1];
  return 2 * multiply(op.getSizes().drop_back(2)) * static_cast<double>(perScore);
}

static double countFlops(FftOp op) {
  return 5 * multiply({op.getSizes()[0], op.getLength(), op.getSizes()[2]}) *
         std::log2(std::max<int64_t>(op.getLength(), 1));
}

static double countFlops(MatricesOp op) {
  return multiply(op.getSizes()) * static_cast<double>(op.getSizes()[1]);
}

static void addKernel(Operation *any, Work &work) {
  DenseMap<Value, double> touched;
  TypeSwitch<Operation *>(any)
      .Case([&](LoopsOp op) {
        ScalarCode code(op);
        work.flops = code.flops;
        work.keepsItsPlace = code.checks;
        touched = std::move(code.touched);
      })
      .Case<ContractOp, AttentionOp, FftOp, MatricesOp>(
          [&](auto op) { work.flops = countFlops(op); })
      .Case([&](MatmulOp op) { work.flops = 2 * multiply(op.getSizes()); })
      .Case([&](LibraryOp op) { work.flops = op.getFlops().convertToDouble(); })
      .Case([&](LaunchOp op) {
        auto flops = note::find<FloatAttr>(op, note::kFlops);
        work.flops = flops ? flops.getValueAsDouble() : 0;
      });
  auto contract = dyn_cast<ContractOp>(any);
  if (contract ? contract.getInBf16()
               : isa<MatmulOp, AttentionOp, LibraryOp>(any) &&
                     isHalfWidthFloat(getElementType(any->getOperand(0))))
    work.halfFlops = work.flops;
  if (note::find<UnitAttr>(any, note::kAgain))
    work.flopsAgain = work.flops;

  for (OpOperand &use : any->getOpOperands()) {
    if (!isa<MemRefType>(use.get().getType()) || isa<ViewOp, memref::ViewOp>(any))
      continue;
    auto elements = static_cast<double>(getNumElements(use.get()));
    double used = isa<LoopsOp>(any)  ? touched.lookup(getInner(use))
                  : isa<LoadOp>(any) ? 1
                                     : elements;
    work.bytes += std::min(used, elements) * getElementType(use.get()).getIntOrFloatBitWidth() / 8;
  }
  work.communicates = isa<CollectiveOp, MessageOp>(any);
  // A collective of nothing is a barrier.
  work.keepsItsPlace |= isa<MessageOp, CallOp, FailOp, MarkOp, IsRunningOp>(any) ||
                        (isa<CollectiveOp>(any) && work.bytes == 0);
}

Traffic::Traffic(Operation *any, const MeshShape &mesh)
    : sentBytes(static_cast<double>(getBytes(any->getOperand(0)))) {
  if (auto message = dyn_cast<MessageOp>(any)) {
    axes = message.getAxes();
    input = message.getMessageType();
    sentBytes *= message.getIsSend();
    return;
  }
  auto op = cast<CollectiveOp>(any);
  axes = op.getAxes();
  input = op.getInputType();
  comm::Exchange exchange{op.getSplitDim(), op.getConcatDim(), op.getCombiner(), op.getRoot(),
                          op.getShift()};
  sentBytes *= exchange.getShareSent(mesh.getGroupSize(axes));
}

Work::Work(Operation *op) {
  llvm::SmallSetVector<Value, 8> used, written;
  for (OpOperand &use : op->getOpOperands())
    if (isa<MemRefType>(use.get().getType()))
      (isWritten(use) ? written : used).insert(use.get());
  // The steps that stand in for a library touch its buffers alone, and are not expected to run.
  if (isa<LibraryOp>(op) || (!holdsSteps(op) && !isa<TilesOp>(op))) {
    addKernel(op, *this);
  } else {
    double turns = getTurns(op);
    keepsItsPlace = holdsSteps(op);
    auto isOuter = [&](Value buffer) {
      return !op->isAncestor(buffer.getParentRegion()->getParentOp());
    };
    for (Region &region : op->getRegions()) {
      for (Operation &step : region.getOps()) {
        Work inner(&step);
        used.insert_range(llvm::make_filter_range(inner.reads, isOuter));
        written.insert_range(llvm::make_filter_range(inner.writes, isOuter));
        flops += turns * inner.flops;
        halfFlops += turns * inner.halfFlops;
        flopsAgain += turns * inner.flopsAgain;
        bytes += turns * inner.bytes;
        communicates |= inner.communicates;
      }
    }
  }
  used.set_subtract(written);
  reads.assign(used.begin(), used.end());
  writes.assign(written.begin(), written.end());
}

} // namespace vmesh::kernel

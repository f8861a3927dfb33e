//===- RegionLowering.cpp - Loops and branches around kernels -------------===//
//
// A result of a region op has one buffer, made before the op, into which its regions copy.
//
//===----------------------------------------------------------------------===//

#include "OpLowering.h"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace vmesh {
namespace {

struct BatchLoop {
  static LogicalResult lower(BatchLoopOp op, BufferLowering &lowering) {
    if (lowerAsOneCall(op, lowering))
      return success();
    Builder &b = lowering.getBuilder();
    SmallVector<Value> outputs, index;
    for (Value result : op.getResults())
      outputs.push_back(lowering.define(result));
    OpBuilder::InsertionGuard guard(b);
    for (auto [position, size] : llvm::enumerate(op.getSizes())) {
      Value count = scalar::index(b, size);
      if (!op.getCounts().empty())
        count = arith::MinSIOp::create(
            b, count,
            lowering.loadScalar(lowering.getBuffer(op.getCounts()[position]), b.getI64Type()));
      auto loop = scf::ForOp::create(b, scalar::index(b, 0), count, scalar::index(b, 1));
      b.setInsertionPointToStart(loop.getBody());
      index.push_back(loop.getInductionVar());
    }
    auto getStart = [&](ArrayRef<int64_t> loops, int64_t exampleElements) -> Value {
      auto at = llvm::map_to_vector(loops, [&](int64_t loop) { return index[loop]; });
      auto sizes = llvm::map_to_vector(loops, [&](int64_t loop) { return op.getSizes()[loop]; });
      return arith::MulIOp::create(b, scalar::linearize(b, at, sizes),
                                   scalar::index(b, exampleElements));
    };

    for (auto [number, input, example] :
         llvm::enumerate(op.getInputs(), op.getBody()->getArguments())) {
      Value whole = lowering.getBuffer(input);
      int64_t count = getNumElements(example);
      if (SmallVector<int64_t> loops = op.getLoopsOf(number); !loops.empty())
        lowering.copy(whole, lowering.define(example), count, getStart(loops, count));
      else
        lowering.bind(example, whole, /*isOwned=*/false);
    }
    FailureOr<SmallVector<Value>> results = lowering.lower(*op.getBody());
    if (failed(results))
      return failure();
    auto allLoops = llvm::to_vector(llvm::seq(std::ssize(index)));
    for (auto [example, output] : llvm::zip_equal(*results, outputs))
      lowering.copy(example, output, getNumElements(example), {},
                    getStart(allLoops, getNumElements(example)));
    return success();
  }
};

struct Branch {
  static LogicalResult lower(IfOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    auto outputs =
        llvm::map_to_vector(op.getResults(), [&](Value result) { return lowering.define(result); });
    Value condition = lowering.loadScalar(lowering.getBuffer(op.getCondition()), b.getI1Type());
    auto branch = scf::IfOp::create(b, condition, /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(b);
    for (auto [region, target] : llvm::zip_equal(op->getRegions(), branch->getRegions())) {
      b.setInsertionPointToStart(&target.front());
      FailureOr<SmallVector<Value>> results = lowering.lower(region.front());
      if (failed(results))
        return failure();
      for (auto [result, output] : llvm::zip_equal(*results, outputs))
        lowering.copy(result, output, getNumElements(output));
    }
    return success();
  }
};

struct Routine {
  static LogicalResult lower(kernel::RoutineOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    SmallVector<Value> buffers;
    for (auto [input, argument] : llvm::zip_equal(op.getInputs(), op.getBody()->getArguments()))
      lowering.bind(argument, buffers.emplace_back(lowering.getBuffer(input)), /*isOwned=*/false);
    for (Value result : op.getResults())
      buffers.push_back(lowering.define(result));
    auto call = kernel::LibraryOp::create(
        b, op.getRoutineAttr(), op.getOptionsAttr(), buffers,
        TypeAttr::get(b.getFunctionType(op.getOperandTypes(), op.getResultTypes())),
        op.getFlopsAttr());
    OpBuilder::InsertionGuard guard(b);
    b.createBlock(&call.getRegion());
    FailureOr<SmallVector<Value>> results = lowering.lower(*op.getBody());
    if (failed(results))
      return failure();
    for (auto [result, output] :
         llvm::zip_equal(*results, ArrayRef(buffers).drop_front(op.getNumOperands()))) {
      if (auto own = result.getDefiningOp<memref::AllocOp>(); own && call->isAncestor(own)) {
        std::replace(results->begin(), results->end(), Value(own), output);
        own.replaceAllUsesWith(output);
        own.erase();
      } else {
        lowering.copy(result, output, getNumElements(output));
      }
    }
    kernel::EndOp::create(b, ValueRange());
    return success();
  }
};

struct Loop {
  static void describeReads(WhileOp op, Reads &reads) {
    for (Value input : op.getInputs())
      reads.fromBuffer(input, /*mayOverwrite=*/true);
  }

  static LogicalResult lower(WhileOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    SmallVector<Value> carried;
    for (auto [input, argument, result] :
         llvm::zip_equal(op.getInputs(), op.getBody()->getArguments(), op.getResults())) {
      // It carries a value in the buffer that it came in, if nothing else needs that.
      Value buffer = lowering.getBuffer(input);
      if (llvm::is_contained(lowering.getPlan().getOverwritable(op), input) &&
          lowering.isOwner(input) && llvm::count(op.getInputs(), input) == 1)
        lowering.bind(result, buffer, /*isOwned=*/true);
      else
        lowering.copy(buffer, lowering.define(result), getNumElements(input));
      carried.push_back(lowering.getBuffer(result));
      lowering.bind(argument, carried.back(), /*isOwned=*/true);
    }

    auto loop = scf::WhileOp::create(b, TypeRange(), ValueRange());
    OpBuilder::InsertionGuard guard(b);
    b.createBlock(&loop.getBefore());
    Value isRunning = kernel::IsRunningOp::create(b, b.getI1Type());
    scf::ConditionOp::create(
        b, arith::AndIOp::create(b, isRunning, lowering.loadScalar(carried[0], b.getI1Type())),
        ValueRange());
    b.createBlock(&loop.getAfter());
    FailureOr<SmallVector<Value>> next = lowering.lower(*op.getBody());
    if (failed(next))
      return failure();
    // Values that change places must all be read before any is overwritten.
    for (auto [value, own, result] : llvm::zip_equal(*next, carried, op.getResults())) {
      if (value == own || !llvm::is_contained(carried, value))
        continue;
      Value aside = lowering.allocate(result.getType());
      lowering.copy(std::exchange(value, aside), aside, getNumElements(own));
    }
    for (auto [value, own] : llvm::zip_equal(*next, carried))
      if (value != own)
        lowering.copy(value, own, getNumElements(own));
    scf::YieldOp::create(b);
    return success();
  }
};

} // namespace

void attachRegionLowering(MLIRContext &context) {
  attachLowering<BatchLoop, BatchLoopOp>(context);
  attachLowering<Branch, IfOp>(context);
  attachLowering<Routine, kernel::RoutineOp>(context);
  attachLowering<Loop, WhileOp>(context);
}

} // namespace vmesh

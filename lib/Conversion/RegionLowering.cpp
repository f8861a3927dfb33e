//===- RegionLowering.cpp - Loops and branches around kernels -------------===//
//
// A result of a region op has one buffer, made before the op, into which its regions copy.
//
//===----------------------------------------------------------------------===//

#include "BufferLowering.h"

#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace vmesh {

LogicalResult BufferLowering::lowerBatchLoop(BatchLoopOp op) {
  SmallVector<Value> outputs, index;
  for (Value result : op.getResults())
    outputs.push_back(define(result));
  OpBuilder::InsertionGuard guard(b);
  for (auto [position, size] : llvm::enumerate(op.getSizes())) {
    Value count = scalar::index(b, size);
    if (!op.getCounts().empty())
      count = arith::MinSIOp::create(
          b, count, loadScalar(lowered.lookup(op.getCounts()[position]), b.getI64Type()));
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
    Value whole = lowered.lookup(input);
    int64_t count = getNumElements(example);
    if (SmallVector<int64_t> loops = op.getLoopsOf(number); !loops.empty())
      copy(whole, define(example), count, getStart(loops, count));
    else
      bind(example, whole, /*isOwned=*/false);
  }
  FailureOr<SmallVector<Value>> results = lower(*op.getBody());
  if (failed(results))
    return failure();
  auto allLoops = llvm::to_vector(llvm::seq(std::ssize(index)));
  for (auto [example, output] : llvm::zip_equal(*results, outputs))
    copy(example, output, getNumElements(example), {}, getStart(allLoops, getNumElements(example)));
  return success();
}

LogicalResult BufferLowering::lowerIf(IfOp op) {
  auto outputs = llvm::map_to_vector(op.getResults(), [&](Value result) { return define(result); });
  Value condition = loadScalar(lowered.lookup(op.getCondition()), b.getI1Type());
  auto branch = scf::IfOp::create(b, condition, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  for (auto [region, target] : llvm::zip_equal(op->getRegions(), branch->getRegions())) {
    b.setInsertionPointToStart(&target.front());
    FailureOr<SmallVector<Value>> results = lower(region.front());
    if (failed(results))
      return failure();
    for (auto [result, output] : llvm::zip_equal(*results, outputs))
      copy(result, output, getNumElements(output));
  }
  return success();
}

LogicalResult BufferLowering::lowerWhile(WhileOp op) {
  SmallVector<Value> carried;
  for (auto [input, argument, result] :
       llvm::zip_equal(op.getInputs(), op.getBody()->getArguments(), op.getResults())) {
    // It carries a value in the buffer that it came in, if nothing else needs that.
    Value buffer = lowered.lookup(input);
    if (llvm::is_contained(plan.getOverwritable(op), input) && owners.contains(input) &&
        llvm::count(op.getInputs(), input) == 1)
      bind(result, buffer, /*isOwned=*/true);
    else
      copy(buffer, define(result), getNumElements(input));
    carried.push_back(lowered.lookup(result));
    bind(argument, carried.back(), /*isOwned=*/true);
  }

  auto loop = scf::WhileOp::create(b, TypeRange(), ValueRange());
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&loop.getBefore());
  Value isRunning = kernel::IsRunningOp::create(b, b.getI1Type());
  scf::ConditionOp::create(
      b, arith::AndIOp::create(b, isRunning, loadScalar(carried[0], b.getI1Type())), ValueRange());
  b.createBlock(&loop.getAfter());
  FailureOr<SmallVector<Value>> next = lower(*op.getBody());
  if (failed(next))
    return failure();
  // Values that change places must all be read before any is overwritten.
  for (auto [value, own, result] : llvm::zip_equal(*next, carried, op.getResults())) {
    if (value == own || !llvm::is_contained(carried, value))
      continue;
    Value aside = allocate(result.getType());
    copy(std::exchange(value, aside), aside, getNumElements(own));
  }
  for (auto [value, own] : llvm::zip_equal(*next, carried))
    if (value != own)
      copy(value, own, getNumElements(own));
  scf::YieldOp::create(b);
  return success();
}

} // namespace vmesh

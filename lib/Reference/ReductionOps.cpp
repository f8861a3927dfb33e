//===- ReductionOps.cpp - Ops that combine along dims ---------------------===//
//
// Each op is a nest of loops: first one for each dim of the result, and then the reduced ones.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/ReductionOps.h"
#include "Arithmetic.h"
#include "Evaluator.h"
#include "LoopNest.h"
#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"

namespace vmesh::reference {

static double countReduced(const Tensor &input, ArrayRef<int64_t> dims) {
  double count = 1;
  for (int64_t dim : dims)
    count *= static_cast<double>(input.getShape()[dim]);
  return count;
}

/// The average of no elements is 0 / 0, which is NaN, as in PyTorch.
static void evaluate(Evaluator &eval, ReduceOp op) {
  Tensor input = eval.get(op.getInput()), result = eval.get(op.getResult());
  Combiner combiner = op.getCombiner();
  double count = countReduced(input, op.getDims());
  input.visitWideType([&]<typename T>(T) {
    T identity = getIdentity<T>(combiner, input.getElementType());
    forEachGroup(input, op.getDims(), [&](int64_t i, auto forEachElement) {
      T total = identity;
      forEachElement([&](int64_t at) { total = combine(combiner, total, input.get<T>(at)); });
      result.set(i, finish(combiner, total, count));
    });
  });
}

static void evaluate(Evaluator &eval, VarMeanOp op) {
  Tensor input = eval.get(op.getInput());
  Tensor variances = eval.get(op.getVar()), means = eval.get(op.getMean());
  double count = countReduced(input, op.getDims());
  double divisor = std::max(count - op.getCorrection(), 0.0);
  forEachGroup(input, op.getDims(), [&](int64_t i, auto forEachElement) {
    double squares = 0, mean = computeMean(count, [&](auto add) {
                          forEachElement([&](int64_t at) { add(input.get<double>(at)); });
                        });
    forEachElement([&](int64_t at) {
      double distance = input.get<double>(at) - mean;
      squares += distance * distance;
    });
    variances.set(i, squares / divisor);
    means.set(i, mean);
  });
}

namespace {
/// An operand of a contraction, with wide elements and the summed dims last. That makes the
/// innermost loop a dot product of two plain arrays, which a large matmul needs to be bearable.
struct PackedOperand {
  Tensor rows;
  /// Where the row starts, for each loop of the result.
  Dims strides;
};
} // namespace

/// Dim `d` of `operand` follows loop `loops[d]`.
static FailureOr<PackedOperand> pack(Evaluator &eval, Operation *op, const Tensor &operand,
                                     ArrayRef<int64_t> loops, size_t numKept, size_t numLoops) {
  Shape sizes(numLoops, 1);
  for (auto [loop, size] : llvm::zip_equal(loops, operand.getShape()))
    sizes[loop] = size;
  FailureOr<Tensor> rows =
      eval.allocate(op, ArrayType{getWideType(operand.getElementType()), sizes});
  if (failed(rows))
    return failure();
  operand.visitWideType([&]<typename T>(T) {
    forEachPosition(
        sizes, [&](int64_t i, int64_t from) { rows->set(i, operand.get<T>(from)); },
        getStrides(operand.getShape(), loops, numLoops));
  });
  return PackedOperand{*rows, getStrides(sizes, countFrom(0, numKept), numKept)};
}

static LogicalResult contract(Evaluator &eval, Operation *op, ArrayRef<int64_t> lhsLoops,
                              ArrayRef<int64_t> rhsLoops, size_t numLoops) {
  Tensor result = eval.get(op->getResult(0));
  size_t numKept = result.getNdim();
  FailureOr<PackedOperand> lhs =
      pack(eval, op, eval.get(op->getOperand(0)), lhsLoops, numKept, numLoops);
  if (failed(lhs))
    return failure();
  FailureOr<PackedOperand> rhs =
      pack(eval, op, eval.get(op->getOperand(1)), rhsLoops, numKept, numLoops);
  if (failed(rhs))
    return failure();

  int64_t length = countElements(lhs->rows.getShape().drop_front(numKept));
  result.visitWideType([&]<typename T>(T) {
    const auto *a = reinterpret_cast<const T *>(lhs->rows.data());
    const auto *b = reinterpret_cast<const T *>(rhs->rows.data());
    auto dot = [&](int64_t i, int64_t inLhs, int64_t inRhs) {
      T sum = 0;
      for (int64_t k = 0; k < length; ++k)
        sum = add(sum, multiply(a[inLhs + k], b[inRhs + k]));
      result.set(i, sum);
    };
    forEachPosition(result.getShape(), dot, lhs->strides, rhs->strides);
  });
  return success();
}

static LogicalResult evaluate(Evaluator &eval, ContractOp op) {
  Einsum einsum = op.getEinsum();
  std::string letters = einsum.result;
  auto findLoops = [&](StringRef term) {
    Dims loops;
    for (char letter : term) {
      if (!llvm::is_contained(letters, letter))
        letters += letter;
      loops.push_back(static_cast<int64_t>(letters.find(letter)));
    }
    return loops;
  };
  Dims lhsLoops = findLoops(einsum.lhs), rhsLoops = findLoops(einsum.rhs);
  return contract(eval, op, lhsLoops, rhsLoops, letters.size());
}

/// The loops are the batch dims, the rows and columns unless an operand is a vector, and the sum.
static LogicalResult evaluate(Evaluator &eval, MatmulOp op) {
  int64_t lhsNdim = getNdim(op.getLhs()), rhsNdim = getNdim(op.getRhs());
  int64_t summed = getNdim(op.getResult());
  int64_t numBatch = summed - (lhsNdim > 1) - (rhsNdim > 1);
  auto getLoops = [&](int64_t ndim, std::initializer_list<int64_t> matrix) {
    if (ndim == 1)
      return Dims{summed};
    Dims loops = countFrom(numBatch - (ndim - 2), ndim - 2);
    loops.append(matrix);
    return loops;
  };
  return contract(eval, op, getLoops(lhsNdim, {numBatch, summed}),
                  getLoops(rhsNdim, {summed, summed - 1}), summed + 1);
}

void addReductionOps(OpTable &table) {
  table.add<ReduceOp>(evaluate);
  table.add<VarMeanOp>(evaluate);
  table.add<ContractOp>(evaluate);
  table.add<MatmulOp>(evaluate);
}

} // namespace vmesh::reference

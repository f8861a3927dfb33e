//===- MatrixOps.cpp - Factorisations and triangular solves ---------------===//
//
// Each decomposes into a `repeat` with a turn for each element of the diagonal. A turn works on the
// whole batch, and masks off the part of a matrix that is done.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/MatrixOps.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/ReductionOps.h"

namespace vmesh {

/// `dims` has a letter for each dim of each tensor that follows the batch. Only `p` can be split.
static SignatureBuilder describeMatrices(Operation *op, ArrayRef<StringRef> dims) {
  int64_t batch = getNdim(op->getOperand(0)) - 2;
  SignatureBuilder sig(op);
  sig.parallelInAll(batch);
  for (char letter : {'m', 'n', 'k', 'p'}) {
    if (llvm::none_of(dims, [&](StringRef own) { return own.contains(letter); }))
      continue;
    letter == 'p' ? sig.parallel() : sig.whole();
    for (auto [tensor, own] : llvm::enumerate(dims))
      for (auto [dim, name] : llvm::enumerate(own))
        if (auto at = batch + static_cast<int64_t>(dim); name == letter)
          tensor < op->getNumOperands() ? sig.operand(tensor, at)
                                        : sig.result(tensor - op->getNumOperands(), at);
  }
  return sig;
}

static LogicalResult verifyMatrices(Operation *op, ArrayRef<StringRef> dims) {
  Value first = op->getOperand(0);
  // cholesky_c1, lu_c1, qr_c1, triangular_solve_c1
  if (getByteWidth(getElementType(first)) < 4)
    return op->emitOpError() << "needs f32 or f64, but got " << first.getType();
  // cholesky_c2, lu_c2, qr_c2, triangular_solve_c2
  int64_t batch = std::max<int64_t>(getNdim(first) - 2, 0);
  for (auto [tensor, own] :
       llvm::zip_equal(llvm::concat<Value>(op->getOperands(), op->getResults()), dims))
    if (failed(verifyNdim(op, own.size() == 2 ? "matrices" : "pivots", tensor,
                          batch + std::ssize(own))))
      return failure();
  if (failed(verifyFactorSizes(op, describeMatrices(op, dims).build())))
    return failure();
  int64_t lesser = std::min(getShape(first)[batch], getShape(first)[batch + 1]);
  for (auto [result, own] : llvm::zip_equal(op->getResults(), dims.take_back(op->getNumResults())))
    if (own.contains('k') && !mayBeEqual(getShape(result)[batch + own.find('k')], lesser))
      return op->emitOpError() << "has a diagonal of " << lesser << ", but gives "
                               << result.getType();
  return success();
}

namespace {

/// One turn of an elimination. A row or a column keeps both dims, and so broadcasts.
struct Step {
  Step(Expr matrix, Expr at)
      : at(at), rows(matrix.ndim() - 2), columns(rows + 1),
        i(Expr::arange(at.getBuilder(), matrix.shape()[rows]).unsqueeze(1)),
        j(Expr::arange(at.getBuilder(), matrix.shape()[columns])) {}

  Expr rowOf(Expr x) const { return x.sliceFrom(rows, at, 1); }
  Expr columnOf(Expr x) const { return x.sliceFrom(columns, at, 1); }
  Expr reduceRows(Expr x, Combiner combiner = Combiner::Sum) const {
    return x.reduce(combiner, rows).unsqueeze(rows);
  }

  Expr at;
  int64_t rows, columns;
  /// The index of each row, and of each column.
  Expr i, j;
};

} // namespace

static int64_t countDiagonal(Value matrix) {
  return *llvm::min_element(getShape(matrix).take_back(2));
}

static SmallVector<Value> makeZeros(Builder &b, Operation *op) {
  return llvm::map_to_vector(op->getResults(), [&](Value result) -> Value {
    return Expr::full(b, getShape(result), getElementType(result), b.getI64IntegerAttr(0));
  });
}

static const std::array<StringRef, 2> kCholesky = {"nn", "nn"};
LogicalResult CholeskyOp::verify() { return verifyMatrices(*this, kCholesky); }
Signature CholeskyOp::getSignature() { return describeMatrices(*this, kCholesky).build(); }

SmallVector<Value> CholeskyOp::decompose(Builder &b) {
  if (countDiagonal(*this) == 0)
    return makeZeros(b, *this);
  auto step = [](Expr turn, ArrayRef<Expr> carried) -> SmallVector<Expr> {
    Expr a = carried[0];
    Step s(a, turn);
    Expr column = s.columnOf(a), root = s.rowOf(column).apply<SqrtOp>();
    Expr l = select(turn < s.i, column / root, select(s.i.equals(turn), root, 0));
    return {
        select(s.j < turn, a, select(s.j.equals(turn), l, a - l * l.moveDim(s.rows, s.columns)))};
  };
  return {repeat(b, countDiagonal(*this), Expr(b, getInput()), step)[0]};
}

static const std::array<StringRef, 3> kLu = {"mn", "mn", "k"};
LogicalResult LuOp::verify() { return verifyMatrices(*this, kLu); }
Signature LuOp::getSignature() { return describeMatrices(*this, kLu).build(); }

SmallVector<Value> LuOp::decompose(Builder &b) {
  if (countDiagonal(getInput()) == 0)
    return makeZeros(b, *this);
  auto step = [&](Expr turn, ArrayRef<Expr> carried) -> SmallVector<Expr> {
    Expr a = carried[0];
    Step s(a, turn);
    Expr sizes =
        select(s.i >= turn, s.columnOf(a).apply<AbsOp>(), -1).reshape(a.shape().drop_back());
    auto each = RankedTensorType::get(a.shape().drop_back(2), a.element());
    Expr chosen(
        b, ExtremumOp::create(b, each, each.clone(b.getI64Type()), Combiner::Max, sizes, s.rows)
               .getIndices());
    Expr isChosen = s.i.equals(chosen.unsqueeze(s.rows).unsqueeze(s.rows));
    Expr row = s.reduceRows(select(isChosen, a, 0)), pivot = s.columnOf(row);
    a = select(s.i.equals(turn), row, select(isChosen, s.rowOf(a), a));
    Expr column = s.columnOf(a), l = select(pivot.equals(0), column, column / pivot);
    return {select((turn < s.i) & (s.j >= turn), select(s.j.equals(turn), l, a - l * row), a),
            chosen};
  };
  SmallVector<Expr> results = repeat(b, countDiagonal(getInput()), Expr(b, getInput()), step);
  return {results[0], results[1].moveDim(0, results[1].ndim() - 1)};
}

static const std::array<StringRef, 3> kQr = {"mn", "mk", "kn"};
LogicalResult QrOp::verify() { return verifyMatrices(*this, kQr); }
Signature QrOp::getSignature() { return describeMatrices(*this, kQr).build(); }

SmallVector<Value> QrOp::decompose(Builder &b) {
  int64_t count = countDiagonal(getInput());
  if (count == 0)
    return makeZeros(b, *this);
  // A reflection is I - tau v v^T. The column is scaled, so that its squares stay in range.
  auto reduce = [](Expr turn, ArrayRef<Expr> carried) -> SmallVector<Expr> {
    Expr a = carried[0];
    Step s(a, turn);
    Expr column = s.columnOf(a), first = s.rowOf(column), below = select(turn < s.i, column, 0);
    Expr most = s.reduceRows(below.apply<AbsOp>(), Combiner::Max), isDone = most.equals(0);
    Expr unit = max(most, first.apply<AbsOp>());
    auto square = [&](Expr x) { return (x / unit) * (x / unit); };
    Expr length = (square(first) + s.reduceRows(square(below))).apply<SqrtOp>() * unit;
    Expr diagonal = select(isDone, first, select(first < 0, length, -length));
    Expr tau = select(isDone, a.scalar(0), (diagonal - first) / diagonal);
    Expr v =
        select(s.i.equals(turn), a.scalar(1), select(isDone, below, below / (first - diagonal)));
    Expr reflected = a - tau * v * s.reduceRows(v * a);
    Expr next = select(s.j.equals(turn), select(s.i.equals(turn), diagonal, 0), reflected);
    return {select((s.i >= turn) & (s.j >= turn), next, a), v, tau};
  };
  SmallVector<Expr> reduced = repeat(b, count, Expr(b, getInput()), reduce);
  auto expand = [&](Expr turn, ArrayRef<Expr> carried) -> SmallVector<Expr> {
    Step s(carried[0], turn.scalar(count - 1) - turn);
    auto pick = [&](Expr all) {
      return all.sliceFrom(0, s.at, 1).reshape(all.shape().drop_front());
    };
    Expr v = pick(reduced[1]);
    return {carried[0] - pick(reduced[2]) * v * s.reduceRows(v * carried[0])};
  };
  ArrayRef<int64_t> shape = getShape(getQ());
  int64_t rows = std::ssize(shape) - 2;
  Expr eye = Expr::iota(b, shape, rows).equals(Expr::iota(b, shape, rows + 1));
  return {repeat(b, count, eye.cast(getElementType(getQ())), expand)[0],
          reduced[0].slice(rows, 0, count)};
}

static const std::array<StringRef, 3> kSolve = {"nn", "np", "np"};
LogicalResult TriangularSolveOp::verify() { return verifyMatrices(*this, kSolve); }
Signature TriangularSolveOp::getSignature() { return describeMatrices(*this, kSolve).build(); }

SmallVector<Value> TriangularSolveOp::decompose(Builder &b) {
  int64_t count = countDiagonal(getMatrix());
  if (count == 0)
    return makeZeros(b, *this);
  auto step = [&](Expr turn, ArrayRef<Expr> carried) -> SmallVector<Expr> {
    Expr x = carried[0];
    Step s(x, getUpper() ? turn.scalar(count - 1) - turn : turn);
    Expr column = s.columnOf(Expr(b, getMatrix()));
    Expr row = getUnit() ? s.rowOf(x) : s.rowOf(x) / s.rowOf(column);
    return {select(getUpper() ? s.i < s.at : s.at < s.i, x - column * row,
                   select(s.i.equals(s.at), row, x))};
  };
  return {repeat(b, count, Expr(b, getRhs()), step)[0]};
}

} // namespace vmesh

//===- FourierOps.cpp - The discrete Fourier transform --------------------===//

#include "vmesh/Dialect/VMesh/IR/FourierOps.h"
#include "DimAttributes.h"
#include "Verification.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"

#include <numbers>

namespace vmesh {

LogicalResult FftOp::verify() {
  if (failed(verifyAlongDim(*this))) // fft_c1
    return failure();
  int64_t longest = std::max(getShape(getInput())[getDim()], getShape(*this)[getDim()]);
  if (getLength() < std::max<int64_t>(longest, 1) || getLength() > 1 << 24) // fft_c2
    return emitOpError() << "needs a length from 1 up to 2^24, and no tensor longer along the dim";
  if (getPartType(getElementType(getInput())) != getPartType(getElementType(*this))) // fft_c3
    return emitOpError() << "needs an input of the result's element type, or that of its parts";
  return success();
}

Signature FftOp::getSignature() {
  SignatureBuilder sig(*this);
  sig.parallelInAll(getNdim(*this), getDim());
  return sig.decomposed().operand(0, getDim()).decomposed().result(0, getDim()).linearIn(0).build();
}

SmallVector<Value> FftOp::rebuild(const Batch &batch) { return rebuildWithDim(*this, batch); }
SmallVector<Value> FftOp::unmerge(const Unmerged &fine) { return unmergeWithDim(*this, fine); }

namespace {

/// Transforms along the last dim.
struct Transform {
  /// Up to this length a product with the transform's matrix is faster than two shorter transforms.
  static constexpr int64_t kLongestMatrix = 128;

  /// exp(-2 pi i turns / length), or its conjugate. Those that are real are exactly so.
  Expr getRoots(Expr turns, int64_t length, bool isConjugate) const {
    turns = turns - turns / length * length;
    Expr angle = turns.cast(b.getF64Type()) * ((isConjugate ? 2 : -2) * std::numbers::pi / length);
    Expr sine =
        select(turns.equals(0) | (turns * 2).equals(length), angle.scalar(0), angle.apply<SinOp>());
    Type part = getPartType(element);
    return {b, ComplexExpr{angle.apply<CosOp>().cast(part), sine.cast(part)}.join()};
  }

  Expr getMatrix(int64_t rows, int64_t columns, int64_t length) const {
    return getRoots(Expr::arange(b, rows).unsqueeze(1) * Expr::arange(b, columns), length,
                    isInverse);
  }

  static Expr resize(Expr x, int64_t size) {
    return x.pad(x.ndim() - 1, 0, size - x.shape().back());
  }

  static Expr reshapeLast(Expr x, size_t count, ArrayRef<int64_t> sizes) {
    return x.reshape(
        llvm::to_vector(llvm::concat<const int64_t>(x.shape().drop_back(count), sizes)));
  }

  /// The first `count` terms, by an op of their own, for which a target may have a kernel.
  Expr run(Expr x, int64_t dim, int64_t length, int64_t count) const {
    SmallVector<int64_t> shape(x.shape());
    shape[dim] = count;
    return {b, FftOp::create(b, RankedTensorType::get(shape, element), x, dim, length, isInverse)};
  }

  Expr decompose(Expr x, int64_t length, int64_t count) const {
    int64_t last = x.ndim() - 1;
    if (length <= kLongestMatrix || last + 2 >= kMaxNdim) {
      std::string batch = getBatchLetters(last);
      return contract({batch + "j", "jk", batch + "k"}, x.cast(element),
                      getMatrix(x.shape().back(), count, length));
    }
    auto rows = static_cast<int64_t>(std::sqrt(length));
    while (length % rows != 0)
      --rows;
    if (rows == 1)
      return convolve(x.cast(element), length, count);
    // Cooley and Tukey: down the columns, a twist, and then along the rows.
    int64_t columns = length / rows;
    Expr down = run(reshapeLast(resize(x, length), 1, {rows, columns}), last, rows, rows);
    Expr along = run(down * getMatrix(rows, columns, length), last + 1, columns,
                     llvm::divideCeilSigned(count, rows));
    return resize(reshapeLast(along.moveDim(last, last + 1), 2, rows * along.shape().back()),
                  count);
  }

  /// Bluestein: since 2 j k = j^2 + k^2 - (k - j)^2, a prime length is a convolution of any other.
  Expr convolve(Expr x, int64_t length, int64_t count) const {
    auto room = static_cast<int64_t>(llvm::PowerOf2Ceil(2 * length));
    auto getChirp = [&](Expr j, bool isConjugate) {
      return getRoots(j * j, 2 * length, isConjugate);
    };
    Transform forward{b, element, false}, backward{b, element, true};
    int64_t last = x.ndim() - 1;
    Expr j = Expr::arange(b, room);
    Expr filter = forward.run(getChirp(min(j, j.scalar(room) - j), !isInverse), 0, room, room);
    Expr terms =
        forward.run(x * getChirp(Expr::arange(b, x.shape().back()), isInverse), last, room, room);
    return backward.run(terms * filter, last, room, count) *
           getChirp(Expr::arange(b, count), isInverse) * (1.0 / static_cast<double>(room));
  }

  Builder &b;
  Type element;
  bool isInverse;
};

} // namespace

SmallVector<Value> FftOp::decompose(Builder &b) {
  int64_t last = getNdim(*this) - 1;
  Expr x = Expr(b, getInput()).moveDim(getDim(), last);
  Transform transform{b, getElementType(*this), getInverse()};
  return {transform.decompose(x, getLength(), getShape(*this)[getDim()]).moveDim(last, getDim())};
}

} // namespace vmesh

//===- RandomOps.cpp - Keys, initialisers and dropout ---------------------===//
//
// Each decomposes into elementwise ops on the key and on aranges, so batching and sharding need no
// rule for them. The formulas are part of the contract, so that a seed keeps its meaning from
// release to release. docs/language.md states them.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/RandomOps.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"

#include <cmath>
#include <numbers>

namespace vmesh {

namespace {

/// A random integer of `precision` bits for each element, held exactly in f32 or f64.
class Draw {
public:
  Draw(Builder &b, Value key, ArrayRef<int64_t> shape, bool wide)
      : precision(wide ? 53 : 24), integers(b, key) {
    Expr position = Expr::full(b, shape, b.getI64Type(), b.getI64IntegerAttr(0));
    for (auto [dim, stride] : llvm::enumerate(computeStrides(shape))) {
      Expr term = (Expr::arange(b, shape[dim]) * stride).broadcast(shape, dim);
      position = dim == 0 ? term : position + term;
    }
    unsigned width = wide ? 64 : 32;
    Expr bits = Expr::create(RandomBitsOp::getOperationName(), {Expr(b, key), position},
                             b.getIntegerType(width, /*isSigned=*/false));
    // Signed integers convert in one instruction.
    integers = bits.apply<ShiftRightOp>(width - precision)
                   .cast(b.getIntegerType(width))
                   .cast(wide ? Type(b.getF64Type()) : b.getF32Type());
  }
  Draw(Builder &b, Operation *initialiser)
      : Draw(b, initialiser->getOperand(0), getShape(initialiser->getResult(0)),
             getElementType(initialiser->getResult(0)).isF64()) {}

  /// In [0, 1).
  Expr getUnit() const { return integers * std::ldexp(1.0, -precision); }
  /// In (-1, 1), and symmetric about zero.
  Expr getSymmetric() const {
    return (integers - (std::ldexp(1.0, precision - 1) - 0.5)) * std::ldexp(1.0, 1 - precision);
  }

private:
  int precision;
  Expr integers;
};

} // namespace

static Expr toNormal(Expr symmetric, double mean, double std) {
  return symmetric.apply<ErfinvOp>() * (std * std::numbers::sqrt2) + mean;
}

static SmallVector<Value> drawUniform(Builder &b, Operation *op, double low, double high) {
  return {(Draw(b, op).getUnit() * (high - low) + low).cast(getElementType(op->getResult(0)))};
}

static SmallVector<Value> drawNormal(Builder &b, Operation *op, double mean, double std) {
  return {toNormal(Draw(b, op).getSymmetric(), mean, std).cast(getElementType(op->getResult(0)))};
}

static LogicalResult verifyParameter(Operation *op, bool holds, StringRef requirement) {
  return holds ? success() : op->emitOpError() << "needs " << requirement;
}

//===----------------------------------------------------------------------===//
// key
//===----------------------------------------------------------------------===//

ParseResult parseKeyType(AsmParser &parser, Type &type) {
  type = getKeyType(parser.getContext());
  return succeeded(parser.parseOptionalColon()) ? parser.parseType(type) : success();
}

void printKeyType(AsmPrinter &printer, Operation *op, Type type) {
  if (type != getKeyType(op->getContext()))
    printer << " : " << type;
}

LogicalResult KeyOp::verify() { return verifyNdim(*this, "a result", *this, 0); }

Signature KeyOp::getSignature() { return getFactorySignature(*this); }

ElementCost KeyOp::getElementCost() { return ElementCost::Expensive; }

Value KeyOp::emitElement(ElementEmitter &emitter, ValueRange) {
  Builder &b = emitter.getBuilder();
  Value seed = emitter.getSeed();
  return scalar::foldIn(b, seed, scalar::index(b, getStream()));
}

//===----------------------------------------------------------------------===//
// uniform, normal and trunc_normal
//===----------------------------------------------------------------------===//

LogicalResult UniformOp::verify() {
  return verifyParameter(*this, getLow() <= getHigh() && std::isfinite(getHigh() - getLow()),
                         "finite bounds, with low <= high");
}

SmallVector<Value> UniformOp::toCoreForm(Builder &b) {
  return drawUniform(b, *this, getLow(), getHigh());
}

LogicalResult NormalOp::verify() { return verifyParameter(*this, getStd() >= 0, "std >= 0"); }

SmallVector<Value> NormalOp::toCoreForm(Builder &b) {
  return drawNormal(b, *this, getMean(), getStd());
}

static double getErfAt(TruncNormalOp op, double bound) {
  return std::erf((bound - op.getMean()) / (op.getStd() * std::numbers::sqrt2));
}

LogicalResult TruncNormalOp::verify() {
  // Further out, even an f64 has too few values between erf of the bound and 1.
  constexpr double kFurthest = 1 - 1e-9;
  return failure(failed(verifyParameter(*this, getStd() > 0 && getLow() < getHigh(),
                                        "std > 0 and low < high")) ||
                 failed(verifyParameter(*this,
                                        getErfAt(*this, getLow()) < kFurthest &&
                                            getErfAt(*this, getHigh()) > -kFurthest,
                                        "a range that comes within 6 std of the mean")));
}

SmallVector<Value> TruncNormalOp::toCoreForm(Builder &b) {
  double low = getErfAt(*this, getLow()), high = getErfAt(*this, getHigh());
  Expr symmetric = Draw(b, *this).getSymmetric();
  // Near 1, erfinv is so steep that it would magnify the rounding of an f32.
  bool isWholeRange = low == -1 && high == 1;
  if (!isWholeRange && std::max(-low, high) > 0.999)
    symmetric = symmetric.cast(b.getF64Type());
  Expr within = symmetric * ((high - low) / 2) + (low + high) / 2;
  // Rounding may step past a bound, or reach 1, where erfinv is infinite.
  double limit = std::nextafter(1.0, 0.0);
  Expr x =
      toNormal(min(max(within, within.scalar(-limit)), within.scalar(limit)), getMean(), getStd());
  return {min(max(x, x.scalar(getLow())), x.scalar(getHigh())).cast(getElementType(*this))};
}

//===----------------------------------------------------------------------===//
// kaiming_* and xavier_*
//===----------------------------------------------------------------------===//

/// The product of all dims but `dim`. The shape is the example's, and global.
static double getFan(Value weights, int64_t dim) {
  SmallVector<int64_t> shape(getShape(weights));
  shape[dim] = 1;
  return static_cast<double>(std::max<int64_t>(1, countElements(shape)));
}

template <typename Op>
static LogicalResult verifyFanAndGain(Op op) {
  return verifyParameter(op, getNdim(op) >= 2 && op.getGain() >= 0 && std::isfinite(op.getGain()),
                         "a result with at least two dims, and a finite gain >= 0");
}

template <typename Op>
static double getKaimingStd(Op op) {
  return op.getGain() / std::sqrt(getFan(op, op.getFanOut() ? 1 : 0));
}

template <typename Op>
static double getXavierStd(Op op) {
  return op.getGain() * std::sqrt(2 / (getFan(op, 0) + getFan(op, 1)));
}

static SmallVector<Value> drawUniformWithStd(Builder &b, Operation *op, double std) {
  return drawUniform(b, op, -std::numbers::sqrt3 * std, std::numbers::sqrt3 * std);
}

LogicalResult KaimingUniformOp::verify() { return verifyFanAndGain(*this); }
LogicalResult KaimingNormalOp::verify() { return verifyFanAndGain(*this); }
LogicalResult XavierUniformOp::verify() { return verifyFanAndGain(*this); }
LogicalResult XavierNormalOp::verify() { return verifyFanAndGain(*this); }

SmallVector<Value> KaimingUniformOp::toCoreForm(Builder &b) {
  return drawUniformWithStd(b, *this, getKaimingStd(*this));
}
SmallVector<Value> KaimingNormalOp::toCoreForm(Builder &b) {
  return drawNormal(b, *this, 0, getKaimingStd(*this));
}
SmallVector<Value> XavierUniformOp::toCoreForm(Builder &b) {
  return drawUniformWithStd(b, *this, getXavierStd(*this));
}
SmallVector<Value> XavierNormalOp::toCoreForm(Builder &b) {
  return drawNormal(b, *this, 0, getXavierStd(*this));
}

//===----------------------------------------------------------------------===//
// dropout
//===----------------------------------------------------------------------===//

LogicalResult DropoutOp::verify() {
  return failure(failed(verifyParameter(*this, getP() >= 0 && getP() <= 1, "p from 0 to 1")) ||
                 failed(verifyNdim(*this, "a result", *this, getNdim(getInput()))) ||
                 failed(verifySignature(*this)));
}

Signature DropoutOp::getSignature() {
  SignatureBuilder sig(*this);
  for (int64_t dim : llvm::seq(getNdim(*this)))
    sig.parallel().operand(1, dim).result(0, dim);
  return sig.linearIn(1).build();
}

SmallVector<Value> DropoutOp::toCoreForm(Builder &b) {
  Expr keeps = Draw(b, getKey(), getShape(*this), /*wide=*/false).getUnit() >= getP();
  double scale = getP() < 1 ? 1 / (1 - getP()) : 0;
  return {select(keeps, Expr(b, getInput()).widen() * scale, 0).cast(getElementType(*this))};
}

} // namespace vmesh

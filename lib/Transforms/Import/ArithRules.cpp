//===- ArithRules.cpp - The arith dialect as vmesh ops --------------------===//
//
// Where upstream gives poison, these give whatever the vmesh op does. A zero divisor is an error.
//
//===----------------------------------------------------------------------===//

#include "Importer.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

namespace vmesh::upstream {

/// asSigned or asUnsigned.
using View = Expr (*)(Expr);

Expr asSigned(Expr bits) {
  if (!bits.element().isInteger(1))
    return bits;
  return bits.cast(bits.getBuilder().getI8Type()).apply<NegOp>();
}

Expr asUnsigned(Expr bits) {
  unsigned width = std::max(8U, bits.element().getIntOrFloatBitWidth());
  return bits.cast(bits.getBuilder().getIntegerType(width, /*isSigned=*/false));
}

Expr wrap(Expr integer, Type element) {
  return (element.isInteger(1) ? integer & 1 : integer).cast(element);
}

void emitCheck(Operation *op, Expr condition, Expr witness, const Twine &message) {
  Builder &b = condition.getBuilder();
  CheckOp::create(b, condition, witness.cast(b.getI64Type()),
                  ("'" + op->getName().getStringRef() + "' " + message).str());
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

Attribute toNumber(Attribute constant) {
  mlir::Builder b(constant.getContext());
  if (auto real = dyn_cast<FloatAttr>(constant))
    return b.getF64FloatAttr(real.getValueAsDouble());
  auto integer = cast<IntegerAttr>(constant);
  if (integer.getType().isUnsignedInteger())
    return b.getIntegerAttr(b.getIntegerType(64, false), integer.getValue().zext(64));
  if (integer.getType().isInteger(1))
    return b.getI64IntegerAttr(integer.getValue().getBoolValue());
  return b.getI64IntegerAttr(integer.getValue().getSExtValue());
}

/// Null unless the elements are at hand.
static DenseIntOrFPElementsAttr getElements(Attribute value) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (!resource)
    return dyn_cast<DenseIntOrFPElementsAttr>(value);
  ShapedType type = resource.getType();
  ArrayRef<char> bytes = resource.getData();
  int64_t width = getElementTypeOrSelf(importType(type)).getIntOrFloatBitWidth();
  if (width == 1 || std::ssize(bytes) != type.getNumElements() * (width / 8))
    return {};
  return cast<DenseIntOrFPElementsAttr>(DenseElementsAttr::getFromRawBuffer(type, bytes));
}

static Imported importConstant(Importer &importer, arith::ConstantOp op, ArrayRef<Expr>) {
  Builder &b = importer.getBuilder();
  Type element = importElementType(op);
  if (isa<IntegerAttr, FloatAttr>(op.getValue()))
    return Exprs{Expr::full(b, {}, element, toNumber(op.getValue()))};
  DenseElementsAttr elements = getElements(op.getValue());
  if (!elements)
    return op.emitOpError() << "cannot be imported without its elements; write them as dense<...>";
  if (elements.empty())
    return Exprs{zeros(b, getShape(op), element)};
  if (elements.isSplat())
    return Exprs{
        Expr::full(b, getShape(op), element, toNumber(elements.getSplatValue<Attribute>()))};
  if (elements.getElementType().isIndex())
    elements = elements.mapValues(element, [](const APInt &number) { return number; });
  return Exprs{Expr(b, ConstantOp::create(b, elements.getType(), cast<ElementsAttr>(elements),
                                          /*implicit_replication=*/true))};
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

template <typename Op>
static Imported sameAs(Importer &, Operation *, ArrayRef<Expr> x) {
  return Exprs{Expr::create(Op::getOperationName(), x, x.back().element())};
}

template <typename Op, View view>
static Imported onIntegers(Importer &, Operation *, ArrayRef<Expr> x) {
  Expr lhs = view(x[0]), rhs = view(x[1]);
  return Exprs{wrap(lhs.apply<Op>(rhs), x[0].element())};
}

template <typename Op>
static Imported ignoringNaN(Importer &, Operation *, ArrayRef<Expr> x) {
  Expr both = x[0].apply<Op>(x[1]);
  Expr unlessFirst = select(isNaN(x[1]), x[0], both);
  return Exprs{select(isNaN(x[0]), x[1], unlessFirst)};
}

namespace {
enum class Division : uint8_t { Floor, Ceiling, Truncated, Remainder };
} // namespace

template <Division kind, View view>
static Imported importDivision(Importer &, Operation *op, ArrayRef<Expr> x) {
  Expr lhs = view(x[0]), rhs = view(x[1]);
  if (!matchPattern(op->getOperand(1), m_NonZero()))
    emitCheck(op, rhs.compare(Predicate::Ne, 0), rhs, "divides by zero");
  Expr quotient = lhs / rhs;
  bool truncates = kind == Division::Truncated || kind == Division::Remainder;
  if (kind == Division::Ceiling || (truncates && view == asSigned)) {
    Expr roundsUp = (quotient * rhs).compare(Predicate::Ne, lhs);
    if (truncates)
      roundsUp = roundsUp & (quotient < 0);
    quotient = quotient + roundsUp.cast(quotient.element());
  }
  return Exprs{wrap(kind == Division::Remainder ? lhs - quotient * rhs : quotient, x[0].element())};
}

static Imported importAddWithCarry(Importer &, Operation *, ArrayRef<Expr> x) {
  Expr lhs = asUnsigned(x[0]), sum = wrap(lhs + asUnsigned(x[1]), x[0].element());
  return Exprs{sum, asUnsigned(sum) < lhs};
}

/// The upper half of the product of two ui64, by long multiplication.
static Expr multiplyHigh(Expr lhs, Expr rhs) {
  auto low = [](Expr word) { return word & 0xffffffffLL; };
  auto high = [](Expr word) { return word.apply<ShiftRightOp>(32); };
  Expr a0 = low(lhs), a1 = high(lhs), b0 = low(rhs), b1 = high(rhs);
  Expr carry = high(a0 * b0), middle = a1 * b0 + carry;
  Expr upper = high(middle), lower = low(middle), other = high(a0 * b1 + lower);
  return a1 * b1 + upper + other;
}

template <View view>
static Imported importWideProduct(Importer &importer, Operation *, ArrayRef<Expr> x) {
  Type element = x[0].element(), wide = importer.getBuilder().getI64Type();
  unsigned width = element.getIntOrFloatBitWidth();
  Expr lhs = view(x[0]).cast(wide), rhs = view(x[1]).cast(wide), product = lhs * rhs;
  if (width < 64)
    return Exprs{wrap(product, element), wrap(product.apply<ShiftRightOp>(width), element)};
  Expr unsignedLhs = asUnsigned(lhs), high = multiplyHigh(unsignedLhs, asUnsigned(rhs)).cast(wide);
  if (view == asSigned) {
    high = high - select(lhs < 0, rhs, 0);
    high = high - select(rhs < 0, lhs, 0);
  }
  return Exprs{product, high};
}

//===----------------------------------------------------------------------===//
// Comparisons and casts
//===----------------------------------------------------------------------===//

static Imported importCmpI(Importer &, arith::CmpIOp op, ArrayRef<Expr> x) {
  using enum Predicate;
  // In the order of CmpIPredicate, whose last four are unsigned.
  constexpr std::array kPredicates = {Eq, Ne, Lt, Le, Gt, Ge, Lt, Le, Gt, Ge};
  View view = op.getPredicate() >= arith::CmpIPredicate::ult ? asUnsigned : asSigned;
  Expr lhs = view(x[0]), rhs = view(x[1]);
  return Exprs{lhs.compare(kPredicates[static_cast<size_t>(op.getPredicate())], rhs)};
}

static Expr compareFloats(arith::CmpFPredicate predicate, Expr lhs, Expr rhs) {
  using enum arith::CmpFPredicate;
  Builder &b = lhs.getBuilder();
  auto isNot = [&](arith::CmpFPredicate opposite) {
    return compareFloats(opposite, lhs, rhs).apply<NotOp>();
  };
  switch (predicate) {
  case AlwaysFalse:
    return zeros(b, lhs.shape(), b.getI1Type());
  case OEQ:
    return lhs.equals(rhs);
  case OGT:
    return lhs.compare(Predicate::Gt, rhs);
  case OGE:
    return lhs >= rhs;
  case OLT:
    return lhs < rhs;
  case OLE:
    return lhs.compare(Predicate::Le, rhs);
  case UNE:
    return lhs.compare(Predicate::Ne, rhs);
  case ONE: {
    Expr less = lhs < rhs;
    return less | (rhs < lhs);
  }
  case UNO: {
    Expr first = isNaN(lhs);
    return first | isNaN(rhs);
  }
  case ORD:
    return isNot(UNO);
  case UEQ:
    return isNot(ONE);
  case UGT:
    return isNot(OLE);
  case UGE:
    return isNot(OLT);
  case ULT:
    return isNot(OGE);
  case ULE:
    return isNot(OGT);
  case AlwaysTrue:
    return isNot(AlwaysFalse);
  }
  llvm_unreachable("not a predicate");
}

static Imported importCmpF(Importer &, arith::CmpFOp op, ArrayRef<Expr> x) {
  return Exprs{compareFloats(op.getPredicate(), x[0], x[1])};
}

template <View view>
static Imported fromInteger(Importer &, Operation *op, ArrayRef<Expr> x) {
  return Exprs{wrap(view(x[0]), importElementType(op->getResult(0)))};
}

template <bool isUnsigned>
static Imported toInteger(Importer &, Operation *op, ArrayRef<Expr> x) {
  Type element = importElementType(op->getResult(0));
  auto saturated = IntegerType::get(op->getContext(), std::max(8U, element.getIntOrFloatBitWidth()),
                                    isUnsigned ? IntegerType::Unsigned : IntegerType::Signless);
  return Exprs{wrap(x[0].cast(saturated), element)};
}

static Imported importFloatCast(Importer &, Operation *op, ArrayRef<Expr> x) {
  constexpr auto kNearest = arith::RoundingMode::to_nearest_even;
  auto narrowing = dyn_cast<arith::TruncFOp>(op);
  if (narrowing && narrowing.getRoundingmode().value_or(kNearest) != kNearest)
    return op->emitOpError() << "cannot be imported with this rounding mode; leave it out, to "
                                "round to nearest";
  return Exprs{x[0].cast(importElementType(op->getResult(0)))};
}

void addArithRules(RuleTable &rules) {
  using namespace arith; // NOLINT(google-build-using-namespace)
  using enum Division;
  rules.addDefault("arith", refuse("compute it in a vmesh.custom_call"));
  rules.add<BitcastOp>(refuse("vmesh cannot see the bits of a float, so convert its value with "
                              "arith.fptosi or arith.sitofp, or use a vmesh.custom_call"));
  rules.add<RemFOp>(sameAs<FmodOp>);
  rules.add(importConstant);

  rules.add<AddFOp>(sameAs<AddOp>);
  rules.add<SubFOp>(sameAs<SubOp>);
  rules.add<MulFOp>(sameAs<MulOp>);
  rules.add<DivFOp>(sameAs<DivOp>);
  rules.add<NegFOp>(sameAs<NegOp>);
  rules.add<MaximumFOp>(sameAs<MaxOp>);
  rules.add<MinimumFOp>(sameAs<MinOp>);
  rules.add<MaxNumFOp>(ignoringNaN<MaxOp>);
  rules.add<MinNumFOp>(ignoringNaN<MinOp>);
  rules.add<AndIOp>(sameAs<AndOp>);
  rules.add<OrIOp>(sameAs<OrOp>);
  rules.add<XOrIOp>(sameAs<XorOp>);
  rules.add<arith::SelectOp>(sameAs<vmesh::SelectOp>);

  rules.add<AddIOp>(onIntegers<AddOp, asSigned>);
  rules.add<SubIOp>(onIntegers<SubOp, asSigned>);
  rules.add<MulIOp>(onIntegers<MulOp, asSigned>);
  rules.add<MaxSIOp>(onIntegers<MaxOp, asSigned>);
  rules.add<MinSIOp>(onIntegers<MinOp, asSigned>);
  rules.add<MaxUIOp>(onIntegers<MaxOp, asUnsigned>);
  rules.add<MinUIOp>(onIntegers<MinOp, asUnsigned>);
  rules.add<ShLIOp>(onIntegers<ShiftLeftOp, asSigned>);
  rules.add<ShRSIOp>(onIntegers<ShiftRightOp, asSigned>);
  rules.add<ShRUIOp>(onIntegers<ShiftRightOp, asUnsigned>);
  rules.add<DivSIOp>(importDivision<Truncated, asSigned>);
  rules.add<DivUIOp>(importDivision<Truncated, asUnsigned>);
  rules.add<FloorDivSIOp>(importDivision<Floor, asSigned>);
  rules.add<CeilDivSIOp>(importDivision<Ceiling, asSigned>);
  rules.add<CeilDivUIOp>(importDivision<Ceiling, asUnsigned>);
  rules.add<RemSIOp>(importDivision<Remainder, asSigned>);
  rules.add<RemUIOp>(importDivision<Remainder, asUnsigned>);
  rules.add<AddUIExtendedOp>(importAddWithCarry);
  rules.add<MulSIExtendedOp>(importWideProduct<asSigned>);
  rules.add<MulUIExtendedOp>(importWideProduct<asUnsigned>);

  rules.add(importCmpI);
  rules.add(importCmpF);
  rules.add<ExtSIOp, TruncIOp, IndexCastOp, SIToFPOp>(fromInteger<asSigned>);
  rules.add<ExtUIOp, IndexCastUIOp, UIToFPOp>(fromInteger<asUnsigned>);
  rules.add<FPToSIOp>(toInteger<false>);
  rules.add<FPToUIOp>(toInteger<true>);
  rules.add<ExtFOp, TruncFOp>(importFloatCast);
}

} // namespace vmesh::upstream

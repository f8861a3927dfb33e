//===- VectorMath.cpp - Math functions as calls of glibc's libmvec --------===//
//
// A scalar takes the same call as a vector, so that an element's bits do not depend on where in a
// loop, or in which shard, it lies.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace vmesh::cpu {

static LLVM::LLVMFuncOp declare(Operation *op, VectorType type, int64_t bits,
                                SymbolTable &symbols) {
  StringRef function = isa<math::PowFOp>(op) ? "pow" : op->getName().stripDialect();
  std::string name = (getVectorMathPrefix(bits) + Twine(type.getNumElements()) +
                      std::string(op->getNumOperands(), 'v') + "_" + function +
                      (type.getElementType().isF32() ? "f" : ""))
                         .str();
  if (auto known = symbols.lookup<LLVM::LLVMFuncOp>(name))
    return known;
  OpBuilder detached(op->getContext());
  auto declared = LLVM::LLVMFuncOp::create(
      detached, op->getLoc(), name,
      LLVM::LLVMFunctionType::get(type, SmallVector<Type>(op->getNumOperands(), type)));
  declared.setNoUnwind(true);
  symbols.insert(declared);
  return declared;
}

/// A sine can round past 1, where its arc or the root of 1 less its square would be NaN.
static Value limitToOne(CodeBuilder &b, Value x) {
  for (auto [predicate, limit] :
       {std::pair(arith::CmpFPredicate::OGT, 1.0), std::pair(arith::CmpFPredicate::OLT, -1.0)}) {
    Value bound = scalar::real(b, x.getType(), limit);
    x = arith::SelectOp::create(b, arith::CmpFOp::create(b, predicate, x, bound), bound, x);
  }
  return x;
}

/// The library takes a base of zero or less one lane at a time, so it is given only the others.
static void keepBasePositive(math::PowFOp op) {
  using enum arith::CmpFPredicate;
  CodeBuilder b(op.getLoc(), op);
  Value x = op.getLhs(), y = op.getRhs();
  auto real = [&](double number) { return scalar::real(b, x.getType(), number); };
  auto holds = [&](arith::CmpFPredicate predicate, Value u, Value v) -> Value {
    return arith::CmpFOp::create(b, predicate, u, v);
  };
  auto select = [&](Value condition, Value u, Value v) -> Value {
    return arith::SelectOp::create(b, condition, u, v);
  };
  auto isFraction = [&](Value u) { return holds(UNE, u, math::TruncOp::create(b, u)); };
  Value size = math::AbsFOp::create(b, x), isZero = holds(OEQ, x, real(0));
  Value ofZero =
      select(holds(OGT, y, real(0)), real(0),
             select(holds(OLT, y, real(0)), real(INFINITY), arith::AddFOp::create(b, y, real(1))));
  Value power = select(isZero, ofZero, math::PowFOp::create(b, select(isZero, real(1), size), y));
  Value isNegative = b.both(holds(OLT, x, real(0)), holds(ONE, size, real(INFINITY)));
  Value ofWhole = select(isFraction(arith::MulFOp::create(b, y, real(0.5))),
                         math::CopySignOp::create(b, power, x), power);
  op.replaceAllUsesWith(select(isFraction(y), select(isNegative, real(NAN), power), ofWhole));
  op.erase();
}

static void replaceWithCalls(Operation *op, int64_t bits, SymbolTable &symbols) {
  CodeBuilder b(op->getLoc(), op);
  auto whole = dyn_cast<VectorType>(op->getResult(0).getType());
  Type element = getElementTypeOrSelf(op->getResult(0));
  int64_t count = whole ? whole.getNumElements() : 1,
          lanes = bits / element.getIntOrFloatBitWidth();
  LLVM::LLVMFuncOp function = declare(op, VectorType::get(lanes, element), bits, symbols);

  SmallVector<Value> parts;
  for (int64_t first = 0; first < count; first += lanes) {
    // Spare lanes repeat the last, which cannot send the call down a slower path.
    auto taken = llvm::map_to_vector(llvm::seq(first, first + lanes),
                                     [&](int64_t lane) { return std::min(lane, count - 1); });
    auto arguments = llvm::map_to_vector(op->getOperands(), [&](Value x) -> Value {
      return whole ? vector::ShuffleOp::create(b, x, x, taken) : b.splat(x, lanes);
    });
    parts.push_back(LLVM::CallOp::create(b, function, arguments).getResult());
  }
  Value result = b.concatenate(parts, count);
  if (isa<math::SinOp, math::CosOp>(op))
    result = limitToOne(b, result);
  op->getResult(0).replaceAllUsesWith(whole ? result
                                            : vector::ExtractOp::create(b, result, int64_t{0}));
  op->erase();
}

void callVectorMath(ModuleOp module, int64_t bits) {
  SymbolTable symbols(module);
  module.walk(keepBasePositive);
  module.walk([&](Operation *op) {
    if (!isa<math::ExpM1Op, math::LogOp, math::Log2Op, math::Log1pOp, math::SinOp, math::CosOp,
             math::TanOp, math::TanhOp, math::ErfOp, math::ErfcOp, math::Atan2Op, math::PowFOp>(op))
      return;
    if (Type element = getElementTypeOrSelf(op->getResult(0)); element.isF32() || element.isF64())
      replaceWithCalls(op, bits, symbols);
  });
}

} // namespace vmesh::cpu

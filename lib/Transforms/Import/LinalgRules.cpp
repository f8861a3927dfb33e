//===- LinalgRules.cpp - Linalg's structured ops as vmesh ops -------------===//
//
// Named or generic, an op is its indexing maps and its body.
//
// 1. Find the reductions: the outputs that lack a loop, and the op that accumulates into each.
// 2. Read the operands that the body uses, as terms over the loops.
// 3. Run the rules of the body's ops on those terms, but for the accumulations and their products.
// 4. Reduce or contract, and combine with the output's initial value.
//
//===----------------------------------------------------------------------===//

#include "IterationSpace.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/NormalizationOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <limits>

namespace vmesh::upstream {

static Loops keepIf(ArrayRef<int64_t> loops, ArrayRef<int64_t> others, bool isAmongThem) {
  return llvm::filter_to_vector(
      loops, [&](int64_t loop) { return llvm::is_contained(others, loop) == isAmongThem; });
}
static Loops intersect(ArrayRef<int64_t> a, ArrayRef<int64_t> b) { return keepIf(a, b, true); }
static Loops subtract(ArrayRef<int64_t> a, ArrayRef<int64_t> b) { return keepIf(a, b, false); }

static Loops unite(Loops a, ArrayRef<int64_t> b) {
  llvm::append_range(a, subtract(b, a));
  return a;
}

/// The dims of a tensor over `loops` that run along `wanted`.
static SmallVector<int64_t> findDims(ArrayRef<int64_t> loops, ArrayRef<int64_t> wanted) {
  return llvm::filter_to_vector(llvm::to_vector(llvm::seq(std::ssize(loops))), [&](int64_t dim) {
    return llvm::is_contained(wanted, loops[dim]);
  });
}

//===----------------------------------------------------------------------===//
// Combiners
//===----------------------------------------------------------------------===//

/// Combines the elements along some dims as an op of arith would.
using Reducer = Expr (*)(Expr, ArrayRef<int64_t> dims);

template <Combiner combiner>
static Expr reduceFloats(Expr x, ArrayRef<int64_t> dims) {
  return x.reduce(combiner, dims);
}

template <Combiner combiner, Expr (*view)(Expr)>
static Expr reduceIntegers(Expr x, ArrayRef<int64_t> dims) {
  // Widened, an i1 would have another identity.
  if (x.element().isInteger(1) && combiner != Combiner::Sum) {
    bool isAny = combiner == (view == asSigned ? Combiner::Min : Combiner::Max);
    return x.reduce(isAny ? Combiner::Max : Combiner::Min, dims);
  }
  return wrap(view(x).reduce(combiner, dims), x.element());
}

template <Combiner combiner>
static Expr reduceIgnoringNaN(Expr x, ArrayRef<int64_t> dims) {
  Expr isNumber = x.equals(x);
  Expr best = select(isNumber, x, x.identity(combiner)).reduce(combiner, dims);
  return select(isNumber.reduce(Combiner::Max, dims), best,
                std::numeric_limits<double>::quiet_NaN());
}

/// `and` is the least of each bit, `or` the greatest, and `xor` the sum.
template <Combiner combiner>
static Expr reduceBits(Expr x, ArrayRef<int64_t> dims) {
  if (x.element().isInteger(1))
    return reduceIntegers<combiner, asUnsigned>(x, dims);
  Expr words = asUnsigned(x);
  Expr places = Expr::arange(x.getBuilder(), x.element().getIntOrFloatBitWidth());
  places = places.cast(words.element());
  SmallVector<int64_t> shape(x.shape());
  shape.push_back(places.shape()[0]);
  Expr bits = words.broadcastAlong(shape, x.ndim()).apply<ShiftRightOp>(places) & 1;
  bits = bits.reduce(combiner, dims) & 1;
  return bits.apply<ShiftLeftOp>(places).reduce(Combiner::Sum, bits.ndim() - 1).cast(x.element());
}

static Reducer getReducer(Operation *combiner) {
  using enum Combiner;
  return TypeSwitch<Operation *, Reducer>(combiner)
      .Case([](arith::AddFOp) { return reduceFloats<Sum>; })
      .Case([](arith::MulFOp) { return reduceFloats<Prod>; })
      .Case([](arith::MaximumFOp) { return reduceFloats<Max>; })
      .Case([](arith::MinimumFOp) { return reduceFloats<Min>; })
      .Case([](arith::MaxNumFOp) { return reduceIgnoringNaN<Max>; })
      .Case([](arith::MinNumFOp) { return reduceIgnoringNaN<Min>; })
      .Case([](arith::AddIOp) { return reduceIntegers<Sum, asSigned>; })
      .Case([](arith::MulIOp) { return reduceIntegers<Prod, asSigned>; })
      .Case([](arith::MaxSIOp) { return reduceIntegers<Max, asSigned>; })
      .Case([](arith::MinSIOp) { return reduceIntegers<Min, asSigned>; })
      .Case([](arith::MaxUIOp) { return reduceIntegers<Max, asUnsigned>; })
      .Case([](arith::MinUIOp) { return reduceIntegers<Min, asUnsigned>; })
      .Case([](arith::AndIOp) { return reduceBits<Min>; })
      .Case([](arith::OrIOp) { return reduceBits<Max>; })
      .Case([](arith::XOrIOp) { return reduceBits<Sum>; })
      .Default([](Operation *) { return nullptr; });
}

/// Whether `x` is zeros that no check needs to see.
static bool isImportedZero(Value x) {
  auto full = x.getDefiningOp<FullOp>();
  if (!full || !full.getImplicitReplication() || !isa<RankedTensorType>(x.getType()))
    return false;
  if (auto real = dyn_cast<FloatAttr>(full.getValue()))
    return real.getValue().isZero();
  return cast<IntegerAttr>(full.getValue()).getValue().isZero();
}

//===----------------------------------------------------------------------===//
// Structured ops
//===----------------------------------------------------------------------===//

namespace {

struct Output {
  OpOperand *init;
  /// The loops along its dims, and the others.
  Loops loops, reduced;
  /// What the body yields; or in a reduction, what it hands to `combiner`.
  Value element;
  Operation *combiner = nullptr;
  /// The op that gives `element`, in a sum of products.
  Operation *product = nullptr;
};

class StructuredOp {
public:
  StructuredOp(Importer &importer, linalg::LinalgOp op, const IterationSpace &space)
      : importer(importer), b(importer.getBuilder()), op(op), space(space) {}

  Imported import() {
    for (OpOperand &init : op.getDpsInitsMutable())
      if (failed(findOutput(init)))
        return failure();
    readOperands();
    for (Operation &inner : op.getBlock()->without_terminator())
      if (!isAccumulation(&inner) && failed(evaluate(&inner)))
        return failure();
    b.setLoc(op.getLoc());
    Exprs results;
    for (const Output &output : outputs) {
      Imported result = finish(output);
      if (failed(result))
        return failure();
      results.push_back(result->front());
    }
    return results;
  }

private:
  LogicalResult findOutput(OpOperand &init) {
    Output output{.init = &init, .element = op.getMatchingYieldValue(&init)->get()};
    AffineMap map = op.getMatchingIndexingMap(&init);
    for (AffineExpr subscript : map.getResults())
      if (auto counter = dyn_cast<AffineDimExpr>(subscript))
        output.loops.push_back(counter.getPosition());
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
        countElements(space.getShape(output.loops)) != countElements(getShape(init.get())))
      return op.emitOpError() << "cannot be imported with the output map "
                              << AffineMapAttr::get(map)
                              << "; give each dim a loop of its own, or use vmesh.scatter";
    output.reduced = subtract(llvm::to_vector(llvm::seq(space.getNumLoops())), output.loops);
    if (countElements(space.getShape(output.reduced)) != 1 && failed(findCombiner(output)))
      return op.emitOpError()
             << "cannot be imported with this reduction; yield one add, mul, max, min, and, or or "
                "xor of the output's element, and use that element nowhere else; or use "
                "vmesh.argmax, vmesh.scan or scf.for";
    outputs.push_back(output);
    return success();
  }

  LogicalResult findCombiner(Output &output) {
    BlockArgument total = op.getMatchingBlockArgument(output.init);
    Operation *combiner = output.element.getDefiningOp();
    if (!combiner || !total.hasOneUse() || *total.user_begin() != combiner ||
        !combiner->hasOneUse() || !getReducer(combiner))
      return failure();
    output.combiner = combiner;
    output.element = combiner->getOperand(combiner->getOperand(0) == total ? 1 : 0);
    Operation *product = output.element.getDefiningOp();
    if (isa<arith::AddFOp, arith::AddIOp>(combiner) && !total.getType().isInteger(1) &&
        isa_and_present<arith::MulFOp, arith::MulIOp>(product) &&
        product->getBlock() == op.getBlock())
      output.product = product;
    return success();
  }

  bool isAccumulation(Operation *inner) {
    return llvm::any_of(outputs, [&](const Output &output) {
      return inner == output.combiner || (inner == output.product && inner->hasOneUse());
    });
  }

  void readOperands() {
    for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
      BlockArgument element = op.getMatchingBlockArgument(operand);
      bool isTotal = llvm::any_of(
          outputs, [&](const Output &output) { return output.init == operand && output.combiner; });
      if (!element.use_empty() && !isTotal)
        terms.insert({element, space.read(importer.get(operand->get()),
                                          op.getMatchingIndexingMap(operand))});
    }
  }

  /// A value from outside the body is the same in every iteration.
  Term getTerm(Value value) {
    auto found = terms.find(value);
    return found == terms.end() ? Term{importer.get(value), {}} : found->second;
  }

  static bool isScalarOp(Operation *inner) {
    StringRef dialect = inner->getName().getDialectNamespace();
    auto isScalar = [](Type type) { return !isa<ShapedType>(type); };
    return isa<tensor::ExtractOp, tensor::DimOp>(inner) ||
           ((dialect == "arith" || dialect == "math") &&
            llvm::all_of(inner->getResultTypes(), isScalar));
  }

  LogicalResult evaluate(Operation *inner) {
    b.setLoc(isa<UnknownLoc>(inner->getLoc()) ? op.getLoc() : inner->getLoc());
    if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
      terms.insert({index, space.getIndex(static_cast<int64_t>(index.getDim()))});
      return success();
    }
    if (!isScalarOp(inner))
      return inner->emitOpError() << "cannot be imported in the body of a linalg op; use "
                                     "tensor.extract, linalg.index, and arith and math on scalars";
    auto operands = llvm::map_to_vector<2>(inner->getOperands(),
                                           [&](Value operand) { return getTerm(operand); });
    Loops loops;
    for (const Term &operand : operands)
      loops = operand.loops.size() > loops.size() ? unite(operand.loops, loops)
                                                  : unite(loops, operand.loops);
    Imported results = importer.apply(inner, llvm::map_to_vector<2>(operands, [&](const Term &x) {
                                        return x.loops.empty() ? x.value : space.spread(x, loops);
                                      }));
    if (failed(results))
      return failure();
    for (auto [scalar, result] : llvm::zip_equal(inner->getResults(), *results))
      terms.insert({scalar, Term{result.broadcastTo(space.getShape(loops)), loops}});
    return success();
  }

  /// A loop that the term does not vary along still counts it once for each turn.
  Term reduce(const Term &term, const Loops &reduced, Reducer reducer) {
    if (reduced.empty())
      return term;
    Loops all = unite(term.loops, reduced);
    return {reducer(space.spread(term, all), findDims(all, reduced)), subtract(all, reduced)};
  }

  Term contract(const Output &output) {
    Term lhs = getTerm(output.product->getOperand(0)), rhs = getTerm(output.product->getOperand(1));
    // A loop that only one factor varies along is summed first.
    Reducer sum = getReducer(output.combiner);
    Loops ofLhs = subtract(output.reduced, rhs.loops);
    rhs = reduce(rhs, subtract(intersect(output.reduced, rhs.loops), lhs.loops), sum);
    lhs = reduce(lhs, ofLhs, sum);

    Loops loops = intersect(output.loops, unite(lhs.loops, rhs.loops));
    auto spell = [](ArrayRef<int64_t> named) {
      std::string letters;
      for (int64_t loop : named)
        letters += static_cast<char>('a' + loop);
      return letters;
    };
    Einsum einsum{spell(lhs.loops), spell(rhs.loops), spell(loops)};
    auto type = RankedTensorType::get(space.getShape(loops), lhs.value.element());
    return {{b, ContractOp::create(b, type, einsum.str(), lhs.value, rhs.value)}, loops};
  }

  Imported finish(const Output &output) {
    Expr init = importer.get(output.init->get());
    if (!output.combiner) {
      Loops all = unite(output.loops, output.reduced);
      return Exprs{space.spread(getTerm(output.element), all).reshape(init.shape())};
    }
    Term reduced = output.product ? contract(output)
                                  : reduce(getTerm(output.element), output.reduced,
                                           getReducer(output.combiner));
    Expr total = space.spread(reduced, output.loops).reshape(init.shape());
    if (isa<arith::AddFOp, arith::AddIOp>(output.combiner) && isImportedZero(init))
      return Exprs{total};
    return importer.apply(output.combiner, {total, init});
  }

  Importer &importer;
  Builder &b;
  linalg::LinalgOp op;
  const IterationSpace &space;
  SmallVector<Output, 1> outputs;
  DenseMap<Value, Term> terms;
};

} // namespace

static Imported importStructured(Importer &importer, Operation *any, ArrayRef<Expr>) {
  auto op = dyn_cast<linalg::LinalgOp>(any);
  if (!op)
    return any->emitOpError() << "cannot be imported; write it with linalg.generic and the ops of "
                                 "the tensor dialect";
  if (op.getNumLoops() > kMaxNdim)
    return op.emitOpError() << "has " << op.getNumLoops() << " loops, and the limit is "
                            << kMaxNdim;
  // Linalg takes a type that it does not know for a scalar.
  if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<ShardedTensorType>))
    return op.emitOpError() << "needs builtin tensors; pass a !vmesh.tensor through a vmesh.vmap, "
                               "or a vmesh op with a builtin result type";
  SmallVector<unsigned> reductionLoops;
  op.getReductionDims(reductionLoops);
  IterationSpace space(importer.getBuilder(), op, op.getStaticLoopRanges(), reductionLoops);
  return StructuredOp(importer, op, space).import();
}

static Imported importSoftmax(Importer &importer, linalg::SoftmaxOp op, ArrayRef<Expr> x) {
  if (op->getNumResults() != 1 || importElementType(op->getResult(0)) != x[0].element() ||
      getShape(op->getResult(0)) != x[0].shape() || !x[0].element().isFloat())
    return op.emitOpError() << "needs a tensor of floats, and a result of the same type";
  Builder &b = importer.getBuilder();
  return Exprs{Expr(b, SoftmaxOp::create(b, op->getResult(0).getType(), Value(x[0]),
                                         static_cast<int64_t>(op.getDimension())))};
}

void addLinalgRules(RuleTable &rules) {
  rules.addDefault("linalg", importStructured);
  rules.add(importSoftmax);
}

} // namespace vmesh::upstream

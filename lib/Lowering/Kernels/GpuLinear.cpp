//===- GpuLinear.cpp - A product with its bias and its GELU, as one call of cuBLASLt ===//

#include "MatmulLayout.h"
#include "OnBuffers.h"
#include "Routine.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"

namespace vmesh {

template <typename Op>
static Op getOnlyUser(Value value) {
  return value.hasOneUse() ? dyn_cast<Op>(*value.user_begin()) : nullptr;
}

static Value stripWidening(Value value) {
  auto cast = value.getDefiningOp<CastOp>();
  return cast && getAccumulatorType(getElementType(cast.getOperand())) == getElementType(value)
             ? cast.getOperand()
             : value;
}

namespace {

struct Linear {
  /// Null unless `op` is one matrix product, whose operands lie as the library wants them, and a
  /// vector of their type is added to its rows.
  static std::optional<Linear> match(ContractOp op) {
    auto sum = getOnlyUser<AddOp>(op);
    Type element = getElementType(op.getLhs());
    if (!sum || element.isF64() || MatmulLayout::fit(op) != Fit::Better)
      return std::nullopt;
    Einsum einsum = op.getEinsum();
    Linear linear{op.getLhs(), op.getRhs()};
    if (!StringRef(einsum.rhs).contains(einsum.result.back())) {
      std::swap(einsum.lhs, einsum.rhs);
      std::swap(linear.input, linear.weight);
    }
    std::string depth = einsum.getSummed(), rows = einsum.result;
    std::string column(1, rows.back());
    rows.pop_back();
    linear.isDepthFirst = einsum.rhs == depth + column;
    if (einsum.lhs != rows + depth || !(linear.isDepthFirst || einsum.rhs == column + depth))
      return std::nullopt;

    View bias = View::find(stripWidening(sum->getOperand(sum->getOperand(0) == op)),
                           [](Value) { return true; });
    linear.bias = stripWidening(bias.base);
    for (auto [size, stride] : llvm::zip(getShape(op).drop_back(), bias.layout.strides))
      if (size != 1 && stride != 0)
        return std::nullopt;
    linear.result = sum;
    if (auto rounded = getOnlyUser<CastOp>(sum))
      linear.result = getElementType(rounded) == element ? Value(rounded) : sum;
    if (getElementType(linear.bias) != element || getElementType(linear.result) != element ||
        bias.layout.strides.back() != 1 || getNumElements(linear.bias) != getShape(op).back())
      return std::nullopt;
    // The library's GELU is the tanh form. Its ReLU is not known to keep a NaN.
    if (auto gelu = getOnlyUser<GeluOp>(linear.result); gelu && gelu.getApproximate()) {
      linear.result = gelu;
      linear.hasGelu = true;
    }
    return linear;
  }

  Value input, weight, bias, result;
  bool isDepthFirst = false, hasGelu = false;
};

} // namespace

static Fit fitLinear(Operation *op) {
  std::optional<Linear> linear = Linear::match(cast<ContractOp>(op));
  if (!linear)
    return Fit::Impossible;
  // The kernel that follows would add the bias for nothing.
  return isa<AddOp>(linear->result.getDefiningOp()) &&
                 llvm::all_of(linear->result.getUsers(), llvm::IsaPred<ElementwiseOpInterface>)
             ? Fit::Possible
             : Fit::Better;
}

static void buildLinear(Operation *op, function_ref<bool(Value)>) {
  Linear linear = *Linear::match(cast<ContractOp>(op));
  Builder b(op->getLoc(), linear.result.getDefiningOp());
  int64_t columns = getNumElements(linear.bias), depth = getNumElements(linear.weight) / columns;
  int64_t rows = getNumElements(linear.input) / depth;
  Expr weight(b, linear.weight);
  Exprs operands = {Expr(b, linear.input).reshape({rows, depth}),
                    linear.isDepthFirst ? weight.reshape({depth, columns})
                                        : weight.reshape({columns, depth}),
                    Expr(b, linear.bias).reshape(columns)};
  auto define = [&](ArrayRef<Expr> x) -> Exprs {
    Expr sum = contract({"mk", linear.isDepthFirst ? "kn" : "nk", "mn"}, x[0], x[1]) + x[2].widen();
    sum = sum.cast(x[0].element());
    return {linear.hasGelu ? Expr::create(GeluOp::getOperationName(), sum, sum.element(),
                                          b.getNamedAttr("approximate", b.getUnitAttr()))
                           : sum};
  };
  std::array options = {linear.isDepthFirst ? 1.0 : 0.0, linear.hasGelu ? 1.0 : 0.0};
  Expr result =
      callRoutine("linear", options, countFlops({2, rows, columns, depth}), operands, define)[0];
  linear.result.replaceAllUsesWith(result.reshape(getShape(linear.result)));
}

const TargetKernel kGpuLinear = {fitLinear, buildLinear};

} // namespace vmesh

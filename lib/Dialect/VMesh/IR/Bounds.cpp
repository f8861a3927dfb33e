//===- Bounds.cpp - What each op does to the range of its elements --------===//

#include "vmesh/Dialect/VMesh/IR/Bounds.h"

#include "OpSupport.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace vmesh {
namespace {

/// Every element lies within these, give or take rounding, or is NaN.
struct Bounds {
  double low = -HUGE_VAL, high = HUGE_VAL;

  static Bounds around(std::initializer_list<double> numbers) {
    return llvm::any_of(numbers, [](double x) { return std::isnan(x); })
               ? Bounds()
               : Bounds{std::min(numbers), std::max(numbers)};
  }
  double getGreatestSize() const { return std::max(-low, high); }
  double getLeastSize() const { return std::max({low, -high, 0.0}); }

  Bounds operator|(Bounds other) const { return around({low, high, other.low, other.high}); }
  Bounds operator+(Bounds other) const { return around({low + other.low, high + other.high}); }
  Bounds operator-() const { return {-high, -low}; }
  Bounds operator*(Bounds other) const {
    auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
    return around({times(low, other.low), times(low, other.high), times(high, other.low),
                   times(high, other.high)});
  }
  Bounds invert() const { return getLeastSize() > 0 ? around({1 / low, 1 / high}) : Bounds(); }
};

class BoundsFinder {
public:
  Bounds find(Value value) {
    constexpr size_t kMostValues = 128;
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Type element = getElementType(value);
    if (element.isInteger(1))
      return {0, 1};
    if (!element.isFloat() || !value.getDefiningOp() || known.size() == kMostValues)
      return {};
    known[value] = {};
    Bounds bounds = derive(cast<OpResult>(value));
    // A bound that the type cannot hold becomes an infinity, or a zero.
    double greatest = element.isF16() ? 0x1p15 : 0x1p127;
    double least = element.isF16() ? 0x1p-14 : 0x1p-126;
    auto loosen = [&](double high) {
      return high > greatest ? HUGE_VAL : std::abs(high) < least && high < 0 ? 0 : high;
    };
    return known[value] = {-loosen(-bounds.low), loosen(bounds.high)};
  }

private:
  Bounds derive(OpResult result) {
    auto of = [&](unsigned operand) { return find(result.getOwner()->getOperand(operand)); };
    constexpr Bounds kZero{0, 0};
    return TypeSwitch<Operation *, Bounds>(result.getOwner())
        .Case([](FullOp op) { return Bounds::around({toDouble(op.getValue())}); })
        .Case([](ConstantOp op) { return findInConstant(op); })
        .Case<BroadcastOp, ReshapeOp, SliceOp, DynamicSliceOp, UnfoldOp, SortByOp, CastOp,
              InChunksOp, KeepBatchOp, ConstrainOp, RedistributeOp>([&](auto) { return of(0); })
        .Case([&](GatherOp) { return of(0) | kZero; })
        .Case([&](ScatterOp op) { return op.getCombiner() ? Bounds() : of(0) | of(1); })
        .Case([&](SelectOp) { return of(1) | of(2); })
        .Case([&](NegOp) { return -of(0); })
        .Case([&](AddOp) { return of(0) + of(1); })
        .Case([&](SubOp) { return of(0) + -of(1); })
        .Case([&](MulOp op) { return op.getLhs() == op.getRhs() ? square(of(0)) : of(0) * of(1); })
        .Case([&](DivOp op) { return isShare(op) ? Bounds{0, 1} : of(0) * of(1).invert(); })
        .Case([&](MaxOp) { return max(of(0), of(1)); })
        .Case([&](MinOp) { return -max(-of(0), -of(1)); })
        .Case([&](ReluOp) { return max(of(0), kZero); })
        .Case([&](AbsOp) { return Bounds{of(0).getLeastSize(), of(0).getGreatestSize()}; })
        .Case([&](ExpOp) { return Bounds{std::exp(of(0).low), std::exp(of(0).high)}; })
        .Case([&](SqrtOp) { return root(of(0)); })
        .Case([&](RsqrtOp) { return root(of(0)).invert(); })
        .Case([](SigmoidOp) { return Bounds{0, 1}; })
        .Case<TanhOp, ErfOp, SinOp, CosOp>([](auto) { return Bounds{-1, 1}; })
        .Case([&](ReduceOp op) { return findInSum(op); })
        .Default([](Operation *) { return Bounds(); });
  }

  static Bounds max(Bounds x, Bounds y) {
    return {std::max(x.low, y.low), std::max(x.high, y.high)};
  }
  static Bounds square(Bounds x) {
    return {std::pow(x.getLeastSize(), 2), std::pow(x.getGreatestSize(), 2)};
  }
  static Bounds root(Bounds x) {
    return {std::sqrt(std::max(x.low, 0.0)), std::sqrt(std::max(x.high, 0.0))};
  }

  static Bounds findInConstant(ConstantOp op) {
    auto elements = dyn_cast<DenseFPElementsAttr>(op.getValue());
    if (!elements || elements.empty())
      return {};
    Bounds all = Bounds::around({(*elements.begin()).convertToDouble()});
    for (APFloat element : elements)
      all = all | Bounds::around({element.convertToDouble()});
    return all;
  }

  Bounds findInSum(ReduceOp op) {
    if (op.getCombiner() != Combiner::Sum || getNumElements(op) == 0)
      return {};
    int64_t count = getNumElements(op.getInput()) / getNumElements(op);
    return find(op.getInput()) * Bounds::around({static_cast<double>(count)});
  }

  /// Whether it divides numbers that are not negative by their own sum, as softmax does.
  bool isShare(DivOp op) {
    auto spread = op.getRhs().getDefiningOp<BroadcastOp>();
    if (!spread)
      return false;
    // The dims of size one that `keepdim` adds make no difference.
    auto dropUnits = [](ArrayRef<int64_t> shape, ArrayRef<int64_t> dims) {
      SmallVector<int64_t> kept;
      for (auto [size, dim] : llvm::zip_equal(shape, dims))
        if (size != 1)
          kept.push_back(dim);
      return kept;
    };
    Value total = spread.getInput();
    if (auto reshape = total.getDefiningOp<ReshapeOp>())
      total = reshape.getInput();
    auto sum = total.getDefiningOp<ReduceOp>();
    if (!sum || sum.getCombiner() != Combiner::Sum || sum.getInput() != op.getLhs())
      return false;
    auto others = llvm::to_vector(llvm::seq(getNdim(op)));
    llvm::erase_if(others, [&](int64_t dim) { return llvm::is_contained(sum.getDims(), dim); });
    return dropUnits(getShape(sum), others) ==
               dropUnits(getShape(spread.getInput()), spread.getDims()) &&
           find(op.getLhs()).low >= 0;
  }

  DenseMap<Value, Bounds> known;
};

} // namespace

bool mayRunOnParts(Operation *op, ArrayRef<unsigned> linear) {
  // A greater factor could make the parts overflow, far from where their sum would.
  constexpr double kGreatestFactor = 0x1p24;
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    if (llvm::is_contained(linear, operand.getOperandNumber()) ||
        !getElementType(operand.get()).isFloat())
      return true;
    Bounds bounds = BoundsFinder().find(operand.get());
    return (isa<DivOp>(op) ? bounds.invert() : bounds).getGreatestSize() <= kGreatestFactor;
  });
}

} // namespace vmesh

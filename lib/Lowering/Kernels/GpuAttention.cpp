//===- GpuAttention.cpp - Attention and its gradient, as calls of cuDNN or in blocks ===//

#include "AttentionBlocks.h"
#include "OnBuffers.h"
#include "Targets.h"
#include "vmesh/Dialect/VMesh/IR/AttentionOps.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"

namespace vmesh {

static View findView(Value tensor) {
  return View::find(tensor, [](Value) { return true; });
}

/// The elements of a tensor of integers, as `first + step * i`, if they are plainly so.
static std::optional<std::pair<int64_t, int64_t>> findProgression(Value tensor) {
  auto read = [](Attribute number, int64_t otherwise) {
    return number ? cast<IntegerAttr>(number).getValue().getSExtValue() : otherwise;
  };
  View view = findView(tensor);
  Operation *op = view.base.getDefiningOp();
  if (auto full = dyn_cast_or_null<FullOp>(op); full && isa<IntegerAttr>(full.getValue()))
    return std::pair(read(full.getValue(), 0), 0);
  for (auto [size, stride] : llvm::zip(getShape(tensor).drop_back(), view.layout.strides))
    if (size != 1 && stride != 0)
      return std::nullopt;
  if (view.layout.offset != 0 || view.layout.strides.empty() || view.layout.strides.back() != 1)
    return std::nullopt;
  if (auto range = dyn_cast_or_null<ArangeOp>(op);
      range && !isa_and_present<FloatAttr>(range.getStartAttr()) &&
      !isa_and_present<FloatAttr>(range.getStepAttr()))
    return std::pair(read(range.getStartAttr(), 0), read(range.getStepAttr(), 1));
  if (!isa_and_present<AddOp>(op) || getNumElements(view.base) != getShape(view.base).back())
    return std::nullopt;
  auto x = findProgression(op->getOperand(0)), y = findProgression(op->getOperand(1));
  if (!x || !y)
    return std::nullopt;
  return std::pair(x->first + y->first, x->second + y->second);
}

/// A gradient needs only the sum of the peak and the log of the total.
static bool servesOnlyGradients(Value statistic, unsigned operand) {
  return llvm::all_of(statistic.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    return isa<ViewOpInterface>(user)
               ? servesOnlyGradients(user->getResult(0), operand)
               : isa<AttentionGradOp>(user) && use.getOperandNumber() == operand;
  });
}

namespace {

/// The library takes a batch of heads. The heads are the last leading dims, along which a mask is
/// the same.
template <typename Op>
class LibraryAttention {
  static constexpr bool kIsGrad = std::is_same_v<Op, AttentionGradOp>;

public:
  explicit LibraryAttention(Op op)
      : op(op), b(op.getLoc(), op), shape(getShape(op.getQuery())), leading(std::ssize(shape) - 2),
        firstHead(std::max<int64_t>(leading - 1, 0)), keys(getShape(op.getKey())[leading]) {
    if (!op.getMask())
      return;
    SmallVector<int64_t> strides = findView(op.getMask()).layout.strides;
    for (firstHead = leading;
         firstHead > 0 && (strides[firstHead - 1] == 0 || shape[firstHead - 1] == 1);)
      --firstHead;
  }

  bool fits() {
    constexpr int64_t kWidthStep = 8, kMostWidth = 256, kMostBiasPerQuery = 4;
    for (int64_t width : {shape.back(), getShape(op.getValue()).back()})
      if (width % kWidthStep != 0 || width > kMostWidth)
        return false;
    // Its dropout has other bits, and the log of its sums would lose a row that floats mask out.
    if (!suitsTensorCores(op) || op.getSeeds() ||
        (op.getLimits() && findProgression(op.getLimits()) != std::pair<int64_t, int64_t>(1, 1)) ||
        (kIsGrad && getElementType(op->getOperand(3)) != getElementType(op.getQuery())))
      return false;
    return !op.getMask() || (getElementType(op.getMask()).isInteger(1) &&
                             countElements(shape.take_front(firstHead)) * shape[leading] * keys <=
                                 std::max(getNumElements(findView(op.getMask()).base),
                                          kMostBiasPerQuery * getNumElements(op.getQuery())));
  }

  Exprs build() {
    Exprs operands = {merge(op.getQuery()), merge(op.getKey()), merge(op.getValue())};
    if constexpr (kIsGrad)
      operands.append({imitateResult(merge(op.getGradient()), merge(op.getDelta()).widen()),
                       merge(op.getGradient()),
                       merge(op.getPeak()).widen() + merge(op.getLogTotal()).widen()});
    // The kernels subtract before they exponentiate, so what is masked must stay finite.
    // This is the least f16, which PyTorch gives it too.
    constexpr double kMaskedOut = -65504;
    if (op.getMask())
      operands.push_back(select(getMask(), operands[0].scalar(0), kMaskedOut));
    bool givesPeak = !kIsGrad && !(servesOnlyGradients(op->getResult(1), 4) &&
                                   servesOnlyGradients(op->getResult(2), 5));
    int64_t d = shape.back(), e = getShape(op.getValue()).back();
    double flops =
        countFlops({2, countElements(shape.drop_back()), keys, kIsGrad ? 3 * d + 2 * e : d + e});
    Exprs results =
        callRoutine(op->getName().stripDialect(), {op.getFactor(), op.getLimits() ? 1.0 : 0.0},
                    flops, operands, [&](ArrayRef<Expr> own) { return define(own, givesPeak); });
    for (Expr &result : results)
      result = result.widen();
    if (kIsGrad)
      return results;
    Expr logTotal = givesPeak ? results.pop_back_val().apply<LogOp>()
                              : results[1].scalar(0).broadcastTo(results[1].shape());
    results.push_back(logTotal);
    if (op.getMask()) {
      Expr seen = getMask();
      if (op.getLimits())
        seen = seen & (Expr::iota(b, seen.shape(), 2) >= Expr::iota(b, seen.shape(), 3));
      Expr sees = seen.reduce(Combiner::Max, 3);
      for (Expr &result : results)
        result = select(result.ndim() == 4 ? sees.unsqueeze(3) : sees, result, 0);
    }
    return results;
  }

private:
  Expr merge(Value tensor) {
    ArrayRef<int64_t> own = getShape(tensor);
    SmallVector<int64_t> merged = {countElements(own.take_front(firstHead)),
                                   countElements(own.slice(firstHead, leading - firstHead))};
    llvm::append_range(merged, own.drop_front(leading));
    return Expr(b, tensor).reshape(merged);
  }

  Expr getMask() {
    Expr mask(b, op.getMask());
    for (int64_t dim : llvm::seq(firstHead, leading))
      mask = mask.slice(dim, 0, 1);
    return merge(mask);
  }

  /// The library wants the result only for its product with the gradient, which is delta. This is
  /// the least vector that has that product.
  static Expr imitateResult(Expr gradient, Expr delta) {
    Expr wide = gradient.widen();
    Expr size = wide.apply<AbsOp>().reduce(Combiner::Max, 3);
    size = size.equals(0).choose(size.scalar(1), size);
    Expr unit = wide / size.unsqueeze(3);
    Expr length = max((unit * unit).reduce(Combiner::Sum, 3), size.scalar(1));
    return (unit * (delta / size / length).unsqueeze(3)).cast(gradient.element());
  }

  Exprs define(ArrayRef<Expr> own, bool givesPeak) {
    ArrayRef<int64_t> rows = own[0].shape().drop_back();
    auto wide = [&](ArrayRef<int64_t> sizes) -> Type {
      return RankedTensorType::get(sizes, b.getF32Type());
    };
    SmallVector<int64_t> scores(rows), result(rows);
    scores.push_back(keys);
    result.push_back(own[2].shape().back());
    OpRebuild copy{
        b, SmallVector<Value>(own.take_front(3)), {wide(result), wide(rows), wide(rows)}};
    if (kIsGrad) {
      copy.operands.append({own[4], own[5], own[5].scalar(0).broadcastTo(rows),
                            (own[3].widen() * own[4].widen()).reduce(Combiner::Sum, 3)});
      copy.resultTypes = {wide(own[0].shape()), wide(own[1].shape()), wide(own[2].shape())};
    }
    if (op.getMask())
      copy.operands.push_back(own.back().equals(0).broadcastTo(scores));
    if (op.getLimits())
      copy.operands.push_back((Expr::arange(b, rows.back()) + 1).broadcastTo(rows));
    Operation *whole = copy.clone(op);
    Exprs results = attendInBlocks(b, whole);
    whole->erase();
    for (Expr &tensor : MutableArrayRef(results).take_front(kIsGrad ? 3 : 1))
      tensor = tensor.cast(own[0].element());
    if (kIsGrad)
      return results;
    if (givesPeak)
      return {results[0], results[1], results[2].apply<ExpOp>()};
    return {results[0], results[1] + results[2]};
  }

  Op op;
  Builder b;
  ArrayRef<int64_t> shape;
  int64_t leading, firstHead, keys;
};

} // namespace

static Fit fitGpuAttention(Operation *op) {
  return needsBlocks(op) || suitsTensorCores(op) ? Fit::Better : Fit::Possible;
}

template <typename Op>
static void buildGpuAttention(Operation *op, function_ref<bool(Value)>) {
  Builder b(op->getLoc(), op);
  LibraryAttention<Op> library(cast<Op>(op));
  Exprs results =
      library.fits() ? library.build() : attendInBlocks(b, op, fitGpuAttention(op) != Fit::Better);
  for (auto [old, result] : llvm::zip_equal(op->getResults(), results))
    old.replaceAllUsesWith(result.reshape(getShape(old)));
}

const TargetKernel kGpuAttention = {fitGpuAttention, buildGpuAttention<AttentionOp>};
const TargetKernel kGpuAttentionGrad = {fitGpuAttention, buildGpuAttention<AttentionGradOp>};

} // namespace vmesh

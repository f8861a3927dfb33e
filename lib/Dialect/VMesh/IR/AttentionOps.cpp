//===- AttentionOps.cpp - Scaled dot-product attention, and its gradient --===//

#include "vmesh/Dialect/VMesh/IR/AttentionOps.h"

#include "Verification.h"
#include "vmesh/Base/Limits.h"
#include "vmesh/Dialect/VMesh/IR/ContractionOps.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"

#include <cmath>

namespace vmesh {

namespace {

/// What one of a tensor's last dims runs over.
enum class Axis : uint8_t { Queries, Keys, Width, ValueWidth };

struct Tensor {
  StringRef name;
  /// A position among the operands, and then the results.
  unsigned port;
  SmallVector<Axis, 2> axes;
  /// Whether it has the keys' heads, and not the queries'.
  bool isOfKeys = false;
  bool broadcasts = false;
};

template <typename Op>
class Attention {
  static constexpr bool kIsGrad = std::is_same_v<Op, AttentionGradOp>;

public:
  explicit Attention(Op op) : op(op), leading(getNdim(op.getQuery()) - 2) {
    using enum Axis;
    auto add = [&](StringRef name, SmallVector<Axis, 2> axes, bool isOfKeys = false) {
      tensors.push_back({name, static_cast<unsigned>(tensors.size()), std::move(axes), isOfKeys});
    };
    auto addOption = [&](Value given, StringRef name, SmallVector<Axis, 2> axes) {
      if (!given)
        return;
      add(name, std::move(axes));
      tensors.back().broadcasts = true;
    };
    auto addInputs = [&](StringRef query, StringRef key, StringRef value) {
      add(query, {Queries, Width});
      add(key, {Keys, Width}, /*isOfKeys=*/true);
      add(value, {Keys, ValueWidth}, /*isOfKeys=*/true);
    };
    auto addOutputs = [&](StringRef result) {
      add(result, {Queries, ValueWidth});
      add("a peak", {Queries});
      add("a log of the total", {Queries});
    };
    addInputs("a query", "a key", "a value");
    if (kIsGrad) {
      addOutputs("a gradient");
      add("a delta", {Queries});
    }
    addOption(op.getMask(), "a mask", {Queries, Keys});
    addOption(op.getLimits(), "limits", {Queries});
    addOption(op.getSeeds(), "seeds", {Queries});
    kIsGrad ? addInputs("results", "results", "results") : addOutputs("a result");
  }

  LogicalResult verify() {
    if (leading < 0) // attention_c1
      return op.emitOpError() << "needs a query with at least two dims: the tokens and the width";
    for (const Tensor &tensor : tensors) { // attention_c1, attention_c4, attention_c6
      int64_t ndim = leading + std::ssize(tensor.axes);
      if (!(tensor.broadcasts && getNdim(get(tensor)) < ndim) &&
          failed(verifyNdim(op, tensor.name, get(tensor), ndim)))
        return failure();
    }
    auto [heads, keyHeads] = countHeads();
    if (isKnown(heads) && isKnown(keyHeads) && heads != keyHeads &&
        (keyHeads == 0 || heads % keyHeads != 0)) // attention_c2
      return op.emitOpError() << "has " << heads << " heads of queries, which its " << keyHeads
                              << " heads of keys do not divide";
    if (heads != keyHeads && leading + 3 > kMaxNdim)
      return op.emitOpError() << "would have groups of heads of a tensor rank over " << kMaxNdim;
    if (failed(verifySignature(op))) // attention_c2, attention_c3, attention_c4, attention_c6
      return failure();
    Type element = getElementType(op.getQuery());
    for (const Tensor &tensor : ArrayRef(tensors).take_front(op->getNumOperands())) {
      Value operand = get(tensor); // attention_c4, attention_c8
      Type own = getElementType(operand);
      bool isMask = tensor.broadcasts && tensor.axes.size() == 2;
      if ((isMask || !tensor.broadcasts) && own != element && own != getAccumulatorType(element) &&
          !(isMask && own.isInteger(1)))
        return op.emitOpError() << "cannot take " << tensor.name << " of " << own
                                << " with queries of " << element;
    }
    double p = op.getDropout();
    if (!(p >= 0 && p < 1) || (p > 0) != static_cast<bool>(op.getSeeds())) // attention_c5
      return op.emitOpError()
             << "needs a dropout from 0 up to 1, and seeds exactly if that is not 0";
    return verifyAccumulator(op, element); // attention_c7
  }

  Signature getSignature() {
    SignatureBuilder sig(op);
    auto [heads, keyHeads] = countHeads();
    for (int64_t dim : llvm::seq(leading)) {
      bool isGrouped = dim == leading - 1 && (heads != keyHeads || !isKnown(heads));
      for (bool ofKeys : {false, true}) {
        if (!ofKeys || isGrouped)
          isGrouped ? sig.whole() : sig.parallel();
        for (const Tensor &tensor : tensors)
          if (tensor.isOfKeys == ofKeys)
            name(sig, tensor, dim);
      }
    }
    // The pieces hold all the scores, which for a few queries are no more than the keys and values.
    bool isCompact = getSize(Axis::Queries) - getSize(Axis::Width) <= getSize(Axis::ValueWidth);
    for (Axis axis : {Axis::Queries, Axis::Keys, Axis::Width, Axis::ValueWidth}) {
      if (axis == Axis::Queries)
        kIsGrad ? sig.reduced(Combiner::Sum) : sig.parallel();
      else
        isCompact ? sig.decomposed() : sig.whole();
      for (const Tensor &tensor : tensors)
        if (const Axis *found = llvm::find(tensor.axes, axis); found != tensor.axes.end())
          name(sig, tensor, leading + (found - tensor.axes.begin()));
    }
    Signature signature = sig.build();
    // The last two factors are the widths, and a product runs over one of them.
    auto last = static_cast<unsigned>(signature.factors.size() - 1);
    for (unsigned product : llvm::seq(kIsGrad ? 5 : 2)) {
      DimFactors &nest = signature.nests.emplace_back(signature.operands[0]);
      nest.back() = last - 2;
      nest.push_back(last - 1 + product % 2);
    }
    return signature;
  }

  bool lacksCoreForm() {
    return op.getCausal() || countHeads().first != countHeads().second ||
           llvm::any_of(tensors, [&](const Tensor &tensor) {
             return tensor.port >= op->getNumOperands()
                        ? isHalfWidthFloat(getElementType(get(tensor)))
                        : getShape(get(tensor)) != ArrayRef(getFullShape(tensor));
           });
  }

  /// The heads of a group get a dim of their own, along which its key and its value are broadcast.
  SmallVector<Value> toCoreForm(Builder &b) {
    auto [heads, keyHeads] = countHeads();
    bool isGrouped = heads != keyHeads;
    auto group = [&, keyHeads = keyHeads](SmallVector<int64_t> shape) {
      if (isGrouped) {
        shape[leading - 1] /= keyHeads;
        shape.insert(shape.begin() + leading - 1, keyHeads);
      }
      return shape;
    };
    auto spread = [&](Expr x, const Tensor &tensor) {
      SmallVector<int64_t> shape = getFullShape(tensor);
      return isGrouped && tensor.isOfKeys ? x.broadcastAlong(group(shape), leading)
                                          : x.broadcastTo(shape).reshape(group(shape));
    };
    OpRebuild core{b, {}, {}};
    for (const Tensor &tensor : tensors) {
      if (tensor.port < op->getNumOperands())
        core.operands.push_back(spread(Expr(b, get(tensor)), tensor));
      else
        core.resultTypes.push_back(
            RankedTensorType::get(group(getFullShape(tensor)), getSumType()));
    }
    Value limits;
    if (op.getCausal()) {
      Expr seen = Expr::arange(b, getSize(Axis::Queries)) + 1;
      limits = spread(op.getLimits() ? min(seen, Expr(b, op.getLimits())) : seen,
                      {"", 0, {Axis::Queries}});
    }
    auto copy = cast<Op>(core.clone(op));
    copy.setCausal(false);
    if (limits)
      copy.getLimitsMutable().assign(limits);

    SmallVector<Value> results;
    for (auto [wide, tensor] :
         llvm::zip_equal(copy->getResults(), ArrayRef(tensors).take_back(3))) {
      Expr result(b, wide);
      if (isGrouped && tensor.isOfKeys)
        result = result.reduce(Combiner::Sum, leading);
      results.push_back(result.reshape(getShape(get(tensor))).cast(getElementType(get(tensor))));
    }
    return results;
  }

  double getFactor() {
    if (std::optional<APFloat> scale = op.getScale())
      return scale->convertToDouble();
    return 1 / std::sqrt(static_cast<double>(std::max<int64_t>(getSize(Axis::Width), 1)));
  }

  /// The contraction of two tensors' last dims, which have these letters. Their others are a batch.
  Expr multiply(Expr lhs, Expr rhs, StringRef equation) {
    std::string batch = getBatchLetters(leading);
    Einsum own = Einsum::parse(equation);
    if (lhs.element() != rhs.element())
      std::tie(lhs, rhs) = std::pair(lhs.widen(), rhs.widen());
    return contract({batch + own.lhs, batch + own.rhs, batch + own.result}, lhs, rhs);
  }

  Expr getScores(Builder &b) {
    Expr scores = multiply(Expr(b, op.getQuery()), Expr(b, op.getKey()), "qd,kd->qk") * getFactor();
    if (Value mask = op.getMask())
      scores = scores + (getElementType(mask).isInteger(1)
                             ? select(Expr(b, mask), scores.scalar(0), -INFINITY)
                             : Expr(b, mask).widen());
    if (Value limits = op.getLimits())
      scores = select(getKeyIndex(scores) < alongKeys(scores, limits), scores, -INFINITY);
    return scores;
  }

  Expr dropOut(Expr weights) {
    if (!op.getSeeds())
      return weights;
    Builder &b = weights.getBuilder();
    Expr bits = Expr::create(RandomBitsOp::getOperationName(),
                             {alongKeys(weights, op.getSeeds()), getKeyIndex(weights)},
                             b.getIntegerType(32, /*isSigned=*/false));
    Expr isKept = bits.apply<ShiftRightOp>(8) >= scalar::getDropoutThreshold(op.getDropout());
    return weights * select(isKept, weights.scalar(1 / (1 - op.getDropout())), 0);
  }

  /// `perQuery` in the shape of the scores.
  static Expr alongKeys(Expr scores, Value perQuery) {
    return Expr(scores.getBuilder(), perQuery)
        .widen()
        .broadcastAlong(scores.shape(), scores.ndim() - 1);
  }

private:
  static Expr getKeyIndex(Expr scores) {
    return Expr::iota(scores.getBuilder(), scores.shape(), scores.ndim() - 1);
  }

  Value get(const Tensor &tensor) {
    return tensor.port < op->getNumOperands() ? op->getOperand(tensor.port)
                                              : op->getResult(tensor.port - op->getNumOperands());
  }
  Type getSumType() { return getAccumulatorType(getElementType(op.getQuery())); }

  int64_t getSize(Axis axis) {
    Value tensor = axis == Axis::Queries || axis == Axis::Width ? op.getQuery() : op.getValue();
    int64_t size = getShape(tensor)[leading + (axis == Axis::Width || axis == Axis::ValueWidth)];
    return isKnown(size) ? size : -1;
  }

  /// Of the queries, and of the keys.
  std::pair<int64_t, int64_t> countHeads() {
    if (leading == 0)
      return {1, 1};
    return {getShape(op.getQuery())[leading - 1], getShape(op.getKey())[leading - 1]};
  }

  /// With the queries' leading dims.
  SmallVector<int64_t> getFullShape(const Tensor &tensor) {
    SmallVector<int64_t> shape(getShape(op.getQuery()).take_front(leading));
    for (Axis axis : tensor.axes)
      shape.push_back(getSize(axis));
    return shape;
  }

  /// Gives the last factor to what would be dim `dim` of the tensor, unless that is broadcast.
  void name(SignatureBuilder &sig, const Tensor &tensor, int64_t dim) {
    Value value = get(tensor);
    int64_t own = dim - leading - std::ssize(tensor.axes) + getNdim(value);
    if (own < 0 ||
        (tensor.broadcasts && getShape(value)[own] == 1 && getFullShape(tensor)[dim] != 1))
      return;
    if (tensor.port < op->getNumOperands())
      sig.operand(tensor.port, own);
    else
      sig.result(tensor.port - op->getNumOperands(), own);
  }

  Op op;
  int64_t leading;
  SmallVector<Tensor, 13> tensors;
};

} // namespace

LogicalResult AttentionOp::verify() { return Attention(*this).verify(); }
Signature AttentionOp::getSignature() { return Attention(*this).getSignature(); }
bool AttentionOp::lacksCoreForm() { return Attention(*this).lacksCoreForm(); }
SmallVector<Value> AttentionOp::toCoreForm(Builder &b) { return Attention(*this).toCoreForm(b); }
double AttentionOp::getFactor() { return Attention(*this).getFactor(); }

SmallVector<Value> AttentionOp::decompose(Builder &b) {
  Attention attention(*this);
  Expr scores = attention.getScores(b);
  Expr peak = scores.reduce(Combiner::Max, scores.ndim() - 1), isEmpty = peak.equals(-INFINITY);
  peak = select(isEmpty, peak.scalar(0), peak);
  Expr weights = (scores - attention.alongKeys(scores, peak)).apply<ExpOp>();
  Expr total = select(isEmpty, peak.scalar(1), weights.reduce(Combiner::Sum, scores.ndim() - 1));
  Expr sum = attention.multiply(attention.dropOut(weights), Expr(b, getValue()), "qk,ke->qe");
  return {sum / attention.alongKeys(sum, total), peak, total.apply<LogOp>()};
}

LogicalResult AttentionGradOp::verify() { return Attention(*this).verify(); }
Signature AttentionGradOp::getSignature() { return Attention(*this).getSignature(); }
bool AttentionGradOp::lacksCoreForm() { return Attention(*this).lacksCoreForm(); }
SmallVector<Value> AttentionGradOp::toCoreForm(Builder &b) {
  return Attention(*this).toCoreForm(b);
}
double AttentionGradOp::getFactor() { return Attention(*this).getFactor(); }

SmallVector<Value> AttentionGradOp::decompose(Builder &b) {
  Attention attention(*this);
  Expr scores = attention.getScores(b), gradient(b, getGradient());
  Expr shifted = scores - attention.alongKeys(scores, getPeak());
  Expr weights = (shifted - attention.alongKeys(scores, getLogTotal())).apply<ExpOp>();
  Expr pull = attention.dropOut(attention.multiply(gradient, Expr(b, getValue()), "qe,ke->qk"));
  Expr slope = weights * (pull - attention.alongKeys(scores, getDelta())) * getFactor();
  return {attention.multiply(slope, Expr(b, getKey()), "qk,kd->qd"),
          attention.multiply(slope, Expr(b, getQuery()), "qk,qd->kd"),
          attention.multiply(attention.dropOut(weights), gradient, "qk,qe->ke")};
}

} // namespace vmesh

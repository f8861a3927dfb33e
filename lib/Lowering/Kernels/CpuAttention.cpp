//===- CpuAttention.cpp - Attention and its gradient, in tiles ------------===//

#include "OnBuffers.h"
#include "Targets.h"
#include "vmesh/Dialect/VMesh/IR/AttentionOps.h"
#include "vmesh/Dialect/VMesh/IR/Einsum.h"

namespace vmesh {

template <typename Op>
static Fit fitAttention(Operation *any) {
  // A vector holds queries, and with fewer the scores take less room than the keys.
  constexpr int64_t kFewestQueries = 8;
  auto op = cast<Op>(any);
  ArrayRef<int64_t> query = getShape(op.getQuery()).take_back(2),
                    value = getShape(op.getValue()).take_back(2);
  if (query[1] + value[1] > kernel::AttentionOp::kMostWidth || value[0] > INT32_MAX / 2)
    return Fit::Impossible;
  return query[0] >= kFewestQueries ? Fit::Better : Fit::Possible;
}

template <typename Op>
static void buildAttention(Operation *any, function_ref<bool(Value)> isStoredAnyway) {
  auto op = cast<Op>(any);
  Builder b(op.getLoc(), op);
  ArrayRef<int64_t> query = getShape(op.getQuery()), value = getShape(op.getValue()).take_back(2);
  std::string batch = getBatchLetters(query.size() - 2);
  SmallVector<int64_t> sizes(query.drop_back());
  sizes.append({value[0], query.back(), value[1]});

  // The letters are the queries, the keys, and the widths of a key and of a value.
  SmallVector<StringRef> letters = {"qd", "kd", "ke"};
  if (isa<AttentionGradOp>(any))
    letters.append({"qe", "q", "q", "q"});
  size_t saved = letters.size() - 3;
  if (op.getMask())
    letters.push_back("qk");
  letters.resize(op->getNumOperands(), "q");
  SmallVector<Value> inputs;
  SmallVector<Layout> layouts;
  for (auto [operand, own] : llvm::zip_equal(op->getOperands(), letters)) {
    View view = View::find(operand, isStoredAnyway);
    inputs.push_back(view.base);
    layouts.push_back(view.forLoops(batch + "qkde", batch + own.str()));
  }

  op->replaceAllUsesWith(runOnBuffers(b, inputs, op->getResultTypes(), [&](ValueRange buffers) {
    size_t next = 3 + saved;
    auto take = [&](Value given) { return given ? buffers[next++] : Value(); };
    Value mask = take(op.getMask()), limits = take(op.getLimits()), seeds = take(op.getSeeds());
    kernel::AttentionOp::create(
        b, buffers[0], buffers[1], buffers[2], buffers.slice(3, saved), mask, limits, seeds,
        buffers.take_back(3), b.getDenseI64ArrayAttr(sizes),
        kernel::toAttribute(b.getContext(), layouts), b.getF64FloatAttr(op.getFactor()),
        b.getF64FloatAttr(op.getDropout()));
  }));
}

const TargetKernel kCpuAttention = {fitAttention<AttentionOp>, buildAttention<AttentionOp>};
const TargetKernel kCpuAttentionGrad = {fitAttention<AttentionGradOp>,
                                        buildAttention<AttentionGradOp>};

} // namespace vmesh

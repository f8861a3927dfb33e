//===- CombineAllReduces.cpp - Small all-reduces share one call -----------===//
//
// Before: functions that have just been partitioned say so.
// After:  the small all-reduces in those that differ only in their operands, and do not depend on
//         each other, are one. Those that the user wrote in a local_map are left alone.
//
// One walk keeps a bucket of all-reduces open, and holds back the pure ops that use their results.
// The bucket closes at a message, a collective of the user's, or an op that cannot wait. Its
// members then run as one, where the last of them stood, and the ops that were held back follow.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/Comm/IR/CommOps.h"
#include "vmesh/Dialect/VMesh/IR/TensorExpr.h"
#include "vmesh/Dialect/VMesh/IR/WindowOps.h"
#include "vmesh/Passes.h"

namespace vmesh {

#define GEN_PASS_DEF_COMBINEALLREDUCESPASS
#include "vmesh/Passes.h.inc"

/// Above this, copying into a shared buffer costs more than the call that it saves.
constexpr int64_t kSmallBytes = 16 << 10;

static bool isCandidate(comm::AllReduceOp op) {
  ShapedType type = op.getType();
  return !op.getLocalAxes() &&
         type.getNumElements() * getByteWidth(type.getElementType()) <= kSmallBytes;
}

static bool keepsItsOrder(Operation *op) {
  return isa<GroupOpInterface>(op) &&
         (!isa<comm::CollectiveOpInterface>(op) || op->hasAttr(comm::kLocalAxesAttr));
}

namespace {

class Bucket {
public:
  explicit Bucket(MeshOp mesh) : mesh(mesh) {}

  void visit(Operation *op) {
    bool mustWait = llvm::any_of(op->getOperands(), [&](Value operand) {
      return pending.contains(operand.getDefiningOp());
    });
    bool usesOuterValues = op->getNumRegions() > 0 && !op->hasTrait<OpTrait::IsIsolatedFromAbove>();
    auto reduce = dyn_cast<comm::AllReduceOp>(op);
    if (reduce && isCandidate(reduce)) {
      if (mustWait || !matches(reduce))
        close();
      members.push_back(reduce);
      pending.insert(op);
    } else if (usesOuterValues || op->hasTrait<OpTrait::IsTerminator>() ||
               (!isMemoryEffectFree(op) && (mustWait || keepsItsOrder(op)))) {
      close();
    } else if (mustWait) {
      heldBack.push_back(op);
      pending.insert(op);
    }
  }

private:
  bool matches(comm::AllReduceOp op) {
    return members.empty() ||
           (op.getAxes() == members[0].getAxes() && op.getCombiner() == members[0].getCombiner() &&
            getElementType(op) == getElementType(members[0]));
  }

  void close() {
    if (members.size() > 1)
      merge();
    members.clear();
    heldBack.clear();
    pending.clear();
  }

  void merge() {
    comm::AllReduceOp last = members.back();
    auto ahead =
        llvm::filter_to_vector(heldBack, [&](Operation *op) { return op->isBeforeInBlock(last); });
    for (Operation *op : llvm::reverse(ahead))
      op->moveAfter(last);

    Builder b(FusedLoc::get(mesh.getContext(),
                            llvm::map_to_vector(members, [](auto op) { return op.getLoc(); })),
              last);
    SmallVector<Value> parts;
    int64_t total = 0;
    StringAttr reason;
    for (comm::AllReduceOp member : members) {
      parts.push_back(Expr(b, member.getInput()).reshape(member.getType().getNumElements()));
      total += member.getType().getNumElements();
      reason = reason ? reason : member.getReasonAttr();
    }
    Value joined =
        ConcatOp::create(b, RankedTensorType::get(total, getElementType(last)), parts, int64_t{0});
    Value reduced =
        comm::createCollective(b, mesh, last.getAxisSet(), last.getExchange(), joined, reason);

    int64_t start = 0;
    for (auto [member, part] : llvm::zip_equal(members, parts)) {
      Expr own(b,
               SliceOp::create(b, part.getType(), reduced, int64_t{0}, start, /*step=*/int64_t{1}));
      member.replaceAllUsesWith(Value(own.reshape(getShape(member))));
      start += getShape(part)[0];
    }
    for (comm::AllReduceOp member : members)
      member.erase();
  }

  MeshOp mesh;
  SmallVector<comm::AllReduceOp> members;
  SmallVector<Operation *> heldBack;
  /// The members, and the ops that are held back.
  DenseSet<Operation *> pending;
};

} // namespace

static void combineAllReduces(Block &block, MeshOp mesh) {
  Bucket bucket(mesh);
  for (Operation &op : block) {
    bucket.visit(&op);
    for (Region &region : op.getRegions())
      combineAllReduces(region.front(), mesh);
  }
}

namespace {

struct CombineAllReducesPass : impl::CombineAllReducesPassBase<CombineAllReducesPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      auto mesh = function->getAttrOfType<FlatSymbolRefAttr>(kPerRankAttr);
      if (!function->removeAttr(kUnscheduledAttr) || !mesh || function.isExternal())
        continue;
      combineAllReduces(function.front(), lookupMesh(function, mesh));
      function.walk([](GroupOpInterface op) { op->removeAttr(comm::kLocalAxesAttr); });
    }
  }
};

} // namespace
} // namespace vmesh

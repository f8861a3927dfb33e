//===- Localize.cpp - Turn a placed program into one rank's program -------===//
//
// Before: every tensor has a placement, and only a redistribute changes one.
// After:  tensors have builtin types of the padded local shapes, and comm ops move the data. The
//         function keeps its global types in attributes.
//
// Each op is built again for one shard, by its `localize` hook. The kinds of its split factors say
// what else it takes: a mask on padding, the edges of its neighbours, or a carry. The mask is a
// select, never a multiply: padding may hold NaN.
//
//===----------------------------------------------------------------------===//

#include "RankEmitter.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"
#include "vmesh/Dialect/VMesh/IR/PlacementOps.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Normalize/Simplify.h"
#include "vmesh/Transforms/Placement/Strategy.h"

#include "mlir/IR/IRMapping.h"

namespace vmesh {

#define GEN_PASS_DEF_LOCALIZEPASS
#include "vmesh/Passes.h.inc"

static ShardedTensorType getShardedType(Value value) {
  return cast<ShardedTensorType>(value.getType());
}

namespace {

class OpShard final : public Shard {
public:
  OpShard(Builder &b, RankEmitter &rank, Operation *op) : Shard(b), rank(rank), op(op) {}

  LocalDim getOperandDim(unsigned operand, int64_t dim) override {
    return getLocalDim(op->getOperand(operand), dim);
  }
  LocalDim getResultDim(unsigned result, int64_t dim) override {
    return getLocalDim(op->getResult(result), dim);
  }
  Value cutResult(unsigned result, Value whole) override {
    ShardedTensorType type = getShardedType(op->getResult(result));
    Placements replicated(type.getPlacements().size());
    return rank.redistribute(whole, ShardedTensorType::get(type, type.getMesh(), replicated),
                             type.getPlacements(), nullptr);
  }

  Value gatherAlong(unsigned operand, int64_t dim, Value local) override {
    return rank.exchange(Expr(builder, local), getAxes(op->getOperand(operand), dim),
                         {.concatDim = dim}, "ranks merge their candidates along a split dim");
  }

  SmallVector<Value> build(const Signature &signature) {
    regroupUnevenDims(signature);
    forEachSplitDim(
        signature, [&](unsigned operand, int64_t dim, AxisSet axes, const Factor &factor) {
          Expr local(builder, operands[operand]);
          if (factor.kind == FactorKind::Moved)
            operands[operand] = rank.fetchWindow(local, dim, axes,
                                                 {rank.getMesh(), axes, factor, operand,
                                                  getShape(op->getOperand(operand))[dim],
                                                  getShape(op->getResult(0))[dim]});
          if (factor.kind != FactorKind::Reduced && factor.kind != FactorKind::Scanned)
            return;
          if (LocalDim part = getOperandDim(operand, dim); part.hasPadding)
            operands[operand] =
                local.maskFrom(dim, Expr(builder, part.size), local.identity(factor.combiner));
        });
    Type element = op->getNumResults() > 0 ? getElementType(op->getResult(0)) : nullptr;
    forEachSplitDim(signature, [&](unsigned operand, int64_t, AxisSet, const Factor &factor) {
      // A line that is whole keeps its total in f64. A carry that is rounded would make a running
      // sum of positive terms fall where two shards meet.
      if (factor.kind != FactorKind::Scanned || !element.isF32() ||
          (factor.combiner != Combiner::Sum && factor.combiner != Combiner::Prod))
        return;
      operands[operand] = Expr(builder, operands[operand]).cast(builder.getF64Type());
      resultTypes[0] = cast<ShapedType>(resultTypes[0]).clone(builder.getF64Type());
    });
    SmallVector<Value> results = cast<SignatureOpInterface>(op).localize(*this);
    forEachSplitDim(signature, [&](unsigned operand, int64_t dim, AxisSet axes,
                                   const Factor &factor) {
      if (factor.kind != FactorKind::Scanned)
        return;
      Expr carry = rank.fetchCarry(Expr(builder, operands[operand]), dim, axes, factor.combiner);
      results[0] = carry.broadcastAlong(getShape(results[0]), dim)
                       .combine(factor.combiner, Expr(builder, results[0]))
                       .cast(element);
    });
    return results;
  }

private:
  AxisSet getAxes(Value value, int64_t dim) const {
    return rank.getGeometry(getShardedType(value)).getAxesSplitting(dim);
  }

  LocalDim getLocalDim(Value value, int64_t dim) {
    return rank.getLocalDim(getShape(value)[dim], getAxes(value, dim));
  }

  /// Where a reshape cuts or merges a dim that is not split evenly, a rank's run of the flattened
  /// group is not the same on both sides. It gets the result's, in a shape that the op can take as
  /// it is.
  void regroupUnevenDims(const Signature &signature) {
    for (auto [index, factor] : llvm::enumerate(signature.factors)) {
      if (!factor.sizeWithinDim || !factor.canBeSplit())
        continue;
      int64_t from = llvm::find(signature.operands[0], index) - signature.operands[0].begin();
      int64_t to = llvm::find(signature.results[0], index) - signature.results[0].begin();
      Value whole = op->getOperand(0);
      AxisSet axes = getAxes(whole, from);
      if (!EdgeExchange::isNeeded(rank.getMesh(), axes, factor))
        continue;
      // The groups before this one are in the result's form by now.
      int64_t before = countElements(cast<ShapedType>(resultTypes[0]).getShape().take_front(to));
      int64_t run = rank.getLocalType(getShardedType(whole)).getDimSize(from) * factor.units[0];
      Expr flat = Expr(builder, operands[0])
                      .reshape({before, run, getNumElements(operands[0]) / before / run});
      operands[0] = rank.fetchWindow(
          flat, 1, axes,
          {rank.getMesh(), axes, factor, 0, getShape(whole)[from], getShape(op->getResult(0))[to]});
    }
  }

  void forEachSplitDim(const Signature &signature,
                       function_ref<void(unsigned, int64_t, AxisSet, const Factor &)> visit) {
    for (auto [operand, dims] : llvm::enumerate(signature.operands))
      for (auto [dim, index] : llvm::enumerate(dims))
        if (signature.factors[index].kind != FactorKind::Parallel)
          if (AxisSet axes = getAxes(op->getOperand(operand), dim))
            visit(operand, dim, axes, signature.factors[index]);
  }

  RankEmitter &rank;
  Operation *op;
};

class Partitioner {
public:
  explicit Partitioner(MeshOp mesh)
      : mesh(mesh), b(mesh.getLoc(), mesh.getContext()), rank(b, mesh) {}

  /// Builds the rank's program in a new block, so that a failure changes nothing.
  LogicalResult partition(func::FuncOp function) {
    Block &global = function.front();
    if (failed(checkPlaced(function, global.getArgumentTypes())))
      return failure();
    auto local = std::make_unique<Block>();
    for (BlockArgument argument : global.getArguments())
      locals.map(argument, local->addArgument(rank.getLocalType(getShardedType(argument)),
                                              argument.getLoc()));
    b.setInsertionPointToStart(local.get());
    for (Operation &op : global)
      if (failed(partition(&op)))
        return failure();

    for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
      function.setArgAttr(index, kGlobalTypeAttr, TypeAttr::get(type));
      function.removeArgAttr(index, kImplicitReplicationAttr);
    }
    for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
      function.setResultAttr(index, kGlobalTypeAttr, TypeAttr::get(type));
    function->setAttr(kPerRankAttr, findMeshWithin(function));
    function.setType(
        b.getFunctionType(local->getArgumentTypes(), local->getTerminator()->getOperandTypes()));
    global.erase();
    function.getBody().push_back(local.release());
    return success();
  }

private:
  static LogicalResult emitUnplaced(Operation *op, StringRef problem) {
    return op->emitOpError() << problem << "; run --vmesh-propagate-sharding first";
  }

  static LogicalResult checkPlaced(Operation *op, TypeRange types) {
    return llvm::all_of(types, llvm::IsaPred<ShardedTensorType>)
               ? success()
               : emitUnplaced(op, "has a tensor with no placement");
  }

  LogicalResult partition(Operation *op) {
    b.setLoc(op->getLoc());
    if (failed(checkPlaced(op, op->getResultTypes())))
      return failure();
    if (op->hasTrait<OpTrait::IsTerminator>()) {
      b.clone(*op, locals);
      return success();
    }
    if (auto control = dyn_cast<ControlOpInterface>(op))
      return partitionControl(control);
    if (auto change = dyn_cast<RedistributeOp>(op)) {
      locals.map(change.getResult(),
                 rank.redistribute(locals.lookup(change.getInput()),
                                   getShardedType(change.getInput()),
                                   change.getType().getPlacements(), change.getReasonAttr()));
      return success();
    }

    auto shardable = dyn_cast<SignatureOpInterface>(op);
    if (!shardable || !isInCoreForm(op))
      return emitUnplaced(op, "is not a core op");
    Signature signature = shardable.getSignature();
    if (!recoverSplitFactors(op, signature, rank.getMesh()))
      return emitUnplaced(op, "cannot run on its placements as they are");

    if ((isa<StructuredOpInterface>(op) || getAccumulator(op)) && !isCopied(op)) {
      note::add(op, note::kAlone, b.getUnitAttr());
      b.setLoc(op->getLoc());
    }
    OpShard shard(b, rank, op);
    for (Value operand : op->getOperands())
      shard.operands.push_back(locals.lookup(operand));
    for (Value result : op->getResults())
      shard.resultTypes.push_back(rank.getLocalType(getShardedType(result)));
    locals.map(op->getResults(), shard.build(signature));
    return success();
  }

  bool isCopied(Operation *op) {
    return llvm::any_of(op->getResults(), [&](Value result) {
      return llvm::any_of(llvm::enumerate(getShardedType(result).getPlacements()), [&](auto axis) {
        return axis.value().isReplicate() && rank.getMesh().getAxisSize(axis.index()) > 1;
      });
    });
  }

  LogicalResult partitionControl(ControlOpInterface op) {
    for (const Tie &tie : op.getTies())
      for (OpOperand *source : tie.sources)
        if (llvm::any_of(tie.targets,
                         [&](Value v) { return v.getType() != source->get().getType(); }))
          return emitUnplaced(op, "cannot run on its placements as they are");
    if (OpOperand *decider = op.getDecider();
        decider && llvm::any_of(getShardedType(decider->get()).getPlacements(),
                                std::mem_fn(&Placement::isPartial)))
      return emitUnplaced(op, "has a partial condition");
    if (failed(rebuildControl(
            b, op, locals, [&](Value value) { return rank.getLocalType(getShardedType(value)); },
            [&](OpOperand &use) { return locals.lookup(use.get()); },
            [&](Block &block) {
              return success(llvm::all_of(block.without_terminator(), [&](Operation &inner) {
                return succeeded(partition(&inner));
              }));
            })))
      return failure();
    if (auto loop = dyn_cast<WhileOp>(*op); loop && loop.getMasked())
      decideWhenToStop(loop);
    return success();
  }

  /// A rank stops when its own examples are done, unless its peers need it: because the region
  /// communicates along that axis, or because they share a value that it carries.
  void decideWhenToStop(WhileOp global) {
    auto local = locals.lookup(global.getResult(0)).getDefiningOp<WhileOp>();
    ShardGeometry mask = rank.getGeometry(getShardedType(global.getResult(0)));
    AxisSet split = 0, shared = 0;
    for (int64_t dim : llvm::seq(getNdim(global.getResult(0))))
      split |= mask.getAxesSplitting(dim);
    // The new block is not in the module yet, so its ops cannot look the mesh up themselves.
    local.walk([&](GroupOpInterface op) {
      shared |= isMemoryEffectFree(op) ? 0 : lookupAxes(global, op.getMeshAttr(), op.getAxes());
    });
    for (Value carried : global.getResults())
      for (auto [axis, placement] : llvm::enumerate(getShardedType(carried).getPlacements()))
        shared |= placement.isShard() ? 0 : axisBit(axis);

    auto dropPadding = [&](Expr active) {
      Builder &at = active.getBuilder();
      RankEmitter here(at, mesh);
      for (auto [dim, size] : llvm::enumerate(mask.getGlobalShape()))
        if (LocalDim part = here.getLocalDim(size, mask.getAxesSplitting(dim)); part.hasPadding)
          active = active.maskFrom(dim, Expr(at, part.size), active.scalar(0));
      return active;
    };
    if (!(split & shared)) {
      for (Operation *op : {local.getOperation(), local.getBody()->getTerminator()}) {
        Builder at(local.getLoc(), op);
        op->setOperand(0, dropPadding(Expr(at, op->getOperand(0))));
      }
      return;
    }
    ValueRange results = unmask(local, [&](Expr active) {
      Expr isAnyActive = isAnyTrue(dropPadding(active));
      return RankEmitter(active.getBuilder(), mesh)
          .exchange(isAnyActive, split & shared, {.combiner = Combiner::Max},
                    "ranks that communicate in a loop must agree on when it ends");
    });
    locals.map(global.getResults(), results);
  }

  MeshOp mesh;
  Builder b;
  RankEmitter rank;
  IRMapping locals;
};

struct LocalizePass : impl::LocalizePassBase<LocalizePass> {
  void runOnOperation() override {
    for (func::FuncOp function : getGlobalFunctions(getOperation())) {
      if (failed(verifySizesAreKnown(function)))
        return signalPassFailure();
      FlatSymbolRefAttr name = findMeshWithin(function);
      if (!name)
        continue;
      MeshOp mesh = lookupMesh(function, name);
      if (!mesh || !function.getBody().hasOneBlock()) {
        function.emitOpError() << "has not been checked; run --vmesh-propagate-sharding first";
        return signalPassFailure();
      }
      if (failed(Partitioner(mesh).partition(function)))
        return signalPassFailure();
      simplify(function);
      function->setAttr(kUnscheduledAttr, UnitAttr::get(&getContext()));
    }
  }
};

} // namespace
} // namespace vmesh

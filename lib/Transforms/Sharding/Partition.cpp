//===- Partition.cpp - Turn a placed program into one rank's program ------===//
//
// Before: every tensor has a placement, and only a redistribute changes one.
// After:  tensors have builtin types of the padded local shapes, and comm ops move the data. The
//         function keeps its global types in attributes.
//
// Each op is built again for one shard, by its `localize` hook, once the padding of its reduced
// factors is masked. The mask is a select, never a multiply: padding may hold NaN.
//
//===----------------------------------------------------------------------===//

#include "RankEmitter.h"
#include "Strategy.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Decompose/Decompose.h"

#include "mlir/IR/IRMapping.h"

namespace vmesh {

#define GEN_PASS_DEF_PARTITIONPASS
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

  void maskReducedFactors(const Signature &signature) {
    for (auto [operand, dims] : llvm::enumerate(signature.operands)) {
      for (auto [dim, index] : llvm::enumerate(dims)) {
        const Factor &factor = signature.factors[index];
        if (factor.kind != FactorKind::Reduced)
          continue;
        Expr local(builder, operands[operand]);
        if (LocalDim part = getOperandDim(operand, dim); part.hasPadding)
          operands[operand] =
              local.maskFrom(dim, Expr(builder, part.size), local.identity(factor.combiner));
      }
    }
  }

private:
  LocalDim getLocalDim(Value value, int64_t dim) {
    return rank.getLocalDim(getShape(value)[dim],
                            rank.getGeometry(getShardedType(value)).getAxesSplitting(dim));
  }

  RankEmitter &rank;
  Operation *op;
};

class Partitioner {
public:
  explicit Partitioner(MeshOp mesh) : b(mesh.getLoc(), mesh.getContext()), rank(b, mesh) {}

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
    if (auto change = dyn_cast<RedistributeOp>(op)) {
      locals.map(change.getResult(),
                 rank.redistribute(locals.lookup(change.getInput()),
                                   getShardedType(change.getInput()),
                                   change.getType().getPlacements(), change.getReasonAttr()));
      return success();
    }

    auto shardable = dyn_cast<SignatureOpInterface>(op);
    auto composite = dyn_cast<DecomposableOpInterface>(op);
    if (!shardable || (composite && composite.needsDecomposition()))
      return emitUnplaced(op, "is not a core op");
    Signature signature = shardable.getSignature();
    if (!recoverSplitFactors(op, signature, rank.getMesh()))
      return emitUnplaced(op, "cannot run on its placements as they are");

    OpShard shard(b, rank, op);
    for (Value operand : op->getOperands())
      shard.operands.push_back(locals.lookup(operand));
    for (Value result : op->getResults())
      shard.resultTypes.push_back(rank.getLocalType(getShardedType(result)));
    shard.maskReducedFactors(signature);
    locals.map(op->getResults(), shardable.localize(shard));
    return success();
  }

  Builder b;
  RankEmitter rank;
  IRMapping locals;
};

struct PartitionPass : impl::PartitionPassBase<PartitionPass> {
  void runOnOperation() override {
    for (func::FuncOp function : getGlobalFunctions(getOperation())) {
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
    }
  }
};

} // namespace
} // namespace vmesh

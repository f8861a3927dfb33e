//===- ImplicitReplication.cpp - Unplaced values must not meet sharded ones ===//
//
// A factory or an argument with a builtin type says nothing of the mesh. Replicating it quietly
// would hide a forgotten placement, so the user must say that it is meant. This follows, through
// regions, which values come from such a source and which from a sharded type.
//
//===----------------------------------------------------------------------===//

#include "ImplicitReplication.h"
#include "vmesh/Dialect/VMesh/IR/ElementwiseOps.h"
#include "vmesh/Dialect/VMesh/IR/LocalOps.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace vmesh {
namespace {

constexpr int kUnbatched = std::numeric_limits<int>::max();

struct Origin {
  bool isSharded = false;
  /// The unmarked factory result or argument that the value comes from.
  Value unplacedSource;
  /// The outermost vmap by whose examples it differs, counting from 1. Inside that, it is more than
  /// the scalar that its type shows.
  int batchLevel = kUnbatched;

  void join(const Origin &other) {
    isSharded |= other.isSharded;
    batchLevel = std::min(batchLevel, other.batchLevel);
  }
};

class OriginAnalysis {
public:
  void assign(Value value, Origin origin) {
    origin.isSharded |= isa<ShardedTensorType>(value.getType());
    if (origin.isSharded || (getNdim(value) == 0 && origin.batchLevel == kUnbatched))
      origin.unplacedSource = {};
    origins[value] = origin;
  }

  LogicalResult visit(Block &block) {
    for (Operation &op : block.without_terminator())
      if (failed(
              TypeSwitch<Operation *, LogicalResult>(&op)
                  .Case<VmapOp, LocalMapOp, ControlOpInterface>([&](auto op) { return visit(op); })
                  .Default([&](Operation *op) { return visit(op); })))
        return failure();
    return success();
  }

private:
  /// Its placements say how everything that passes in or out lies on the mesh.
  LogicalResult visit(LocalMapOp map) {
    if (failed(visit(map.getOperation())))
      return failure();
    for (Value value : llvm::concat<Value>(map.getBody()->getArguments(), map.getResults()))
      assign(value, {.isSharded = true});
    return visit(*map.getBody());
  }

  static bool isLoop(Operation *op) {
    auto control = dyn_cast<ControlOpInterface>(op);
    return control && control.getTurns() != 1;
  }
  static bool isInLoop(Operation *op) {
    Operation *outer = op->getParentOp();
    return outer && (isLoop(outer) || isInLoop(outer));
  }

  /// Values that only take turns in one place do not meet, and a sharded one decides for all.
  LogicalResult visit(ControlOpInterface op) {
    // The second turn of a loop sees what the first has yielded.
    int turns = isLoop(op) && !isInLoop(op) ? 3 : 1;
    auto passOn = [&] {
      for (const Tie &tie : op.getTies()) {
        Origin joined;
        if (OpOperand *decider = op.getDecider())
          joined.join(origins.lookup(decider->get()));
        for (OpOperand *source : tie.sources) {
          Origin origin = origins.lookup(source->get());
          joined.join(origin);
          if (!joined.unplacedSource)
            joined.unplacedSource = origin.unplacedSource;
        }
        for (Value target : tie.targets)
          assign(target, joined);
      }
    };
    for (passOn(); turns-- > 0; passOn())
      for (Region &region : op->getRegions())
        if (failed(visit(region.front())))
          return failure();
    OpOperand *decider = op.getDecider();
    Value unplaced = decider ? origins.lookup(decider->get()).unplacedSource : nullptr;
    if (unplaced &&
        llvm::any_of(op->getResults(), [&](Value v) { return origins.lookup(v).isSharded; }))
      return emitMixed(*decider, unplaced);
    return success();
  }

  LogicalResult visit(VmapOp vmap) {
    llvm::SaveAndRestore inside(level, level + 1);
    for (auto [example, input, dim] :
         llvm::zip_equal(vmap.getBody()->getArguments(), vmap.getInputs(), vmap.getInDims())) {
      Origin origin = origins.lookup(input);
      if (dim != kNoDim)
        origin.join({.batchLevel = level});
      assign(example, origin);
    }
    if (failed(visit(*vmap.getBody())))
      return failure();
    for (auto [result, yielded] :
         llvm::zip_equal(vmap.getResults(), vmap.getBody()->getTerminator()->getOperands())) {
      Origin origin = origins.lookup(yielded);
      if (origin.batchLevel == level)
        origin.batchLevel = kUnbatched;
      assign(result, origin);
    }
    return success();
  }

  LogicalResult visit(Operation *op) {
    Origin joined;
    OpOperand *unplaced = nullptr;
    for (OpOperand &operand : op->getOpOperands()) {
      Origin origin = origins.lookup(operand.get());
      joined.join(origin);
      if (origin.unplacedSource && !unplaced && !isKey(operand)) {
        unplaced = &operand;
        joined.unplacedSource = origin.unplacedSource;
      }
    }
    if (joined.isSharded && unplaced && getRoleOf(op) != Role::Identity)
      return emitMixed(*unplaced, joined.unplacedSource);

    auto factory = dyn_cast<FactoryOpInterface>(op);
    for (Value result : op->getResults()) {
      if (factory && !factory.getImplicitReplication() && getNdim(result) > 0)
        joined.unplacedSource = result;
      assign(result, joined);
    }
    return success();
  }

  static bool isKey(OpOperand &use) {
    if (auto random = dyn_cast<RandomOpInterface>(use.getOwner()))
      return &use == &random.getKeyMutable();
    return isa<FoldInOp, RandomBitsOp>(use.getOwner()) && use.getOperandNumber() == 0;
  }

  static LogicalResult emitMixed(OpOperand &use, Value source) {
    InFlightDiagnostic diag = use.getOwner()->emitOpError()
                              << "mixes a sharded value with operand #" << use.getOperandNumber()
                              << ", which has no placement";
    Diagnostic &note = diag.attachNote(source.getLoc());
    if (auto argument = dyn_cast<BlockArgument>(source))
      note << "it comes from argument #" << argument.getArgNumber()
           << "; give it a !vmesh.tensor type, mark it {" << kImplicitReplicationAttr << "}";
    else
      note << "it comes from this '" << source.getDefiningOp()->getName()
           << "'; give it a sharded result type, mark it {implicit_replication}";
    note << ", or pass --implicit-replication";
    return diag;
  }

  DenseMap<Value, Origin> origins;
  /// How many vmaps stand around the current op.
  int level = 0;
};

} // namespace

LogicalResult checkImplicitReplication(func::FuncOp function) {
  OriginAnalysis analysis;
  for (BlockArgument argument : function.getArguments()) {
    bool isMarked =
        function.getArgAttr(argument.getArgNumber(), kImplicitReplicationAttr) != nullptr;
    bool isChosen = function.getArgAttr(argument.getArgNumber(), kChoosePlacementsAttr) != nullptr;
    analysis.assign(argument,
                    {.isSharded = isChosen, .unplacedSource = isMarked ? Value() : argument});
  }
  return analysis.visit(function.front());
}

void markImplicitReplication(func::FuncOp function) {
  function.walk([](FactoryOpInterface factory) { factory.setImplicitReplication(true); });
  if (!findMeshWithin(function))
    return;
  for (BlockArgument argument : function.getArguments())
    if (isa<RankedTensorType>(argument.getType()))
      function.setArgAttr(argument.getArgNumber(), kImplicitReplicationAttr,
                          UnitAttr::get(function.getContext()));
}

} // namespace vmesh

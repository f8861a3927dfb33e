//===- Place.cpp - Give every value a placement ---------------------------===//
//
// Before: no vmap is left, and a value may have a builtin tensor type.
// After:  in a function with a mesh, every tensor has a placement, and only a redistribute changes
//         one.
//
// 1. State the choices, and the edges between them (PlacementProblem).
// 2. Choose, by a bounded search for the least total cost (choosePlacements).
// 3. Rewrite: set the types, and redistribute where producer and user differ.
//
// Steps 1 and 2 leave the IR alone. Ties go by program order, never by pointer value, because ranks
// that compile separately must choose the same collectives.
//
//===----------------------------------------------------------------------===//

#include "PlacementProblem.h"
#include "vmesh/Dialect/VMesh/IR/LocalOps.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Check/Requirements.h"

#include "mlir/IR/Iterators.h"

namespace vmesh {

#define GEN_PASS_DEF_PLACEPASS
#include "vmesh/Passes.h.inc"

static ArrayRef<Placement> getPlacementsOf(Value placed) {
  return cast<ShardedTensorType>(placed.getType()).getPlacements();
}

namespace {

class PlacementRewriter {
public:
  PlacementRewriter(const FlowGraph &flow, FlatSymbolRefAttr mesh, const PlacementProblem &problem,
                    PlacementChoice choice)
      : flow(flow), problem(problem), choice(std::move(choice)), mesh(mesh) {}

  void rewrite() {
    func::FuncOp function = flow.function;
    Block &body = function.front();
    rewrite(body);
    Operation *terminator = body.getTerminator();
    for (OpOperand &result : terminator->getOpOperands())
      result.set(problem.consumers.contains(&result) ? obtain(result, /*isAskedFor=*/false)
                 : flow.freeValues.contains(result.get())
                     ? makeCopy(result.get(), Placements(problem.costs.mesh.getNumAxes()))
                     : versions[result.get()].front());
    for (Operation *op : llvm::reverse(flow.ops))
      if (FlowGraph::isConstraint(op) || flow.isFree(op))
        op->erase();
    for (unsigned argument : llvm::seq(function.getNumArguments()))
      function.removeArgAttr(argument, kChoosePlacementsAttr);
    function.setType(FunctionType::get(function.getContext(), body.getArgumentTypes(),
                                       terminator->getOperandTypes()));
  }

private:
  void rewrite(Block &block) {
    for (Value argument : block.getArguments())
      place(argument);
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (FlowGraph::isConstraint(&op))
        applyConstraint(&op);
      if (FlowGraph::isConstraint(&op) || flow.isFree(&op) || isa<func::ReturnOp>(op))
        continue;
      for (OpOperand &operand : op.getOpOperands())
        operand.set(obtain(operand, /*isAskedFor=*/isa<ToLocalOp>(op)));
      if (isa<ControlOpInterface>(op))
        for (Region &region : op.getRegions())
          rewrite(region.front());
      for (Value result : op.getResults())
        place(result);
    }
  }

  Placements getChosen(Port port) const {
    return getPlacements(problem.nodes[port.node], choice[port.node], port.index);
  }

  void place(Value value) {
    value.setType(
        ShardedTensorType::get(value.getType(), mesh, getChosen(problem.producers.at(value))));
    versions[value] = {value};
  }

  void applyConstraint(Operation *op) {
    auto redistribute = dyn_cast<RedistributeOp>(op);
    bool isAskedFor = redistribute ? !redistribute.getReason() : isa<ConstrainOp>(op);
    Value placed = obtain(op->getOpOperand(0), isAskedFor);
    versions[op->getResult(0)] = {placed};
  }

  /// The operand's value, in the placement that its user has chosen.
  Value obtain(OpOperand &use, bool isAskedFor) {
    Value value = use.get();
    Placements wanted = getChosen(problem.consumers.at(&use));
    if (flow.freeValues.contains(value))
      return makeCopy(value, wanted);
    Builder b(use.getOwner()->getLoc(),
              value.getParentBlock()->findAncestorOpInBlock(*use.getOwner()));
    StringAttr reason = isAskedFor ? nullptr : explain(use);
    if (auto shared = problem.sharedAt.find(value); shared != problem.sharedAt.end())
      if (!findVersion(value, wanted))
        convert(b, value, getChosen(shared->second), reason);
    return convert(b, value, wanted, reason);
  }

  static StringAttr explain(OpOperand &use) {
    Operation *user = use.getOwner();
    MLIRContext *context = user->getContext();
    if (auto redistribute = dyn_cast<RedistributeOp>(user))
      return redistribute.getReasonAttr();
    if (isa<func::ReturnOp>(user))
      return StringAttr::get(context, "a result goes back to its placements");
    if (isa<KeepBatchOp>(user))
      return StringAttr::get(context, "a vmap's result keeps the sharding of its batch");
    return StringAttr::get(context, "operand #" + Twine(use.getOperandNumber()) + " of '" +
                                        user->getName().getStringRef() + "' needs it");
  }

  Value findVersion(Value value, ArrayRef<Placement> placements) {
    for (Value version : versions[value])
      if (getPlacementsOf(version) == placements)
        return version;
    return {};
  }

  /// Redistributes whichever version of `value` is nearest to `wanted`.
  Value convert(Builder &b, Value value, ArrayRef<Placement> wanted, StringAttr reason) {
    if (Value existing = findVersion(value, wanted))
      return existing;
    auto type = cast<ShapedType>(value.getType());
    Value nearest = *std::ranges::min_element(versions[value], {}, [&](Value version) {
      return problem.costs.ofRedistribution(type, getPlacementsOf(version), wanted);
    });
    return versions[value].emplace_back(
        RedistributeOp::create(b, ShardedTensorType::get(type, mesh, wanted), nearest, reason));
  }

  /// Computes a free value straight into `wanted`.
  Value makeCopy(Value value, ArrayRef<Placement> wanted) {
    if (Value existing = findVersion(value, wanted))
      return existing;
    auto op = value.getDefiningOp<SignatureOpInterface>();
    Signature signature = op.getSignature();
    // The operands' placements, and last the result's. No op makes a partial value from nothing.
    SmallVector<Placements> placements(op->getNumOperands() + 1);
    for (Placement placement : wanted) {
      AxisStrategy strategy =
          placement.isShard()
              ? AxisStrategy::splitting(signature, signature.results[0][placement.getDim()])
              : AxisStrategy::replicated(signature);
      for (auto [list, entry] : llvm::zip_equal(placements, strategy.placements))
        list.push_back(entry);
    }

    Builder b(op.getLoc(), op);
    if (!findVersion(value, placements.back())) {
      OpRebuild copy{b, {}, {ShardedTensorType::get(value.getType(), mesh, placements.back())}};
      for (auto [operand, list] : llvm::zip(op->getOperands(), placements))
        copy.operands.push_back(makeCopy(operand, list));
      Value made = copy.clone(op)->getResult(0);
      versions[value].push_back(made);
    }
    return convert(b, value, wanted, nullptr);
  }

  const FlowGraph &flow;
  const PlacementProblem &problem;
  PlacementChoice choice;
  FlatSymbolRefAttr mesh;
  /// For each value of the original program, what holds it now. The first is how it was made.
  DenseMap<Value, SmallVector<Value, 2>> versions;
};

struct PlacePass : impl::PlacePassBase<PlacePass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(requireBatched(module)))
      return signalPassFailure();
    for (func::FuncOp function : getGlobalFunctions(module)) {
      FlatSymbolRefAttr mesh = findMeshWithin(function);
      if (!mesh)
        continue;
      FailureOr<Machine> machine = Machine::get(function, hardware);
      if (failed(machine))
        return signalPassFailure();
      FlowGraph flow(function);
      PlacementProblem problem(flow, {*machine});
      PlacementChoice choice = choosePlacements(problem, memoryPrice, keepToHints);
      PlacementRewriter(flow, mesh, problem, std::move(choice)).rewrite();
      function.getBody().walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
        if (isOpTriviallyDead(op))
          op->erase();
      });
    }
  }
};

} // namespace
} // namespace vmesh

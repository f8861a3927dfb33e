//===- Explanation.cpp - What a compiled function holds and sends ---------===//

#include "vmesh/ExecutionEngine/Explanation.h"

#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Dialect/Kernel/IR/Work.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/MeshOps.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"
#include "vmesh/Lowering/Memory/Footprint.h"
#include "vmesh/Lowering/Memory/Schedule.h"

namespace vmesh {

static std::vector<std::string> toStrings(ArrayAttr names) {
  auto strings = names.getAsValueRange<StringAttr>();
  return {strings.begin(), strings.end()};
}

/// `caller` says how often `function` runs. The body of a black box may call others.
static void addFallbacks(Operation *function, const Explanation::Fallback &caller,
                         SymbolTableCollection &symbols,
                         std::vector<Explanation::Fallback> &fallbacks) {
  function->walk([&](CustomCallOp call) {
    Explanation::Fallback fallback = caller;
    fallback.callee = call.getCallee().str();
    fallback.location = describeLocation(call.getLoc());
    for (Operation *around = call; around != function; around = around->getParentOp()) {
      auto control = dyn_cast<ControlOpInterface>(around);
      fallback.isInLoop |= control && control.getTurns() != 1;
      if (auto loop = dyn_cast<BatchLoopOp>(around); loop && !loop.getSizes().empty()) {
        fallback.isPerExample = true;
        if (llvm::MulOverflow(fallback.examples, countElements(loop.getSizes()), fallback.examples))
          fallback.examples = INT64_MAX;
      }
    }
    fallbacks.push_back(fallback);
    addFallbacks(symbols.lookupNearestSymbolFrom(call, call.getCalleeAttr()), fallback, symbols,
                 fallbacks);
  });
}

void Explanation::collectFallbacks(Operation *perRankFunction) {
  SymbolTableCollection symbols;
  addFallbacks(perRankFunction, {}, symbols, fallbacks);
}

static void addRoutine(const RoutineCall &call, const Explanation::Step &step,
                       std::vector<Explanation::Routine> &routines) {
  auto known = std::ranges::find(routines, call.getTitle(), &Explanation::Routine::title);
  if (known == routines.end())
    known = routines.insert(
        known, {call.getTitle(), call.name, std::string(call.findForm()->library), step.location});
  known->count += step.count;
}

void Explanation::collect(func::FuncOp entry, const Machine &machine, bool marks) {
  function = entry.getSymName().str();
  if (FlatSymbolRefAttr mesh = getMeshNamedBy(entry))
    axisNames = toStrings(lookupMesh(entry, mesh).getAxisNames());
  for (BlockArgument argument :
       entry.getArguments().take_front(kernel::EntryInfo::readFrom(entry)->type.getNumInputs()))
    argumentNames.push_back(getArgumentName(argument));
  Lifetimes lifetimes(entry.front());
  for (const Holding &holding : listHoldingsAtPeak(entry, lifetimes))
    holdings.push_back(holding.str());

  int64_t most = 0;
  for (auto [op, bytes] : llvm::zip(lifetimes.steps, lifetimes.load)) {
    auto library = dyn_cast<kernel::LibraryOp>(op);
    if (std::exchange(most, std::max(most, bytes)) < bytes)
      peakLocation = describeLocation(op->getLoc());
    if ((kernel::holdsSteps(op) && !library) || op->getNumResults() > 0 ||
        op->getParentOfType<kernel::LibraryOp>() ||
        !isa_and_present<kernel::KernelDialect>(op->getDialect()))
      continue;
    Step step{op->getName().stripDialect().str(), describeLocation(op->getLoc()), 1,
              predictSeconds(op, machine), bytes};
    for (Operation *around = op->getParentOp(); around != entry; around = around->getParentOp())
      step.count *= kernel::getTurns(around);
    kernel::Work work(op);
    flops += step.count * work.flops;
    flopsAgain += step.count * work.flopsAgain;
    seconds += step.count * step.seconds;
    if (library) {
      step.name = library.getRoutine();
      addRoutine(library.getCall(), step, routines);
    }
    auto kind = note::find<StringAttr>(op, note::kKind),
         reason = note::find<StringAttr>(op, note::kReason);
    if (work.communicates && kind && reason) {
      kernel::Traffic traffic(op, machine.mesh);
      step.name = kind.str();
      step.collective = std::ssize(collectives);
      Collective &collective = collectives.emplace_back(Collective{kind.str(),
                                                                   {},
                                                                   toArrayType(traffic.input),
                                                                   step.location,
                                                                   reason.str(),
                                                                   step.count,
                                                                   traffic.sentBytes,
                                                                   step.seconds});
      for (size_t axis : machine.mesh.listAxes(traffic.axes))
        collective.axes.push_back(axisNames[axis]);
      if (note::find<UnitAttr>(op, note::kAgain))
        collective.reason = "it was dropped to save memory; " + collective.reason;
    }
    if (marks) {
      Builder b(op->getLoc(), op);
      kernel::MarkOp::create(b, std::ssize(steps));
    }
    steps.push_back(std::move(step));
  }
  if (marks) {
    Builder b(entry.getLoc(), entry.front().getTerminator());
    kernel::MarkOp::create(b, int64_t{-1});
  }
}

std::string Explanation::Fallback::describeCalls() const {
  std::string text = isPerExample ? "for each example, up to " + std::to_string(examples) + " times"
                                  : "on whole tensors, up to once";
  return text + " on a rank" + (isInLoop ? " in each turn of a loop" : "");
}

} // namespace vmesh

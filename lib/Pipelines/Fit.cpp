//===- Fit.cpp - Fit kernels on buffers into a budget ---------------------===//

#include "Fit.h"

#include "Phases.h"
#include "vmesh/Base/Buffer.h"
#include "vmesh/Dialect/Kernel/IR/KernelOps.h"
#include "vmesh/Dialect/Kernel/IR/Work.h"
#include "vmesh/Lowering/Memory/Footprint.h"
#include "vmesh/Lowering/Memory/Schedule.h"

namespace vmesh {

FailureOr<Budget> Budget::get(func::FuncOp function, const SpmdOptions &options) {
  FailureOr<Machine> machine = Machine::get(function, options.getHardware());
  if (failed(machine))
    return failure();
  if (options.memory.empty())
    return Budget{*machine, machine->getCapacity(), /*isHard=*/false};
  Result<int64_t> bytes = parseBytes(options.memory);
  if (!bytes)
    return emitError(function.getLoc()) << bytes.getError().message;
  return Budget{*machine, static_cast<double>(*bytes), /*isHard=*/true};
}

LogicalResult runApart(ModuleOp module, function_ref<void(OpPassManager &)> addPasses) {
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  addPasses(passes);
  return passes.run(module);
}

namespace {

class Fitter {
public:
  Fitter(func::FuncOp function, const SpmdOptions &options, const Budget &budget)
      : function(function), options(options), budget(budget), fixed(getFixedBytes(function)) {}

  LogicalResult addTo(Fit &fit) {
    // Below this, the order that the program was written in suits the caches better.
    constexpr double kLargeBytes = 1 << 30;
    // An arena has holes, and a GPU's kernels add buffers of their own.
    constexpr double kSlack = 2;
    if (getPeak(function) > std::min(kLargeBytes, (budget.bytes - fixed) / kSlack))
      orderForMemory(function.front(), budget.machine);
    double bytes = fixed + getPeak(function);
    fit.plainSeconds += getSeconds();
    fit.plainBytes = std::max(fit.plainBytes, bytes);
    if (budget.isHard ||
        (fixed < budget.bytes && fixed + kSlack * getPeak(function) > budget.bytes)) {
      FailureOr<double> least = recompute(fit);
      if (failed(least))
        return failure();
      bytes = *least;
    }
    fit.seconds += getSeconds();
    fit.bytes = std::max(fit.bytes, bytes);
    fit.fits &= bytes <= budget.bytes;
    return success();
  }

private:
  static double getPeak(func::FuncOp of) {
    return static_cast<double>(Lifetimes(of.front()).getPeakBytes());
  }

  double getSeconds() {
    double seconds = 0;
    for (Operation &op : function.front())
      seconds += predictSeconds(&op, budget.machine);
    return seconds;
  }

  /// A module with a copy of the function, and no other.
  std::pair<OwningOpRef<ModuleOp>, func::FuncOp> copyOut(func::FuncOp source) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(function.getLoc());
    for (Operation &op : *function->getBlock())
      if (!isa<func::FuncOp>(op))
        module->push_back(op.clone());
    func::FuncOp copy = source.clone();
    module->push_back(copy);
    return {std::move(module), copy};
  }

  /// One more collective could stand between a message and its receive.
  bool mayCommunicate() {
    constexpr int64_t kOwnTag = std::numeric_limits<int64_t>::min();
    WalkResult walked = function.walk([](kernel::MessageOp op) {
      return op.getTag() == kOwnTag ? WalkResult::advance() : WalkResult::interrupt();
    });
    return !options.strictCollectives && !walked.wasInterrupted();
  }

  /// Aims lower by what the arena turns out to add, and in the end as low as it can. Returns what a
  /// rank then holds.
  FailureOr<double> recompute(Fit &fit) {
    constexpr int kMostAims = 5;
    double room = budget.bytes - fixed, peak = getPeak(function);
    // Tiles may do without what is too large, so a near miss is first tried as it is.
    double aim = peak < 2 * room ? peak : 0.98 * room;
    for (int turn = 1;; ++turn) {
      auto [module, candidate] = copyOut(function);
      if (turn > 1 || aim < peak) {
        candidate->setAttr(kernel::kTightAttr, UnitAttr::get(function.getContext()));
        recomputeWithin(candidate.front(), static_cast<int64_t>(std::max(aim, 0.0)), budget.machine,
                        mayCommunicate());
      }
      auto [placedModule, placed] = copyOut(candidate);
      if (failed(
              runApart(*placedModule, [&](OpPassManager &passes) { addArena(passes, options); })))
        return failure();
      auto arena = static_cast<double>(kernel::EntryInfo::readFrom(placed)->arenaBytes);
      double reached = getPeak(candidate);
      if (arena <= room) {
        function.getBody().takeBody(candidate.getBody());
        function->setDiscardableAttrs(candidate->getDiscardableAttrDictionary());
        return fixed + arena;
      }
      if (aim <= 0 || (reached > aim && !hasLoops())) {
        if (budget.isHard && !options.takesLeast && !fit.refusal)
          fit.refusal = refuse(placed, fixed + arena);
        return fixed + arena;
      }
      if (turn == kMostAims || reached > aim)
        aim = 0;
      else if (candidate->hasAttr(kernel::kTightAttr))
        aim = reached * room / arena * (1 - 0.01 * turn * turn);
      else
        aim = std::min(peak, 0.99 * room);
    }
  }

  /// What is done within a loop depends on the aim, and not only on how long it goes on.
  bool hasLoops() {
    return llvm::any_of(function.front(), [](Operation &op) { return kernel::holdsSteps(&op); });
  }

  Diagnostic refuse(func::FuncOp placed, double least) {
    constexpr size_t kMostListed = 5;
    Diagnostic error(function.getLoc(), DiagnosticSeverity::Error);
    error << "no plan fits in " << formatBytes(budget.bytes)
          << " of memory on a rank; the least that would fit is " << static_cast<int64_t>(least)
          << " bytes (" << formatBytes(least) << "), of which arguments and results take "
          << formatBytes(fixed);
    std::vector<Holding> holdings = listHoldingsAtPeak(placed, Lifetimes(placed.front()));
    for (const Holding &holding : ArrayRef(holdings).take_front(kMostListed))
      error.attachNote(holding.name.empty() ? holding.loc : function.getLoc())
          << "among the largest tensors: " << holding.str();
    return error;
  }

  func::FuncOp function;
  const SpmdOptions &options;
  const Budget &budget;
  double fixed;
};

struct FitPass : PassWrapper<FitPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FitPass)

  explicit FitPass(SpmdOptions options) : options(std::move(options)) {}

  StringRef getArgument() const override { return "vmesh-fit"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager passes(ModuleOp::getOperationName());
    addArena(passes, options);
    passes.getDependentDialects(registry);
  }

  void runOnOperation() override {
    FailureOr<Fit> fit = fitIntoBudget(getOperation(), options);
    if (succeeded(fit) && fit->refusal)
      getContext().getDiagEngine().emit(std::move(*fit->refusal));
    if (failed(fit) || fit->refusal)
      signalPassFailure();
  }

  SpmdOptions options;
};

} // namespace

FailureOr<Fit> fitIntoBudget(ModuleOp module, const SpmdOptions &options) {
  Fit fit;
  for (auto function : module.getOps<func::FuncOp>()) {
    std::optional<kernel::EntryInfo> info = kernel::EntryInfo::readFrom(function);
    // One with more arguments has its arena already.
    if (!info || function.isExternal() ||
        function.getNumArguments() != info->type.getNumInputs() + info->type.getNumResults())
      continue;
    FailureOr<Budget> budget = Budget::get(function, options);
    if (failed(budget) || failed(Fitter(function, options, *budget).addTo(fit)))
      return failure();
  }
  return fit;
}

std::unique_ptr<Pass> createFitPass(const SpmdOptions &options) {
  return std::make_unique<FitPass>(options);
}

} // namespace vmesh

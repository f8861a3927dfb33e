//===- Plan.cpp - Batch, place and partition, within a budget -------------===//
//
// A program that surely fits goes through the passes once. Any other is tried in several ways,
// each on a copy that is taken as far as its arena, and the quickest that fits is kept:
//
// 1. As it is, with only its kernels ordered and run again (Fit.h).
// 2. With its vmaps in chunks.
// 3. With a rising price on the bytes that placements hold at the peak.
//
// Each trial takes the measures before it too, and trials stop once one costs next to nothing.
//
//===----------------------------------------------------------------------===//

#include "Plan.h"

#include "Fit.h"
#include "Phases.h"
#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/SourceLocation.h"
#include "vmesh/Passes.h"
#include "vmesh/Transforms/Propagation/Peak.h"

#include <deque>

namespace vmesh {

static void addPreparation(OpPassManager &passes, const SpmdOptions &options) {
  addBatching(passes, options.fallback);
  addAlgebra(passes, options.keepOrder);
}

static void addRankProgram(OpPassManager &passes, const SpmdOptions &options) {
  addPartitioning(passes, options.strictCollectives);
  passes.addPass(createExpandSumsPass());
}

/// The outermost that leave their chunks open.
static SmallVector<VmapOp> listOpenVmaps(ModuleOp module) {
  SmallVector<VmapOp> open;
  module.walk<WalkOrder::PreOrder>([&](VmapOp vmap) {
    if (vmap.getChunkSize() || vmap.getBatchSize() <= 1)
      return WalkResult::advance();
    open.push_back(vmap);
    return WalkResult::skip();
  });
  return open;
}

namespace {

class Planner {
public:
  /// `prepared` is `source`, batched. That may be null if it has no vmap to cut into chunks.
  Planner(ModuleOp source, ModuleOp prepared, const SpmdOptions &options, Stage last,
          const Budget &budget)
      : source(source), prepared(prepared), options(options), last(last), budget(budget) {}

  struct Trial {
    int64_t chunkSize = 0;
    /// At the last stage.
    OwningOpRef<ModuleOp> module;
    Fit fit;
    /// The most turns of any of its loops that nothing else has.
    int64_t turns = 0;
  };

  FailureOr<Trial *> choose() {
    constexpr std::array kPrices = {0.25, 4.0, 64.0};
    if (failed(attempt(0, 0)))
      return failure();
    Fit &plain = trials.front().fit;
    if (source && !isGoodEnough() && failed(tryChunks()))
      return failure();
    // Were memory priced at a multiple of 1, the plain plan's would cost as much as its time.
    for (double multiple : kPrices) {
      // With arguments to place the search is hardest, and a low price may lead it to a quicker
      // plan.
      if ((isGoodEnough() && !(choosesArguments() && multiple == kPrices.front())) ||
          budget.machine.mesh.getNumRanks() == 1)
        break;
      Trial *best = findBest();
      bool didFit = best->fit.fits;
      if (failed(attempt(best->chunkSize,
                         multiple * plain.plainSeconds / std::max(plain.plainBytes, 1.0))))
        return failure();
      if (didFit && findBest() == best)
        break;
    }
    return findBest()->fit.fits || budget.isHard ? findBest() : &trials.front();
  }

private:
  /// The quickest that fits, or else the smallest.
  Trial *findBest() {
    return &*std::ranges::min_element(trials, {}, [](const Trial &trial) {
      return std::pair(!trial.fit.fits, trial.fit.fits ? trial.fit.seconds : trial.fit.bytes);
    });
  }

  bool choosesArguments() {
    return llvm::any_of(getGlobalFunctions(prepared), [](func::FuncOp function) {
      return llvm::any_of(llvm::seq(function.getNumArguments()), [&](unsigned argument) {
        return function.getArgAttr(argument, kChoosePlacementsAttr);
      });
    });
  }

  bool isGoodEnough() {
    constexpr double kMostOverhead = 1.03;
    const Fit &best = findBest()->fit;
    return best.fits && best.seconds <= kMostOverhead * trials.front().fit.plainSeconds;
  }

  /// Memory is about linear in the size of a chunk, so one example at a time shows what will fit.
  LogicalResult tryChunks() {
    constexpr int kMostSizes = 2;
    if (failed(attempt(1, 0)))
      return failure();
    double least = trials.back().fit.plainBytes, most = trials.front().fit.plainBytes;
    int64_t examples = trials.back().turns;
    if (!trials.back().fit.fits || most <= least || examples < 4)
      return success();
    double share = (0.97 * budget.bytes - least) / (most - least);
    auto size =
        static_cast<int64_t>(1 + std::clamp(share, 0.0, 0.5) * static_cast<double>(examples - 1));
    for (int turn = 0; turn < kMostSizes && size > 1; ++turn, size /= 2) {
      size = evenOut(size, examples);
      if (failed(attempt(size, 0)))
        return failure();
      const Fit &fit = trials.back().fit;
      if (fit.fits && fit.seconds <= fit.plainSeconds)
        break;
    }
    return success();
  }

  /// A last chunk that is shorter is compiled by itself.
  static int64_t evenOut(int64_t size, int64_t examples) {
    for (int64_t smaller = size; 2 * smaller > size; --smaller)
      if (examples % smaller == 0)
        return smaller;
    return llvm::divideCeilSigned(examples, llvm::divideCeilSigned(examples, size));
  }

  FailureOr<OwningOpRef<ModuleOp>> prepare(int64_t chunkSize) {
    if (chunkSize == 0)
      return OwningOpRef<ModuleOp>(prepared.clone());
    OwningOpRef<ModuleOp> &module = chunked[chunkSize];
    if (!module) {
      module = source.clone();
      for (VmapOp vmap : listOpenVmaps(*module))
        vmap.setChunkSize(chunkSize);
      SpmdOptions quiet = options;
      quiet.fallback = "ignore";
      if (failed(runApart(*module, [&](OpPassManager &passes) { addPreparation(passes, quiet); })))
        return failure();
    }
    return OwningOpRef<ModuleOp>(module->clone());
  }

  LogicalResult attempt(int64_t chunkSize, double price) {
    FailureOr<OwningOpRef<ModuleOp>> copy = prepare(chunkSize);
    if (failed(copy))
      return failure();
    ModuleOp module = **copy;
    Trial trial{chunkSize};
    if (failed(runApart(module,
                        [&](OpPassManager &passes) { addPropagation(passes, options, price); })))
      return failure();
    if (last == Stage::Sharded)
      trial.module = module.clone();
    if (failed(runApart(module, [&](OpPassManager &passes) { addRankProgram(passes, options); })))
      return failure();
    if (last == Stage::PerRank)
      trial.module = module.clone();
    trial.turns = countNewTurns(module);
    if (failed(runApart(module, [&](OpPassManager &passes) {
          addLowering(passes, options.isForGpu, options.kernels);
        })))
      return failure();
    FailureOr<Fit> fit = fitIntoBudget(module, options);
    if (failed(fit))
      return failure();
    trial.fit = std::move(*fit);
    trials.push_back(std::move(trial));
    return success();
  }

  int64_t countNewTurns(ModuleOp module) {
    int64_t most = 0;
    module.walk([&](ControlOpInterface loop) {
      auto turns = note::find<IntegerAttr>(loop, note::kTurns);
      if (turns && trials.empty())
        plainLoops.insert(loop->getLoc());
      else if (turns && !plainLoops.contains(loop->getLoc()))
        most = std::max(most, turns.getInt());
    });
    return most;
  }

  ModuleOp source, prepared;
  const SpmdOptions &options;
  Stage last;
  const Budget &budget;
  std::deque<Trial> trials;
  std::map<int64_t, OwningOpRef<ModuleOp>> chunked;
  DenseSet<Location> plainLoops;
};

class PlanPass : public PassWrapper<PlanPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PlanPass)

  PlanPass(SpmdOptions options, Stage last) : options(std::move(options)), last(last) {}

  StringRef getArgument() const override { return "vmesh-plan"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager passes(ModuleOp::getOperationName());
    addPreparation(passes, options);
    if (!options.memory.empty() || options.isForGpu || !options.hardware.empty())
      addLowering(passes, options.isForGpu, options.kernels);
    passes.getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(plan(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult plan(ModuleOp module) {
    OwningOpRef<ModuleOp> source;
    if (!listOpenVmaps(module).empty())
      source = module.clone();
    OpPassManager first(ModuleOp::getOperationName()), rest(ModuleOp::getOperationName());
    addPreparation(first, options);
    if (failed(runPipeline(first, module)))
      return failure();

    for (func::FuncOp function : getGlobalFunctions(module)) {
      FailureOr<Budget> budget = Budget::get(function, options);
      if (failed(budget))
        return failure();
      if (budget->isHard || (budget->bytes < INFINITY && Peak(function).bytes > budget->bytes &&
                             getLeastBytes(function, *budget) < budget->bytes))
        return adopt(Planner(*source, module, options, last, *budget));
    }
    addPropagation(rest, options);
    if (last == Stage::PerRank)
      addRankProgram(rest, options);
    return runPipeline(rest, module);
  }

  /// What its arguments take, however they lie.
  static double getLeastBytes(func::FuncOp function, const Budget &budget) {
    double bytes = 0;
    for (Type type : function.getArgumentTypes())
      bytes += hasUnknownSize(type) ? 0 : static_cast<double>(toArrayType(type).getByteSize());
    return bytes / static_cast<double>(budget.machine.mesh.getNumRanks());
  }

  LogicalResult adopt(Planner planner) {
    FailureOr<Planner::Trial *> chosen = planner.choose();
    if (failed(chosen))
      return failure();
    if (std::optional<Diagnostic> &refusal = (*chosen)->fit.refusal) {
      getContext().getDiagEngine().emit(std::move(*refusal));
      return failure();
    }
    getOperation().getBodyRegion().takeBody((*chosen)->module->getBodyRegion());
    return success();
  }

  SpmdOptions options;
  Stage last;
};

} // namespace

std::unique_ptr<Pass> createPlanPass(const SpmdOptions &options, Stage last) {
  return std::make_unique<PlanPass>(options, last);
}

} // namespace vmesh

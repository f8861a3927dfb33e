//===- Recompute.cpp - Drop buffers at the peak, and fill them again ------===//
//
// Each round finds the step at which most is live. A buffer that is only waiting there can be
// dropped, if the steps that made it can run again before its next use. Their inputs are either
// still there, or kept for longer, or made again too. The buffers that save the most bytes for
// their time go first. A kernel is a function of its inputs, random ones included, so it gives the
// same bits again. Gathering a weight a second time is such a step like any other.
//
//===----------------------------------------------------------------------===//

#include "Steps.h"
#include "vmesh/Lowering/Memory/Lifetimes.h"
#include "vmesh/Lowering/Memory/Schedule.h"

namespace vmesh {
namespace {

/// The steps that would make a version again, just before its first use after the peak.
class Replay {
public:
  /// `price` is the seconds that a byte at the peak is worth.
  Replay(Version *dropped, size_t peak, double price, bool mayCommunicate)
      : dropped(dropped), peak(peak), price(price), mayCommunicate(mayCommunicate) {
    size_t before = dropped->maker->position;
    for (Step *reader : dropped->readers) {
      if (reader->position <= peak)
        before = std::max(before, reader->position);
      else
        use = std::min(use, reader->position);
    }
    if (dropped->maker->isDropped || before >= peak || use == SIZE_MAX ||
        !findWay(dropped->origin, /*mustOwn=*/true, 0).isPossible())
      return;
    gap = std::min(peak - before, use - peak);
    collect(dropped->origin, /*mustOwn=*/true);
  }

  int64_t getSavedBytes() const { return tree.empty() ? 0 : dropped->bytes - keptBytes; }
  double getPrice() const { return seconds / static_cast<double>(getSavedBytes()); }

  /// Lower is better. What is needed again at once only moves the peak, and what other replays read
  /// makes a longer run of them, whose results are all live together.
  double getScore(size_t steps) const {
    constexpr size_t kMostFollowed = 64;
    constexpr double kShareOfFollowers = 0.25, kFar = 1.0 / 16;
    SetVector<Step *> later;
    auto addReaders = [&](Version *version) {
      for (Step *reader : version->readers)
        if (reader->origin != reader && reader->position > peak && later.size() < kMostFollowed)
          later.insert(reader);
    };
    addReaders(dropped);
    double total = seconds;
    for (size_t next = 0; next < later.size(); ++next) {
      total += kShareOfFollowers * later[next]->seconds;
      llvm::for_each(later[next]->writes, addReaders);
    }
    return total / static_cast<double>(getSavedBytes()) /
           std::min(1.0, static_cast<double>(gap) / (kFar * static_cast<double>(steps)));
  }

  /// Returns how many steps it adds. Those that it drops are still in the order.
  size_t apply(Steps &steps) {
    // In their first order, each reads a buffer before another overwrites it.
    SmallVector<Step *> added(tree.getArrayRef());
    std::ranges::sort(added, {}, &Step::firstPosition);
    for (Step *&step : added) {
      Step *origin = std::exchange(step, steps.repeat(step));
      for (Version *read : origin->reads)
        step->reads.emplace_back(sources.at(read->origin))->readers.push_back(step);
      for (Version *made : origin->writes) {
        Version *copy = sources[made] = steps.addCopy(made, step);
        if (made->replaces)
          (copy->replaces = sources.at(made->replaces->origin))->overwriter = step;
      }
    }
    steps.order.insert(steps.order.begin() + static_cast<ptrdiff_t>(use), added.begin(),
                       added.end());
    for (size_t position = use; position < steps.order.size(); ++position)
      steps.order[position]->position = position;

    for (Step *step : llvm::reverse(added))
      for (Version *copy : step->writes)
        if (Version *old = copy->origin == dropped->origin ? dropped : findLater(copy);
            old && !copy->overwriter)
          moveReaders(old, copy);
    return added.size();
  }

private:
  struct Way {
    double seconds = INFINITY, keptBytes = 0;
    /// Null if it is made again.
    Version *held = nullptr;

    bool isPossible() const { return seconds < INFINITY; }
  };

  static bool overwrites(Step *step, Version *read) {
    return llvm::any_of(step->writes, [&](Version *made) {
      return made->replaces && made->replaces->origin == read->origin;
    });
  }

  Way findHeld(Version *origin) const {
    Version *best = nullptr;
    for (Version *copy : origin->copies)
      if ((!copy->maker || (!copy->maker->isDropped && copy->maker->position < use)) &&
          (!copy->overwriter || copy->overwriter->position >= use) &&
          (!best || best->getEnd() < copy->getEnd()))
        best = copy;
    if (!best)
      return {};
    bool staysAnyway = best->getEnd() >= peak + (use - peak) / 4;
    return {0, staysAnyway ? 0 : static_cast<double>(best->bytes), best};
  }

  /// A step that overwrites its input `mustOwn` that.
  Way findWay(Version *origin, bool mustOwn, int depth) {
    constexpr int kMostDepth = 16;
    if (auto known = ways.find({origin, mustOwn}); known != ways.end())
      return known->second;
    Way held = mustOwn ? Way() : findHeld(origin), again;
    Step *maker = origin->maker;
    auto weigh = [&](const Way &way) { return way.seconds + price * way.keptBytes; };
    if (maker && maker->isPure && (mayCommunicate || !maker->communicates) && depth < kMostDepth) {
      again.seconds = maker->seconds;
      for (Version *read : maker->reads) {
        if (weigh(again) >= weigh(held))
          break;
        Way input = findWay(read->origin, overwrites(maker, read), depth + 1);
        again.seconds += input.seconds;
        again.keptBytes += input.keptBytes;
      }
    }
    return ways[{origin, mustOwn}] = weigh(again) < weigh(held) ? again : held;
  }

  void collect(Version *origin, bool mustOwn) {
    Way way = ways.at({origin, mustOwn});
    if (way.held) {
      keptBytes +=
          sources.try_emplace(origin, way.held).second ? static_cast<int64_t>(way.keptBytes) : 0;
    } else if (tree.insert(origin->maker)) {
      seconds += origin->maker->seconds;
      for (Version *read : origin->maker->reads)
        collect(read->origin, overwrites(origin->maker, read));
    }
  }

  /// The next that an earlier replay makes of the same contents.
  static Version *findLater(Version *copy) {
    Version *next = nullptr;
    for (Version *other : copy->origin->copies)
      if (!other->maker->isDropped && other->maker->position > copy->maker->position &&
          !other->readers.empty() && (!next || other->maker->position < next->maker->position))
        next = other;
    return next;
  }

  void moveReaders(Version *from, Version *to) const {
    // The replay's own readers of `to` must all come before its overwriter.
    size_t end = use + tree.size();
    llvm::erase_if(from->readers, [&](Step *reader) {
      if (reader->position < end)
        return false;
      llvm::replace(reader->reads, from, to);
      to->readers.push_back(reader);
      for (Version *made : reader->writes)
        if (made->replaces == from)
          (made->replaces = to)->overwriter = std::exchange(from->overwriter, nullptr);
      return true;
    });
    dropIfUnread(from->maker);
  }

  static void dropIfUnread(Step *first) {
    for (SmallVector<Step *> pending = {first}; !pending.empty();) {
      Step *step = pending.pop_back_val();
      if (!step || step->isDropped || !step->isPure ||
          llvm::any_of(step->writes, [](Version *x) { return !x->readers.empty(); }))
        continue;
      step->isDropped = true;
      for (Version *read : step->reads) {
        llvm::erase(read->readers, step);
        read->overwriter = read->overwriter == step ? nullptr : read->overwriter;
        pending.push_back(read->maker);
      }
    }
  }

  Version *dropped;
  size_t peak, use = SIZE_MAX, gap = 0;
  double price;
  bool mayCommunicate;
  DenseMap<std::pair<Version *, int>, Way> ways;
  SetVector<Step *> tree;
  /// By origin, the versions that the tree reads.
  DenseMap<Version *, Version *> sources;
  double seconds = 0;
  int64_t keptBytes = 0;
};

class Recomputation {
public:
  Recomputation(Block &block, const Machine &machine, bool mayCommunicate)
      : steps(block, machine), firstSize(steps.order.size()),
        price(4 / machine.hardware.memoryBandwidth), mayCommunicate(mayCommunicate) {}

  /// Returns the lowest peak that it has had. The rounds do not depend on `bytes`, so a second run
  /// stops there.
  int64_t run(int64_t bytes) {
    constexpr size_t kMostRepeats = 4, kMostIdleRounds = 200;
    int64_t least = INT64_MAX;
    for (size_t idle = 0; idle < kMostIdleRounds; ++idle) {
      std::vector<int64_t> load = steps.getLoad();
      auto peak = llvm::max_element(load);
      idle = *peak < least ? 0 : idle;
      least = std::min(least, *peak);
      if (*peak <= bytes || added > kMostRepeats * firstSize || !relieve(peak - load.begin()))
        break;
      steps.renumber();
    }
    return least;
  }

  Steps steps;
  size_t added = 0;

private:
  /// It rather computes more than keeps as much as it drops.
  Replay plan(Version *version, size_t peak) const {
    constexpr double kAnyPrice = 1;
    Replay usual(version, peak, price, mayCommunicate);
    return usual.getSavedBytes() > 0 ? std::move(usual)
                                     : Replay(version, peak, kAnyPrice, mayCommunicate);
  }

  /// Drops the best few of the versions that are live at `peak`.
  bool relieve(size_t peak) {
    constexpr size_t kRounds = 32;
    std::vector<std::tuple<double, size_t, Version *>> candidates;
    for (Step *step : ArrayRef(steps.order).take_front(peak))
      for (Version *made : step->writes)
        if (step->isPure && made->getEnd() > peak)
          if (Replay replay = plan(made, peak); replay.getSavedBytes() > 0)
            candidates.emplace_back(replay.getScore(firstSize), candidates.size(), made);
    llvm::sort(candidates);
    for (auto [score, index, version] :
         ArrayRef(candidates).take_front(1 + candidates.size() / kRounds)) {
      // An earlier one may have changed what this costs.
      Replay replay = plan(version, peak);
      if (replay.getSavedBytes() <= 0 ||
          replay.getScore(firstSize) > 1.5 * std::get<0>(candidates.front()))
        continue;
      price = std::max(price, replay.getPrice());
      added += replay.apply(steps);
    }
    return !candidates.empty();
  }

  size_t firstSize;
  double price;
  bool mayCommunicate;
};

} // namespace

static void recomputeAtTop(Block &block, int64_t bytes, const Machine &machine,
                           bool mayCommunicate) {
  Recomputation first(block, machine, mayCommunicate);
  int64_t least = first.run(bytes);
  if (least > bytes)
    recomputeAtTop(block, least, machine, mayCommunicate);
  else if (first.added > 0)
    first.steps.rewrite();
}

void recomputeWithin(Block &block, int64_t bytes, const Machine &machine, bool mayCommunicate) {
  if (!Steps::canModel(block))
    return;
  recomputeAtTop(block, bytes, machine, mayCommunicate);
  Steps steps(block, machine);
  std::vector<int64_t> load = steps.getLoad();
  bool hasShrunk = false;
  for (Step *step : steps.order) {
    if (load[step->position] <= bytes || step->innerBytes == 0)
      continue;
    hasShrunk = true;
    // A collective in one side of a branch may meet one in the other, so no side gets more of them.
    for (Region &region : step->op->getRegions())
      for (Block &inner : region)
        recomputeWithin(inner, bytes - load[step->position] + step->innerBytes, machine,
                        mayCommunicate && kernel::getTurns(step->op) > 1);
  }
  if (hasShrunk)
    recomputeAtTop(block, bytes, machine, mayCommunicate);
}

} // namespace vmesh

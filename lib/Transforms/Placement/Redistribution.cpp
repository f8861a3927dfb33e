//===- Redistribution.cpp - The steps from one placement to another -------===//
//
// Placements nest in mesh order, which restricts the order of the steps. An axis can stop or start
// splitting a dim only while no later axis splits that dim. It can stop or start being partial only
// while no later axis is partial by another combiner. Within that, steps that shrink the data come
// first, and axes that make the same change share one collective. Where that would gather more
// than either end holds, the shards go point to point instead.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Transforms/Placement/Redistribution.h"

namespace vmesh {

std::optional<comm::Exchange> RedistributionStep::getExchange() const {
  if (isSwap || from.isReplicate() || to.isPartial())
    return std::nullopt;
  comm::Exchange exchange;
  if (to.isShard())
    exchange.splitDim = to.getDim();
  if (from.isShard())
    exchange.concatDim = from.getDim();
  else
    exchange.combiner = from.getCombiner();
  return exchange;
}

void RedistributionStep::applyTo(MutableArrayRef<Placement> placements) const {
  for (auto [axis, placement] : llvm::enumerate(placements))
    if (axes & axisBit(axis))
      placement = isReshuffle() ? goal[axis] : isSwap && placement == to ? from : to;
}

/// Whether an axis that has `inner` keeps an earlier one from gaining or losing `outer`.
static bool pins(Placement inner, Placement outer) {
  return outer.isShard() ? inner == outer
                         : outer.isPartial() && inner.isPartial() && inner != outer;
}

namespace {

class Planner {
public:
  Planner(const MeshShape &mesh, ArrayRef<Placement> from, ArrayRef<Placement> to)
      : mesh(mesh), now(from), goal(to) {
    for (size_t axis : axes())
      if (mesh.getAxisSize(axis) == 1)
        now[axis] = goal[axis] = Placement::replicate();
  }

  SmallVector<RedistributionStep, 4> plan() {
    while (now != goal && takeNextStep())
      ;
    assert(now == goal && "the innermost unsettled axis can always move");
    return std::move(steps);
  }

private:
  using Test = bool (Placement::*)() const;
  static constexpr Test kShard = &Placement::isShard, kPartial = &Placement::isPartial,
                        kReplicate = &Placement::isReplicate;

  bool takeNextStep() {
    return swapAxes() || moveToGoal(kReplicate, kShard) || moveToGoal(kPartial, kShard) ||
           moveToGoal(kPartial, kReplicate) || moveToGoal(kShard, kShard) ||
           moveToGoal(kShard, kReplicate) ||
           (canPadWithIdentity() && moveToGoal(kShard, kPartial)) || giveWay(kPartial) ||
           giveWay(kShard) || moveToGoal(kReplicate, kPartial);
  }

  llvm::iota_range<size_t> axes() const { return llvm::seq(now.size()); }

  bool hasOneCombiner() const {
    std::optional<Placement> seen;
    for (Placement placement : llvm::concat<const Placement>(now, goal))
      if (placement.isPartial() && std::exchange(seen, placement).value_or(placement) != placement)
        return false;
    return true;
  }

  /// An average has no identity.
  bool canPadWithIdentity() const {
    return hasOneCombiner() && !llvm::is_contained(goal, Placement::partial(Combiner::Avg));
  }

  /// Whether the axes before `axis`, `moving` aside, will not have to disturb `placement` on it.
  bool isFirmUnder(size_t axis, Placement placement, AxisSet moving = 0) const {
    return llvm::all_of(llvm::seq(axis), [&](size_t outer) {
      return moving & axisBit(outer) || now[outer] == goal[outer] ||
             (!pins(placement, now[outer]) && !pins(placement, goal[outer]));
    });
  }

  bool isSettled(size_t axis) const {
    if (now[axis] != goal[axis])
      return false;
    // An outer partial that stays may itself have to give way to one further out.
    if (now[axis].isPartial() && !hasOneCombiner())
      return llvm::all_of(llvm::seq(axis), [&](size_t outer) {
        return now[outer] == goal[outer] || (!now[outer].isPartial() && !goal[outer].isPartial());
      });
    return isFirmUnder(axis, now[axis]);
  }

  bool tryStep(AxisSet moving, Placement from, Placement to) {
    bool isInner = false;
    for (size_t axis : axes()) {
      if (moving & axisBit(axis)) {
        if (!isFirmUnder(axis, to, moving))
          return false;
        isInner = true;
      } else if (isInner && (pins(now[axis], from) || pins(now[axis], to))) {
        return false;
      }
    }
    steps.push_back({moving, from, to});
    steps.back().applyTo(now);
    return true;
  }

  bool moveToGoal(Test isFrom, Test isTo) {
    for (size_t axis : axes()) {
      Placement from = now[axis], to = goal[axis];
      if (from == to || !(from.*isFrom)() || !(to.*isTo)())
        continue;
      AxisSet alike = 0;
      for (size_t other : axes())
        if (now[other] == from && goal[other] == to)
          alike |= axisBit(other);
      if (tryStep(alike, from, to) || tryStep(axisBit(axis), from, to))
        return true;
    }
    return false;
  }

  /// Any other way to the goal would gather one of the two.
  bool swapAxes() {
    for (size_t second : axes()) {
      for (size_t first : llvm::seq(second)) {
        Placement from = now[first], to = now[second];
        auto isInvolved = [&](Placement other) {
          return other.isShard() && (other == from || other == to);
        };
        bool trades = goal[first] == to && goal[second] == from;
        // An idle axis takes over a split that the other gives up, or must nest inside it.
        bool takesOver = from.isReplicate()
                             ? goal[first] == to
                             : to.isReplicate() && goal[second] == from && goal[first] != from;
        if (from == to || from.isPartial() || to.isPartial() || !(trades || takesOver) ||
            mesh.getAxisSize(first) != mesh.getAxisSize(second))
          continue;
        // An axis between the two would change places with them in the nesting of its dim.
        if (llvm::any_of(ArrayRef(now).slice(first + 1, second - first - 1), isInvolved))
          continue;
        steps.push_back({axisBit(first) | axisBit(second), from, to, /*isSwap=*/true});
        steps.back().applyTo(now);
        return true;
      }
    }
    return false;
  }

  /// When no axis can go straight to its goal, the innermost one that is in the way is replicated.
  bool giveWay(Test isFrom) {
    for (size_t axis : llvm::reverse(axes()))
      if ((now[axis].*isFrom)() && !isSettled(axis))
        return tryStep(axisBit(axis), now[axis], Placement::replicate());
    return false;
  }

  const MeshShape &mesh;
  Placements now, goal;
  SmallVector<RedistributionStep, 4> steps;
};

} // namespace

static int64_t countShards(const MeshShape &mesh, ArrayRef<Placement> placements) {
  int64_t count = 1;
  for (auto [axis, placement] : llvm::enumerate(placements))
    count *= placement.isShard() ? mesh.getAxisSize(axis) : 1;
  return count;
}

SmallVector<RedistributionStep, 4>
planRedistribution(const MeshShape &mesh, ArrayRef<Placement> from, ArrayRef<Placement> to) {
  SmallVector<RedistributionStep, 4> steps = Planner(mesh, from, to).plan();
  Placements now(from);
  int64_t fewest = std::min(countShards(mesh, from), countShards(mesh, to));
  if (llvm::all_of(steps, [&](const RedistributionStep &step) {
        step.applyTo(now);
        return countShards(mesh, now) >= fewest;
      }))
    return steps;

  // The partial axes that change are replicated while the shards move.
  Placements before(from), after(to);
  for (auto [axis, source, target] : llvm::enumerate(before, after)) {
    bool stays = source == target;
    for (Placement *end : {&source, &target})
      if ((end->isPartial() && !stays) || mesh.getAxisSize(axis) == 1)
        *end = Placement::replicate();
  }
  auto isMoved = [&](Placement placement) {
    return placement.isShard() && llvm::any_of(llvm::zip_equal(before, after), [&](auto ends) {
             return (std::get<0>(ends) == placement) != (std::get<1>(ends) == placement);
           });
  };
  RedistributionStep middle{.goal = after};
  for (auto [axis, source, target] : llvm::enumerate(before, after))
    middle.axes |= isMoved(source) || isMoved(target) ? axisBit(axis) : 0;
  steps = Planner(mesh, from, before).plan();
  if (middle.axes)
    steps.push_back(middle);
  steps.append(Planner(mesh, after, to).plan());
  return steps;
}

} // namespace vmesh

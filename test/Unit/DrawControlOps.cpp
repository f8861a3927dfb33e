//===- DrawControlOps.cpp - Branches and loops ----------------------------===//

#include "DrawOps.h"

namespace vmesh::test {

using enum ElementType;

/// May write an op that fails for an example whose `condition` is not `expected`, which is one
/// that should not be in this region.
static void drawTrap(ProgramBuilder &b, const Tensor &condition, bool expected) {
  if (!b.choose.chance(50))
    return;
  Tensor isHere = expected ? condition : apply(b, "vmesh.not", {condition}, {});
  Tensor id = apply(b, "vmesh.select", {isHere, scalar(b, I64, 1), scalar(b, I64, 99)}, {});
  if (b.choose.chance(50)) {
    Tensor table = b.addArgument({F32, {3, 2}});
    b.emit("vmesh.embedding " + spellNames({table, id}), {table, id}, {{F32, {2}}, table.bounds});
    return;
  }
  b.emitCustom({isHere, id}, {}, [&](const Tensors &) {
    return text("vmesh.check ", spellNames({isHere, id}),
                " \"saw {}\" : ", spellTypes({isHere, id}));
  });
}

static Scope drawBranch(ProgramBuilder &b, const Tensor &condition, bool expected) {
  b.open({});
  drawTrap(b, condition, expected);
  b.drawOps(expected ? 1 : 0, 2);
  return b.close();
}

static void drawIf(ProgramBuilder &b, Name op) {
  if (b.getDepth() == kMaxDepth)
    return;
  Tensor condition = b.pickOfType({Bool, {}});
  Scope then = drawBranch(b, condition, true), otherwise = drawBranch(b, condition, false);

  // Where the branches' results have different types, an outer value stands in for the other.
  Tensors ifTrue = then.results, ifFalse, left = otherwise.results, results;
  for (const Tensor &x : ifTrue) {
    auto match = std::ranges::find(left, x.type, &Tensor::type);
    ifFalse.push_back(match == left.end() ? b.pickOfType(x.type) : *match);
    if (match != left.end())
      left.erase(match);
  }
  for (const Tensor &x : left) {
    ifTrue.push_back(b.pickOfType(x.type));
    ifFalse.push_back(x);
  }
  for (auto [x, y] : llvm::zip_equal(ifTrue, ifFalse))
    results.push_back({x.type, x.bounds | y.bounds});
  b.emitAll(text(op, " ", condition.name, " {\n", then.body, b.yield(ifTrue), "} else {\n",
                 otherwise.body, b.yield(ifFalse), "}"),
            {condition}, results);
}

/// The body was drawn for the bounds of `state`, so its next value must keep to them.
static Tensor drawNextState(ProgramBuilder &b, const Tensor &state) {
  Tensor other = b.pickOfType(state.type, /*isExact=*/true);
  if (!isFloat(state.type.element))
    return apply(b, "vmesh.xor", {state, other}, {});
  Tensor next = apply(b, "vmesh.neg", {state}, state.bounds);
  return other.bounds.size <= state.bounds.size ? apply(b, "vmesh.max", {next, other}, state.bounds)
                                                : next;
}

/// Carries a countdown, a state that the body may use, and the sum of each result of the body.
static void drawWhile(ProgramBuilder &b, Name op) {
  constexpr int64_t kMaxTrips = 3;
  if (b.getDepth() == kMaxDepth)
    return;
  auto isPositive = [&](const Tensor &count) {
    return apply(b, "vmesh.compare gt", {count, scalar(b, I64, 0)}, {}, Bool);
  };
  Tensor first = b.pick(), trips = b.addArgument({I64, {}}, {0, kMaxTrips});
  Tensor starts = isPositive(trips);

  b.open({});
  Tensor isRunning = b.hide(b.pass(starts)), left = b.pass(trips), state = b.pass(first);
  drawTrap(b, isRunning, true);
  b.drawOps(1, 3);
  left = apply(b, "vmesh.sub", {left, scalar(b, I64, 1)}, {});
  Tensors next = {b.hide(isPositive(left)), left, drawNextState(b, state)};
  b.markUsed(next);
  Scope scope = b.close();

  Tensors terms = scope.results, sums;
  for (const Tensor &term : terms)
    sums.push_back(b.pickOfType(term.type));
  b.open(std::move(scope));
  for (auto [term, sum] : llvm::zip_equal(terms, sums))
    next.push_back(
        apply(b, "vmesh.add", {b.pass(sum), term}, sum.bounds + term.bounds * kMaxTrips));
  scope = b.close();

  Tensors results;
  for (const Tensor &x : next)
    results.push_back({x.type, x.bounds});
  b.emitAll(text(op, " (", spellNames(scope.operands), ") {\n^bb0(",
                 spellParameters(scope.parameters), "):\n", scope.body, b.yield(next), "}"),
            scope.operands, results);
}

/// Carries a state that the body may use, and stacks each result of the body.
static void drawRepeat(ProgramBuilder &b, Name op) {
  if (b.getDepth() == kMaxDepth)
    return;
  int64_t count = b.choose.below(5);
  Tensor first = b.pick(), zero = scalar(b, I64, 0);
  b.open({});
  b.pass(zero);
  Tensor state = b.pass(first);
  b.drawOps(1, 3);
  Tensors yielded = {drawNextState(b, state)}, results = {{first.type, first.bounds}};
  b.markUsed(yielded);
  Scope scope = b.close();
  for (const Tensor &each : scope.results) {
    yielded.push_back(each);
    results.push_back({each.type, each.bounds});
    results.back().type.shape.insert(results.back().type.shape.begin(), count);
  }
  b.emitAll(text(op, " ", count, " (", first.name, ") {\n^bb0(", spellParameters(scope.parameters),
                 "):\n", scope.body, b.yield(yielded), "}"),
            {first}, results);
}

OpTable listControlOps() {
  return {
      {"vmesh.if", 14, drawIf},
      {"vmesh.while", 10, drawWhile},
      {"vmesh.repeat", 6, drawRepeat},
  };
}

} // namespace vmesh::test

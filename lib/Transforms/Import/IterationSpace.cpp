//===- IterationSpace.cpp - Tensors over the loops of a linalg op ---------===//

#include "IterationSpace.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/WindowOps.h"

#include "mlir/IR/AffineExprVisitor.h"

#include <algorithm>

namespace vmesh::upstream {

SmallVector<int64_t> IterationSpace::getShape(ArrayRef<int64_t> loops) const {
  return llvm::map_to_vector(loops, [&](int64_t loop) { return sizes[loop]; });
}

Expr IterationSpace::spread(const Term &term, ArrayRef<int64_t> loops) const {
  auto dims = llvm::map_to_vector(
      term.loops, [&](int64_t loop) -> int64_t { return llvm::find(loops, loop) - loops.begin(); });
  auto full = Value(term.value).getDefiningOp<FullOp>();
  if (full && term.loops.empty() && !loops.empty())
    return Expr::full(b, getShape(loops), term.value.element(), full.getValue());
  return term.value.broadcast(getShape(loops), dims);
}

namespace {

/// The subscript `start + steps[0] * loops[0] + steps[1] * loops[1]`, or one with fewer loops.
struct Window {
  int64_t start = 0, span = 1;
  Loops loops;
  SmallVector<int64_t, 2> steps;
};

} // namespace

/// Null unless `subscript` has that form, goes forwards, and stays below `room`.
static std::optional<Window> matchWindow(AffineExpr subscript, ArrayRef<int64_t> sizes,
                                         int64_t room) {
  SimpleAffineExprFlattener flattener(sizes.size(), /*numSymbols=*/0);
  if (!subscript.isPureAffine() || failed(flattener.walkPostOrder(subscript)) ||
      flattener.numLocals > 0)
    return std::nullopt;
  ArrayRef<int64_t> coefficients = flattener.operandExprStack.back();
  Window window{.start = coefficients.back()};
  if (window.start < 0 || window.start >= room)
    return std::nullopt;
  for (int64_t loop : llvm::seq(std::ssize(sizes))) {
    int64_t step = coefficients[loop];
    if (step == 0)
      continue;
    if (step < 0 || window.loops.size() == 2 ||
        sizes[loop] - 1 > (room - window.start - window.span) / step)
      return std::nullopt;
    window.span += (sizes[loop] - 1) * step;
    window.loops.push_back(loop);
    window.steps.push_back(step);
  }
  return window;
}

/// Reads with slices and unfolds, which keep a dim split where a gather would not.
std::optional<Term> IterationSpace::readWindows(Expr tensor, AffineMap map) const {
  SmallVector<Window> windows;
  Loops seen;
  for (auto [subscript, room] : llvm::zip_equal(map.getResults(), tensor.shape())) {
    std::optional<Window> window = matchWindow(subscript, sizes, room);
    if (!window || std::ranges::find_first_of(seen, window->loops) != seen.end())
      return std::nullopt;
    llvm::append_range(seen, window->loops);
    windows.push_back(*window);
  }

  Loops loops, withinWindows;
  for (int64_t dim : llvm::seq(std::ssize(windows))) {
    Window &window = windows[dim];
    if (window.loops.empty()) {
      tensor = slice(tensor, dim, window.start, 1, 1);
      continue;
    }
    if (window.loops.size() == 1) {
      tensor = slice(tensor, dim, window.start, sizes[window.loops[0]], window.steps[0]);
      loops.push_back(window.loops[0]);
      continue;
    }
    // The loop that runs within a window is the reduced one.
    size_t inner = llvm::is_contained(reductionLoops, window.loops[0]) ? 0 : 1, outer = 1 - inner;
    tensor = slice(tensor, dim, window.start, window.span, 1);
    SmallVector<int64_t> shape(tensor.shape());
    shape[dim] = sizes[window.loops[outer]];
    shape.push_back(sizes[window.loops[inner]]);
    tensor = {b, UnfoldOp::create(b, RankedTensorType::get(shape, tensor.element()), tensor, dim,
                                  shape.back(), window.steps[outer], window.steps[inner])};
    loops.push_back(window.loops[outer]);
    withinWindows.push_back(window.loops[inner]);
  }
  llvm::append_range(loops, withinWindows);
  return Term{tensor.reshape(getShape(loops)), loops};
}

Expr IterationSpace::evaluate(AffineExpr expr, ArrayRef<int64_t> loops) const {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return Expr::index(b, constant.getValue());
  if (auto counter = dyn_cast<AffineDimExpr>(expr))
    return spread(getIndex(counter.getPosition()), loops);
  // Linalg's maps have no symbols.
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Expr lhs = evaluate(binary.getLHS(), loops), rhs = evaluate(binary.getRHS(), loops);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::Mod:
    return lhs - lhs / rhs * rhs;
  case AffineExprKind::FloorDiv:
    return lhs / rhs;
  default:
    return (lhs + rhs - 1) / rhs;
  }
}

Term IterationSpace::read(Expr tensor, AffineMap map) const {
  Loops loops;
  for (int64_t loop : llvm::seq(getNumLoops()))
    if (map.isFunctionOfDim(loop))
      loops.push_back(loop);
  if (llvm::is_contained(getShape(loops), 0))
    return {zeros(b, getShape(loops), tensor.element()), loops};
  if (std::optional<Term> term = readWindows(tensor, map))
    return *term;
  auto coordinates = llvm::map_to_vector(
      map.getResults(), [&](AffineExpr subscript) { return evaluate(subscript, loops); });
  return {readAt(op, tensor, coordinates), loops};
}

} // namespace vmesh::upstream

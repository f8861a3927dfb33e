//===- ProgramBuilder.cpp - Draws valid programs --------------------------===//

#include "ProgramBuilder.h"

#include <cmath>

namespace vmesh::test {

using enum ElementType;

std::string spellNames(const Tensors &tensors) { return commas(tensors, &Tensor::name); }
std::string spellTypes(const Tensors &tensors) { return commas(tensors, &Tensor::spelledType); }
std::string spellParameters(const Tensors &tensors) {
  return commas(tensors, [](const Tensor &x) { return x.name + ": " + x.spelledType; });
}

/// Adds the error of storing a value as `type`.
static Bounds addRounding(Bounds bounds, ElementType type) {
  if (!isFloat(type))
    return {};
  // f32 and f64 leave room for long sums, and for parts that are greater than their whole.
  struct Precision {
    double exactUpTo, finiteUpTo, error;
  };
  Precision precision = type == F16    ? Precision{2048, 6e4, 0x1p-9}
                        : type == BF16 ? Precision{256, 1e30, 0x1p-6}
                        : type == F32  ? Precision{1e5, 1e30, 1e-5}
                                       : Precision{1e5, 1e30, 1e-11};
  if (bounds.size > precision.finiteUpTo)
    bounds.error = INFINITY;
  else if (bounds.error > 0 || bounds.size > precision.exactUpTo)
    bounds.error += std::max(bounds.size, 1.0) * precision.error;
  return bounds;
}

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

static Kinds getKind(ElementType type) {
  return type == Bool ? Booleans : isFloat(type) ? Floats : Integers;
}

ElementType ProgramBuilder::drawElement(Kinds kinds) {
  std::vector types = {F32, F32,  F32,  F32,  F32, F32, I64, I64, I32, I32, F64,
                       F16, BF16, Bool, Bool, I8,  I16, U8,  U16, U32, U64};
  std::erase_if(types, [&](ElementType type) { return !(getKind(type) & kinds); });
  return choose.oneOf(types);
}

int64_t ProgramBuilder::getElementBudget() const {
  int64_t budget = 8192;
  for (const Scope &scope : scopes)
    budget /= std::max<int64_t>(scope.batchSize.value_or(scope.groupSize), 1);
  return std::max<int64_t>(budget, 8);
}

int64_t ProgramBuilder::drawSize(int64_t elements) {
  if (choose.chance(1))
    return 0;
  // The long ones have whole vectors and a tail.
  int64_t size = choose.chance(20) ? choose.oneOf({16, 17, 24, 35, 67, 130})
                                   : choose.oneOf({2, 3, 1, 4, 5, 6, 7, 8, 9, 12});
  return size * elements <= getElementBudget() ? size : 2;
}

Shape ProgramBuilder::drawShape(int64_t minNdim, int64_t maxNdim, int64_t elements) {
  Shape shape;
  for (int64_t left = choose.between(minNdim, maxNdim); left > 0; --left)
    shape.push_back(drawSize(elements * countElements(shape)));
  return shape;
}

bool ProgramBuilder::isInBlackBox() const {
  return llvm::any_of(scopes, [](const Scope &scope) { return scope.kind == Scope::BlackBox; });
}

AxisSet ProgramBuilder::getLocalAxes() const {
  AxisSet axes = 0;
  for (const Scope &scope : scopes)
    axes |= scope.axes;
  return axes;
}

static std::vector<Placement> drawPlacements(Choices &choose, const ArrayType &type, size_t axes) {
  std::vector<Placement> placements(axes);
  for (Placement &placement : placements)
    placement = !type.shape.empty() && choose.chance(50)
                    ? Placement::shard(choose.below(std::ssize(type.shape)))
                : choose.chance(30) ? Placement::partial(Combiner::Sum)
                : choose.chance(40) ? choose.oneOf(listPlacements(type))
                                    : Placement::replicate();
  return placements;
}

std::string ProgramBuilder::drawConstraint(const ArrayType &type) {
  if (isInBlackBox() || !mayMapAnyValue())
    return spellType(type);
  if (drawn.batchAxes)
    return spellType(type, std::vector<Placement>(drawn.mesh.size()));
  std::vector<Placement> placements = drawPlacements(choose, type, drawn.mesh.size());
  for (auto [axis, placement] : llvm::enumerate(placements))
    if (getLocalAxes() & axisBit(axis))
      placement = Placement::replicate();
  return spellType(type, placements);
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

std::optional<Tensor> ProgramBuilder::pickExisting(llvm::function_ref<bool(const Tensor &)> fits) {
  auto isTame = [&](const Tensor &x) {
    return x.ndim() <= 4 && countElements(x.type.shape) <= 2 * getElementBudget() &&
           x.bounds.size <= 1000 && x.bounds.error <= 0.1 * x.bounds.size;
  };
  Tensors newestFirst;
  for (const Scope &scope : llvm::reverse(scopes)) {
    // To use a split batch as a whole would be more than P2 covers.
    if (drawn.batchAxes && &scope == &scopes.front())
      break;
    for (const Tensor &value : llvm::reverse(scope.values))
      if (isTame(value) && fits(value))
        newestFirst.push_back(value);
    if (scope.kind != Scope::Captures)
      break;
  }
  bool wantsNew = choose.chance(15), wantsOlder = choose.chance(35);
  int64_t age = choose.below(16);
  if (newestFirst.empty() || wantsNew)
    return std::nullopt;
  return newestFirst[wantsOlder ? age % newestFirst.size() : 0];
}

Tensor ProgramBuilder::pick(Wanted wanted) {
  if (std::optional<Tensor> found = pickExisting([&](const Tensor &x) {
        return getKind(x.type.element) & wanted.kinds && x.ndim() >= wanted.minNdim &&
               (!wanted.isExact || x.bounds.error == 0);
      }))
    return *found;
  return addArgument({drawElement(wanted.kinds), drawShape(wanted.minNdim)});
}

Tensor ProgramBuilder::pickOfType(const ArrayType &type, bool isExact) {
  std::optional<Tensor> found = pickExisting(
      [&](const Tensor &x) { return x.type == type && (!isExact || x.bounds.error == 0); });
  return found && !choose.chance(40) ? *found : addArgument(type);
}

Tensor ProgramBuilder::addArgument(const ArrayType &type, Interval interval) {
  return supply(getDepth(), type, interval, /*mustBeBatched=*/false);
}

Tensor ProgramBuilder::passNewBatch(const ArrayType &example) {
  return supply(getDepth(), example, {}, /*mustBeBatched=*/true);
}

Tensor ProgramBuilder::pass(const Tensor &outer, int64_t batchDim) {
  return passInto(scopes.back(), outer, batchDim);
}

Tensor ProgramBuilder::passInto(Scope &scope, const Tensor &outer, int64_t batchDim) {
  Tensor inner{outer.type, outer.bounds, makeName()};
  if (batchDim >= 0 && scope.kind == Scope::Local)
    inner.type.shape[batchDim] /= scope.groupSize;
  else if (batchDim >= 0)
    inner.type.shape.erase(inner.type.shape.begin() + batchDim);
  inner.spelledType = scope.kind == Scope::Function ? outer.spelledType : spellType(inner.type);
  scope.operands.push_back(outer);
  scope.inDims.push_back(batchDim);
  scope.parameters.push_back(inner);
  scope.values.push_back(inner);
  used.insert(outer.name);
  return inner;
}

/// Makes a new value in the scope at `depth`. `batchDim` is where a vmap in that scope maps it.
Tensor ProgramBuilder::supply(size_t depth, const ArrayType &type, Interval interval,
                              bool mustBeBatched, int64_t batchDim) {
  Scope &scope = scopes[depth];
  if (depth > 0) {
    if (scope.batchSize && (mustBeBatched || choose.chance(60))) {
      ArrayType batch = type;
      int64_t dim = choose.below(std::ssize(type.shape) + 1);
      batch.shape.insert(batch.shape.begin() + dim, *scope.batchSize);
      return passInto(scope, supply(depth - 1, batch, interval, false, dim), dim);
    }
    if (scope.kind == Scope::Local && !type.shape.empty() && choose.chance(75)) {
      ArrayType global = type;
      int64_t dim = choose.below(std::ssize(type.shape));
      global.shape[dim] *= scope.groupSize;
      return passInto(scope, supply(depth - 1, global, interval, false), dim);
    }
    Tensor outer = supply(depth - 1, type, interval, false);
    bool isCaptured = scope.kind == Scope::Captures && !(scope.batchSize && choose.chance(50));
    return isCaptured ? outer : passInto(scope, outer, -1);
  }

  std::vector<Placement> placements(drawn.mesh.size());
  if (!drawn.batchAxes)
    placements = drawPlacements(choose, type, drawn.mesh.size());
  for (size_t axis = 0; axis < placements.size(); ++axis)
    if (drawn.batchAxes & axisBit(axis) && batchDim >= 0)
      placements[axis] = Placement::shard(batchDim);
  bool isPlaced = (drawn.batchAxes && batchDim >= 0) || !choose.chance(10);
  Bounds bounds{static_cast<double>(std::max(-interval.low, interval.high))};
  Tensor argument{type, addRounding(bounds, type.element), makeName(),
                  isPlaced ? spellType(type, placements) : spellType(type)};

  std::vector<std::string> marks;
  if (!isPlaced)
    marks.emplace_back("vmesh.implicit_replication");
  if (choose.chance(25))
    marks.emplace_back("vmesh.donate");
  arguments.push_back(spellParameters({argument}) +
                      (marks.empty() ? "" : " {" + commas(marks) + "}"));
  drawn.program.arguments.push_back(interval);
  scope.values.push_back(argument);
  // P3 is checked on every result, so an argument that an op gave up on must not become one.
  if (drawn.batchAxes)
    used.insert(argument.name);
  return argument;
}

//===----------------------------------------------------------------------===//
// Ops and scopes
//===----------------------------------------------------------------------===//

Tensors ProgramBuilder::emitCustom(const Tensors &operands, Tensors results,
                                   llvm::function_ref<std::string(const Tensors &)> spell) {
  markUsed(operands);
  for (Tensor &result : results) {
    result.name = makeName();
    result.bounds = addRounding(result.bounds, result.type.element);
    if (result.spelledType.empty())
      result.spelledType = choose.chance(12) ? drawConstraint(result.type) : spellType(result.type);
    // The average of equal parts may round.
    result.isRandom &= result.spelledType.find("avg") == std::string::npos;
    scopes.back().values.push_back(result);
  }
  std::string lines = (results.empty() ? "" : spellNames(results) + " = ") + spell(results);
  for (llvm::StringRef line : llvm::split(lines, '\n'))
    scopes.back().body += text("  ", line, "\n");
  return results;
}

Tensors ProgramBuilder::emitAll(const std::string &op, const Tensors &operands, Tensors results) {
  return emitCustom(operands, std::move(results), [&](const Tensors &typed) {
    return text(op, " : (", spellTypes(operands), ") -> (", spellTypes(typed), ")");
  });
}

Tensor ProgramBuilder::hide(const Tensor &last) {
  assert(scopes.back().values.back().name == last.name);
  scopes.back().values.pop_back();
  return last;
}

bool ProgramBuilder::allowRandomOp() {
  if (isInBlackBox())
    return false;
  for (Scope &scope : scopes)
    scope.hasRandomOp = true;
  return true;
}

bool ProgramBuilder::allowLocalMap() {
  if (isInBlackBox() || getLocalAxes() || drawn.batchAxes)
    return false;
  drawn.needsItsMesh = true;
  return true;
}

void ProgramBuilder::markUsed(const Tensors &tensors) {
  for (const Tensor &tensor : tensors)
    used.insert(tensor.name);
}

std::string ProgramBuilder::yield(const Tensors &tensors) {
  markUsed(tensors);
  if (tensors.empty())
    return "  vmesh.yield\n";
  return text("  vmesh.yield ", spellNames(tensors), " : ", spellTypes(tensors), "\n");
}

void ProgramBuilder::drawOps(int least, int most) {
  std::vector<const OpDrawer *> tickets;
  for (const OpDrawer &op : getOpTable())
    tickets.insert(tickets.end(),
                   only.empty()      ? op.weight
                   : op.name == only ? 2
                                     : op.name == "vmesh.vmap",
                   &op);
  choose.repeat(only.empty() ? least : 1, only.empty() ? most : 1, [&] {
    const OpDrawer *op = choose.oneOf(tickets);
    op->draw(*this, op->name);
  });
}

Scope ProgramBuilder::close() {
  if (scopes.back().values.empty() && scopes.back().kind != Scope::Captures)
    addArgument({F32, {}});
  Scope scope = std::move(scopes.back());
  scopes.pop_back();
  // Now and then a result has other users too.
  bool addsUsedValue = choose.chance(25);
  size_t usedValue = choose.below(16) % std::max<size_t>(scope.values.size(), 1);
  for (auto [index, value] : llvm::enumerate(scope.values))
    if (!used.contains(value.name) || value.isRandom ||
        (addsUsedValue && index == usedValue && !(drawn.batchAxes && scopes.empty())))
      scope.results.push_back(value);
  if (scope.results.empty() && !scope.values.empty())
    scope.results.push_back(scope.values.back());
  return scope;
}

static std::string spellFunction(const std::string &name, const std::string &parameters,
                                 const Scope &scope) {
  std::string types = spellTypes(scope.results);
  return text("func.func ", name, "(", parameters, ") -> (", types, ") {\n", scope.body,
              "  return ", spellNames(scope.results), " : ", types, "\n}\n");
}

std::string ProgramBuilder::addFunction(const Scope &scope) {
  std::string name = text("@f", numNames++);
  functions += spellFunction("private " + name, spellParameters(scope.parameters), scope);
  return name;
}

bool ProgramBuilder::declareReverse(const ArrayType &type) {
  if (!reversedType) {
    reversedType = type;
    functions +=
        text("func.func private @reverse(", spellType(type), ") -> ", spellType(type), "\n");
  }
  return reversedType == type;
}

DrawnProgram ProgramBuilder::drawProgram(Choices &choices, const std::string &only) {
  ProgramBuilder b(choices);
  b.only = only;
  DrawnProgram &drawn = b.drawn;
  for (int64_t left = choices.between(1, 3); left > 0; --left) {
    int64_t size = choices.oneOf({2, 2, 3, 4, 4, 1});
    drawn.mesh.push_back(size * countElements(drawn.mesh) <= 16 ? size : 1);
  }

  b.open({Scope::Function});
  if (choices.chance(25)) {
    drawn.batchAxes = choices.between(1, axisBit(drawn.mesh.size()) - 1);
    const OpDrawer &vmap = *std::ranges::find(getOpTable(), "vmesh.vmap", &OpDrawer::name);
    vmap.draw(b, vmap.name);
  } else {
    b.drawOps(2, 5);
  }
  Scope main = b.close();
  drawn.results = main.results;
  for (const Tensor &result : main.results)
    drawn.program.tolerances.push_back(result.bounds.error);
  drawn.program.text = b.functions + spellFunction("@main", commas(b.arguments), main);
  return drawn;
}

} // namespace vmesh::test

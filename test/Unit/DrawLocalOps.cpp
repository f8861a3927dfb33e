//===- DrawLocalOps.cpp - Per-rank code -----------------------------------===//

#include "DrawOps.h"

#include <bit>

namespace vmesh::test {

using enum ElementType;

static std::string spellGroup(AxisSet axes) {
  std::vector<char> names;
  for (char name = 'a'; axes; ++name, axes >>= 1)
    if (axes & 1)
      names.push_back(name);
  return "@mesh[" + commas(names) + "]";
}

static std::string spellOn(ProgramBuilder &b) { return " on " + spellGroup(b.getScope().axes); }

static const char *drawCombiner(ProgramBuilder &b, const Tensor &x) {
  return b.choose.oneOf({"sum", "max", "min", "prod", isFloat(x.type.element) ? "avg" : "sum"});
}

static Tensor emitQuery(ProgramBuilder &b, Name op) {
  return b.emitCustom({}, {{{I64, {}}}}, [&](const Tensors &typed) {
    return text(op, " ", spellGroup(b.getScope().axes), " : ", spellTypes(typed));
  })[0];
}

static void drawAllReduce(ProgramBuilder &b, Name op) {
  Tensor x = b.pick();
  const char *combiner = drawCombiner(b, x);
  b.emit(text(op, " ", combiner, " ", x.name, spellOn(b)), {x},
         {x.type, ofCombined(x.bounds, combiner, b.getScope().groupSize)});
}

static void drawAllGather(ProgramBuilder &b, Name op) {
  Tensor x = b.pick({.minNdim = 1});
  Shape shape = x.type.shape;
  int64_t dim = b.choose.below(x.ndim());
  shape[dim] *= b.getScope().groupSize;
  emitMove(b, op, x, text(spellOn(b), " dim = ", dim), shape);
}

/// A tensor, and a dim of it that the group divides.
static std::pair<Tensor, int64_t> pickDivisible(ProgramBuilder &b) {
  Tensor x = b.pick({.minNdim = 1});
  ArrayType type = x.type;
  int64_t dim = b.choose.below(x.ndim()), members = b.getScope().groupSize;
  type.shape[dim] = (type.shape[dim] + members - 1) / members * members;
  return {type == x.type ? x : b.addArgument(type), dim};
}

static void drawReduceScatter(ProgramBuilder &b, Name op) {
  auto [x, dim] = pickDivisible(b);
  const char *combiner = drawCombiner(b, x);
  ArrayType type = x.type;
  type.shape[dim] /= b.getScope().groupSize;
  b.emit(text(op, " ", combiner, " ", x.name, spellOn(b), " dim = ", dim), {x},
         {type, ofCombined(x.bounds, combiner, b.getScope().groupSize)});
}

static void drawAllToAll(ProgramBuilder &b, Name op) {
  auto [x, split] = pickDivisible(b);
  int64_t concat = b.choose.below(x.ndim());
  Shape shape = x.type.shape;
  shape[split] /= b.getScope().groupSize;
  shape[concat] *= b.getScope().groupSize;
  emitMove(b, op, x, text(spellOn(b), " split_dim = ", split, " concat_dim = ", concat), shape);
}

static Tensor emitBroadcast(ProgramBuilder &b, const Tensor &x) {
  int64_t root = b.choose.below(b.getScope().groupSize);
  return b.emit(text("comm.broadcast ", x.name, spellOn(b), " root = ", root), {x},
                {x.type, x.bounds});
}

static void drawBroadcast(ProgramBuilder &b, Name) { emitBroadcast(b, b.pick()); }

static void drawPermute(ProgramBuilder &b, Name op) {
  Tensor x = b.pick();
  emitMove(b, op, x, text(spellOn(b), " shift = ", b.choose.oneOf({1, -1, 2, 0})), x.type.shape);
}

/// Every member sends round a ring, and then receives.
static void drawSend(ProgramBuilder &b, Name op) {
  Tensor x = b.pick(), rank = b.hide(emitQuery(b, "comm.rank"));
  int64_t members = b.getScope().groupSize, shift = b.choose.between(1, 2);
  std::string options = text(spellOn(b), " tag = ", b.choose.below(2), " : ");
  auto getPeer = [&](int64_t offset) {
    return wrapBelow(b, apply(b, "vmesh.add", {rank, scalar(b, I64, offset)}, {}), members);
  };
  Tensor to = getPeer(shift), from = getPeer(-shift);
  b.emitCustom({x, to}, {}, [&](const Tensors &) {
    return text(op, " ", x.name, " to ", spellParameters({to}), options, x.spelledType);
  });
  b.emitCustom({from}, {{x.type, x.bounds}}, [&](const Tensors &typed) {
    return text("comm.recv from ", spellParameters({from}), options, spellTypes(typed));
  });
}

static void drawBarrier(ProgramBuilder &b, Name op) {
  b.emitCustom({}, {}, [&](const Tensors &) { return op + spellOn(b); });
}

/// They have no weight, because only a local_map draws them. It keeps them out of inner regions,
/// which some members might not enter.
static OpTable listCommOps() {
  return {
      {"comm.all_reduce", 0, drawAllReduce},
      {"comm.all_gather", 0, drawAllGather},
      {"comm.reduce_scatter", 0, drawReduceScatter},
      {"comm.all_to_all", 0, drawAllToAll},
      {"comm.broadcast", 0, drawBroadcast},
      {"comm.permute", 0, drawPermute},
      {"comm.send", 0, drawSend},
      {"comm.rank", 0, emitQuery},
      {"comm.size", 0, emitQuery},
      {"comm.barrier", 0, drawBarrier},
  };
}

/// Chooses how the members' values of `local` make one result, which it returns.
static Tensor drawResult(ProgramBuilder &b, Tensor &local, std::vector<Placement> &placements) {
  Tensor result{local.type, local.bounds};
  bool isReplicated = b.choose.chance(25);
  if (isReplicated)
    local = emitBroadcast(b, local);
  Combiner combiner = b.choose.oneOf({Combiner::Sum, Combiner::Max});
  for (auto [axis, size] : llvm::enumerate(b.getMesh())) {
    if (!(b.getScope().axes & axisBit(axis)))
      continue;
    if (isReplicated) {
      placements.push_back(Placement::replicate());
    } else if (result.ndim() == 0 || b.choose.chance(30)) {
      placements.push_back(Placement::partial(combiner));
      result.bounds = result.bounds * size;
    } else {
      placements.push_back(Placement::shard(b.choose.below(result.ndim())));
      result.type.shape[placements.back().getDim()] *= size;
    }
  }
  return result;
}

static void drawLocalMap(ProgramBuilder &b, Name op) {
  if (b.getDepth() >= kMaxDepth - 1 || !b.allowLocalMap())
    return;
  Scope scope{Scope::Local};
  scope.axes = b.choose.between(1, axisBit(b.getMesh().size()) - 1);
  for (auto [axis, size] : llvm::enumerate(b.getMesh()))
    scope.groupSize *= scope.axes & axisBit(axis) ? size : 1;
  Tensor x = b.pick({.minNdim = 1});
  int64_t dim = b.choose.below(x.ndim());
  bool isEven = x.type.shape[dim] % scope.groupSize == 0;

  b.open(scope);
  b.pass(x, isEven ? dim : -1);
  // Only this op uses an outer value: a call could not pass on its sharded type.
  if (b.choose.chance(25))
    apply(b, "vmesh.max", {x, x}, x.bounds);
  b.choose.repeat(1, 3, [&] {
    b.drawOps(0, 1);
    OpDrawer comm = b.choose.oneOf(listCommOps());
    comm.draw(b, comm.name);
  });
  scope = b.close();

  Tensors locals = scope.results, results;
  std::vector<std::vector<Placement>> in, out(locals.size());
  b.open(std::move(scope));
  for (auto [local, placements] : llvm::zip_equal(locals, out))
    results.push_back(drawResult(b, local, placements));
  scope = b.close();
  for (int64_t split : scope.inDims)
    in.emplace_back(std::popcount(scope.axes),
                    split < 0 ? Placement::replicate() : Placement::shard(split));
  auto spell = [](const std::vector<Placement> &list) { return formatPlacements(list); };
  b.emitAll(text(op, " (", spellNames(scope.operands), ") on ", spellGroup(scope.axes),
                 " in_placements = [", commas(in, spell), "] out_placements = [",
                 commas(out, spell), "] {\n^bb0(", spellParameters(scope.parameters), "):\n",
                 scope.body, b.yield(locals), "}"),
            scope.operands, results);
}

OpTable listLocalOps() {
  OpTable table = listCommOps();
  table.push_back({"vmesh.local_map", 14, drawLocalMap});
  return table;
}

} // namespace vmesh::test

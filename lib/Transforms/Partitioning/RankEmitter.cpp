//===- RankEmitter.cpp - Code that depends on which rank runs it ----------===//
//
// Collectives move blocks of equal size. Along an uneven dim the real elements are therefore spread
// into padded blocks before one, and collected from them after it. Both are a gather whose indices
// come from the rank's position, since with nested axes the chunk size differs from rank to rank.
//
//===----------------------------------------------------------------------===//

#include "RankEmitter.h"

#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Transforms/Placement/Reshuffle.h"

namespace vmesh {

Expr RankEmitter::getIndexInGroup(AxisSet axes) {
  return {b, comm::RankOp::create(b, RankedTensorType::get({}, b.getI64Type()), meshOp.getSymName(),
                                  meshOp.getAxisNames(axes), /*local_axes=*/nullptr)};
}

Chunk<Expr> RankEmitter::getChunk(int64_t size, AxisSet axes) {
  if (axes && !ShardGeometry::hasPadding(mesh, size, axes)) {
    int64_t local = getPaddedSize(size, axes);
    return {getIndexInGroup(axes) * local, Expr::index(b, local)};
  }
  return ShardGeometry::split<Expr>(mesh, {Expr::index(b, 0), Expr::index(b, size)}, axes,
                                    [&](size_t axis) { return getIndexInGroup(axisBit(axis)); });
}

LocalDim RankEmitter::getLocalDim(int64_t size, AxisSet axes) {
  if (!axes)
    return {};
  Chunk<Expr> chunk = getChunk(size, axes);
  return {true, ShardGeometry::hasPadding(mesh, size, axes), chunk.offset, chunk.size};
}

Expr RankEmitter::keepOwnPart(Expr local, NestedDim d) {
  int64_t length = getPaddedSize(d.size, d.outer | d.inner);
  if (isEven(d))
    return local.sliceFrom(d.dim, getIndexInGroup(d.inner) * length, length);
  Expr start = getChunk(d.size, d.outer | d.inner).offset - getChunk(d.size, d.outer).offset;
  return local.take(d.dim, Expr::arange(b, length) + start);
}

Expr RankEmitter::padWithIdentity(Expr local, NestedDim d, Combiner combiner) {
  Chunk<Expr> mine = getChunk(d.size, d.outer | d.inner);
  Expr start = mine.offset - getChunk(d.size, d.outer).offset;
  Expr source = Expr::arange(b, getPaddedSize(d.size, d.outer)) - start;
  Expr padded = local.take(d.dim, source);
  Expr isMine = (source >= 0) & (source < mine.size);
  return select(isMine.broadcast(padded.shape(), d.dim), padded, padded.identity(combiner));
}

Expr RankEmitter::spreadIntoBlocks(Expr local, NestedDim d) {
  if (isEven(d))
    return local;
  int64_t length = getPaddedSize(d.size, d.outer | d.inner), count = mesh.getGroupSize(d.inner);
  // Splitting takes the axes in order, so each peels the next digit off the block's number.
  Expr rest = Expr::arange(b, count);
  int64_t weight = count;
  Chunk<Expr> parent{Expr::index(b, 0), getChunk(d.size, d.outer).size};
  Chunk<Expr> blocks = ShardGeometry::split(mesh, parent, d.inner, [&](size_t axis) {
    weight /= mesh.getAxisSize(axis);
    Expr digit = rest / weight;
    rest = rest - digit * weight;
    return digit;
  });
  Expr sources = blocks.offset.broadcast({count, length}, 0) + Expr::arange(b, length);
  return local.take(d.dim, sources.reshape(count * length));
}

Expr RankEmitter::collectFromBlocks(Expr blocks, NestedDim d) {
  if (isEven(d))
    return blocks;
  Expr positions = Expr::arange(b, getPaddedSize(d.size, d.outer));
  Chunk<Expr> owner{Expr::index(b, 0), getChunk(d.size, d.outer).size};
  Expr block = Expr::index(b, 0);
  for (size_t axis : mesh.listAxes(d.inner)) {
    int64_t parts = mesh.getAxisSize(axis);
    Expr coordinate = (positions - owner.offset) / owner.getPartSize(parts);
    block = block * parts + coordinate;
    owner = owner.getPart(parts, coordinate);
  }
  int64_t length = getPaddedSize(d.size, d.outer | d.inner);
  return blocks.take(d.dim, block * length + positions - owner.offset);
}

Expr RankEmitter::passOn(Expr local, AxisSet axes, Expr to, Expr from, StringAttr reason) {
  // A tag that a program has no cause to use.
  constexpr int64_t kTag = std::numeric_limits<int64_t>::min();
  ArrayAttr names = meshOp.getAxisNames(axes);
  auto send = comm::SendOp::create(b, local, to, kTag, meshOp.getSymName(), names, nullptr);
  if (reason)
    send->setAttr("reason", reason);
  return {b, comm::RecvOp::create(b, Value(local).getType(), from, kTag, meshOp.getSymName(), names,
                                  nullptr)};
}

Expr RankEmitter::swapAxes(Expr local, AxisSet axes, StringAttr reason) {
  std::vector<size_t> pair = mesh.listAxes(axes);
  Expr peer = getIndexInGroup(axisBit(pair[1])) * mesh.getAxisSize(pair[0]) +
              getIndexInGroup(axisBit(pair[0]));
  return passOn(local, axes, peer, peer, reason);
}

Expr RankEmitter::reshuffle(Expr local, const ShardGeometry &now, const RedistributionStep &step,
                            StringAttr reason) {
  ShardGeometry goal(mesh, now.getGlobalShape(), step.goal);
  Reshuffle plan(now, goal, step.axes);
  Shape shape = goal.getPaddedShape();
  Expr result = Expr::full(b, shape, local.element(), b.getI64IntegerAttr(0));
  auto tableDims = llvm::map_to_vector(llvm::seq(local.ndim()), [&](int64_t dim) {
    return llvm::is_contained(plan.dims, dim) ? kNoDim : dim;
  });
  for (const Reshuffle::Round &round : plan.rounds) {
    Expr box = local;
    for (auto [dim, edge] : llvm::zip_equal(plan.dims, round.edges))
      box = cutOut(box, dim, edge, step.axes);
    if (!round.receivers.empty())
      box = passOn(box, step.axes, lookUp(round.receivers, step.axes),
                   lookUp(round.senders, step.axes), reason);
    auto sizes = llvm::map_to_vector(plan.dims, [&](int64_t dim) { return box.shape()[dim]; });
    SmallVector<Value> coordinates;
    for (auto [index, edge] : llvm::enumerate(round.edges)) {
      Expr within = Expr::arange(b, edge.width);
      Expr place =
          select(isWanted(within, edge, step.axes), within + lookUp(edge.position, step.axes), -1);
      coordinates.push_back(place.broadcast(sizes, static_cast<int64_t>(index)));
    }
    result = {b, ScatterOp::create(b, Value(result).getType(), CombinerAttr(), box, result,
                                   coordinates, tableDims, plan.dims, /*unchecked=*/true)};
  }
  return result;
}

Expr RankEmitter::takeStep(Expr local, const ShardGeometry &now, const RedistributionStep &step,
                           StringAttr reason) {
  if (step.isSwap)
    return swapAxes(local, step.axes, reason);
  if (step.isReshuffle())
    return reshuffle(local, now, step, reason);
  auto nest = [&](Placement shard) {
    int64_t dim = shard.getDim();
    return NestedDim{dim, now.getGlobalShape()[dim], now.getAxesSplitting(dim) & ~step.axes,
                     step.axes};
  };
  if (std::optional<comm::Exchange> exchange = step.getExchange()) {
    if (step.to.isShard())
      local = spreadIntoBlocks(local, nest(step.to));
    local = {b, comm::createCollective(b, meshOp, step.axes, *exchange, local, reason)};
    return step.from.isShard() ? collectFromBlocks(local, nest(step.from)) : local;
  }
  if (step.to.isShard())
    return keepOwnPart(local, nest(step.to));
  Combiner combiner = step.to.getCombiner();
  if (step.from.isShard())
    return padWithIdentity(local, nest(step.from), combiner);
  // Copies of a value are already the parts of its maximum, minimum or average.
  if (combiner != Combiner::Sum && combiner != Combiner::Prod)
    return local;
  return select(getIndexInGroup(step.axes).equals(0), local, local.identity(combiner));
}

Value RankEmitter::redistribute(Value value, ShardedTensorType from, ArrayRef<Placement> to,
                                StringAttr reason) {
  Expr local(b, value);
  Placements now(from.getPlacements());
  for (const RedistributionStep &step : planRedistribution(mesh, now, to)) {
    local = takeStep(local, ShardGeometry(mesh, from.getShape(), now), step, reason);
    step.applyTo(now);
  }
  return local;
}

Expr RankEmitter::exchange(Expr local, AxisSet axes, const comm::Exchange &exchange,
                           const Twine &reason) {
  return {b, comm::createCollective(b, meshOp, axes, exchange, local, b.getStringAttr(reason))};
}

Expr RankEmitter::lookUp(ArrayRef<std::optional<int64_t>> byMember, AxisSet axes) {
  int64_t any = **llvm::find_if(byMember, [](auto entry) { return entry.has_value(); });
  auto entries = llvm::map_to_vector(byMember, [&](auto entry) { return entry.value_or(any); });
  if (llvm::all_equal(entries))
    return Expr::index(b, any);
  DenseIntElementsAttr table = b.getI64TensorAttr(entries);
  return Expr(b, ConstantOp::create(b, table.getType(), table, /*implicit_replication=*/true))
      .sliceFrom(0, getIndexInGroup(axes), 1)
      .reshape({});
}

static bool isWhole(ArrayRef<std::optional<int64_t>> starts, int64_t width, int64_t size) {
  return width == size && llvm::all_of(starts, [](auto start) { return start.value_or(0) == 0; });
}

Expr RankEmitter::cutOut(Expr local, int64_t dim, const EdgeExchange::Piece &piece, AxisSet axes) {
  if (isWhole(piece.start, piece.width, local.shape()[dim]))
    return local;
  return local.take(dim, Expr::arange(b, piece.width) + lookUp(piece.start, axes));
}

Expr RankEmitter::isWanted(Expr within, const EdgeExchange::Piece &piece, AxisSet axes) {
  auto lengths = llvm::map_to_vector(piece.length,
                                     [](auto length) { return std::optional(length.value_or(0)); });
  return (within >= 0) & (within < lookUp(lengths, axes));
}

/// What a member has no use for is arbitrary: it lies in padding, or outside the operand.
Expr RankEmitter::fetchWindow(Expr local, int64_t dim, AxisSet axes, const EdgeExchange &plan) {
  SmallVector<int64_t> shape(local.shape());
  shape[dim] = plan.windowSize;
  Expr result = Expr::full(b, shape, local.element(), b.getI64IntegerAttr(0));
  for (const EdgeExchange::Piece &piece : plan.pieces) {
    Expr within = Expr::arange(b, plan.windowSize) - lookUp(piece.position, axes);
    auto place = [&](Expr edge) {
      return isWhole(piece.position, piece.width, plan.windowSize) ? edge : edge.take(dim, within);
    };
    Expr placed = local;
    if (plan.isMirrored) {
      Expr peer = Expr::index(b, piece.distance) - getIndexInGroup(axes);
      peer = select(peer >= 0, peer, peer + mesh.getGroupSize(axes));
      placed = place(passOn(cutOut(local, dim, piece, axes), axes, peer, peer,
                            b.getStringAttr("a split dim is reversed")));
    } else if (piece.distance == 0) {
      placed = local.take(dim, within + lookUp(piece.start, axes));
    } else {
      placed = place(exchange(cutOut(local, dim, piece, axes), axes, {.shift = -piece.distance},
                              "ranks exchange the edges of a split dim"));
    }
    Expr isHere = isWanted(within, piece, axes);
    result = &piece == &plan.pieces.front() ? placed
                                            : select(isHere.broadcast(shape, dim), placed, result);
  }
  return result;
}

Expr RankEmitter::fetchCarry(Expr input, int64_t dim, AxisSet axes, Combiner combiner) {
  SmallVector<int64_t> shape(input.shape());
  shape[dim] = 1;
  Expr totals = exchange(input.reduce(combiner, dim).reshape(shape), axes, {.concatDim = dim},
                         "a scan along a split dim needs the totals of the ranks before");
  return totals.maskFrom(dim, getIndexInGroup(axes), totals.identity(combiner))
      .reduce(combiner, dim);
}

} // namespace vmesh

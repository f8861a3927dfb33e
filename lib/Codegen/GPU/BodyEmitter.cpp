//===- BodyEmitter.cpp - The scalar code of a kernel.loops, on a GPU ------===//

#include "BodyEmitter.h"

#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Runtime/CudaAbi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Transforms/RegionUtils.h"

namespace vmesh::cuda {

constexpr auto kRelaxed = LLVM::AtomicOrdering::monotonic;

static Value getLane(ArrayRef<Value> lanes, int64_t lane) {
  return lanes[lanes.size() == 1 ? 0 : lane];
}

static Index getStatusField(DeviceKernel &k, size_t offset) {
  return k.number(static_cast<int64_t>(offset / sizeof(int64_t)));
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

Scope BodyEmitter::enterChunk(Scope scope, ArrayRef<Loop> nest, Index chunk, int64_t lanes) {
  if (nest.empty())
    return scope;
  // Dividing before multiplying keeps it plain that the index is a multiple of `lanes`.
  int64_t chunks = nest.back().size / lanes;
  if (nest.size() == 1)
    return enter(std::move(scope), nest, chunk * lanes, lanes);
  return enter(enter(std::move(scope), nest.drop_back(), chunk / chunks), nest.back(),
               chunk % chunks * lanes, lanes);
}

Scope BodyEmitter::enter(Scope scope, ArrayRef<Loop> nest, Index first, int64_t lanes) {
  for (const Loop &loop : llvm::reverse(nest)) {
    Index index = &loop == nest.begin() ? first : first % loop.size;
    first = first / loop.size;
    scope.boundLoops.push_back(loop.index);
    for (Value absorbed : loop.absorbed)
      scope.values[absorbed] = {k.reuse(k.index(0))};
    Lanes &indices = scope.values[loop.index];
    for (int64_t lane : llvm::seq<int64_t>(&loop == &nest.back() ? lanes : 1))
      indices.push_back(k.toI64(index + lane));
  }
  if (lanes > 1) {
    scope.vectorLoop = nest.back().index;
    scope.lanes = lanes;
  }
  return scope;
}

Lanes BodyEmitter::share(const Scope &scope, ArrayRef<Loop> nest, const Team &team, Lanes carried,
                         function_ref<Lanes(Scope &, Lanes)> body) {
  int64_t lanes = std::max<int64_t>(team.lanes, 1), chunks = countIterations(nest) / lanes;
  int64_t whole = chunks / team.size, rest = chunks % team.size;
  auto run = [&](Index step, Value mask, Lanes values) {
    Scope inner = enterChunk(scope, nest, step * team.size + team.member, lanes);
    inner.mask = k.both(inner.mask, mask);
    return body(inner, std::move(values));
  };
  if (team.isUnrolled || whole <= 1) {
    for (int64_t step : llvm::seq(whole))
      carried = run(k.number(step), nullptr, carried);
  } else {
    carried = k.fold(k.number(0), k.number(whole), 1, carried, [&](Value step, ValueRange values) {
      return SmallVector<Value>(run({k, step}, nullptr, Lanes(values)));
    });
  }
  return rest > 0 ? run(k.number(whole), team.member < rest, carried) : carried;
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

void BodyEmitter::hoist(ValueRange roots, Scope &scope) {
  auto isKnown = [&](Value value) { return scope.values.contains(value); };
  for (Operation *op : getSlice(roots, isKnown)) {
    Value result = op->getResult(0);
    if (isKnown(result) || !analysis.dependsOnlyOn(result, isKnown))
      continue;
    Lanes emitted = emitOp(op, scope);
    scope.values[result] = emitted;
  }
}

void BodyEmitter::hoistOperands(ArrayRef<Operation *> effects, Scope &scope) {
  SmallVector<Value> operands;
  for (Operation *effect : effects)
    llvm::append_range(operands, effect->getOperands());
  hoist(operands, scope);
}

Lanes BodyEmitter::lookup(Value value, const Scope &scope) {
  if (auto known = scope.values.find(value); known != scope.values.end())
    return known->second;
  // As a parameter the seed would be recorded with the launch, and the next run could not reuse it.
  Value outer = getOuterValue(value);
  if (outer.getDefiningOp<kernel::SeedOp>())
    return readOnce(k.getDevice().status, getStatusField(k, offsetof(rt::DeviceStatus, seed)), 1,
                    nullptr);
  return {k.capture(outer)};
}

Lanes BodyEmitter::get(Value value, Scope &scope) {
  hoist(value, scope);
  Lanes lanes = lookup(value, scope);
  lanes.resize(scope.lanes, Value(lanes[0]));
  return lanes;
}

Lanes BodyEmitter::emitOp(Operation *op, Scope &scope) {
  if (auto reduction = dyn_cast<kernel::ReduceOp>(op))
    return reduce(reduction, analysis.collapse(getLoops(op)), scope, {k.number(0)});
  if (auto load = dyn_cast<kernel::LoadOp>(op))
    return emitLoad(load, scope);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value v) { return lookup(v, scope); });
  Lanes results;
  for (int64_t lane : llvm::seq<int64_t>(varies(op->getResult(0), scope) ? scope.lanes : 1)) {
    Operation *copy = k.clone(*op);
    for (auto [operand, lanes] : llvm::zip_equal(copy->getOpOperands(), operands))
      operand.set(getLane(lanes, lane));
    results.push_back(k.reuse(copy->getResult(0)));
  }
  return results;
}

Lanes BodyEmitter::emitLoad(kernel::LoadOp op, const Scope &scope) {
  Value buffer = getOuterValue(op.getBuffer());
  Lanes positions = lookup(op.getPosition(), scope), values;
  if (scope.lanes > 1 && analysis.getStride(op.getPosition(), scope.vectorLoop) == 1)
    return readOnce(buffer, positions[0], scope.lanes, scope.mask);
  for (Value position : positions)
    values.push_back(readOnce(buffer, position, 1, scope.mask)[0]);
  return values;
}

Lanes BodyEmitter::readOnce(Value buffer, Value position, int64_t count, Value mask) {
  Lanes &known = loaded[{buffer, position, mask}];
  if (std::ssize(known) != count ||
      !known[0].getParentRegion()->isAncestor(k.getInsertionBlock()->getParent()))
    known = k.read(buffer, position, count, mask);
  return known;
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

Value BodyEmitter::combine(kernel::ReduceOp op, Value lhs, Value rhs) {
  return scalar::combine(k, op.getCombiner(), op.getIsUnsigned(), lhs, rhs);
}

Lanes BodyEmitter::reduce(kernel::ReduceOp op, ArrayRef<Loop> nest, Scope &outer,
                          const Team &given) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op.getRegion(), captured);
  hoist(captured.getArrayRef(), outer);

  // The lanes are either results of their own, or neighbouring terms of one result.
  Scope scope = outer;
  Team team = given;
  bool hasManyResults = varies(op, scope);
  if (!hasManyResults)
    scope.lanes = 1;
  if (hasManyResults || nest.empty())
    team.lanes = 1;
  else if (team.lanes == 0)
    team.lanes = std::gcd(getVectorLength(analysis, op, nest.back().index), nest.back().size);
  Value term = op.getBody()->getTerminator()->getOperand(0);
  hoist(term, scope);

  // A long sum of f32 would lose its terms beside the running total.
  constexpr int64_t kLongSum = 1024;
  bool isWide = op.getType().isF32() && op.getCombiner() == Combiner::Sum &&
                countTerms(op) > kLongSum * team.size * team.lanes;
  auto widen = [&](Value x) { return isWide ? k.make<arith::ExtFOp>(k.getF64Type(), x) : x; };
  Value identity = k.getIdentity(op);
  Lanes totals = share(scope, nest, team, Lanes(scope.lanes, widen(identity)),
                       [&](Scope &inner, Lanes partial) {
                         Lanes terms = get(term, inner);
                         while (terms.size() > partial.size()) {
                           for (size_t lane : llvm::seq(terms.size() / 2))
                             terms[lane] = combine(op, terms[2 * lane], terms[2 * lane + 1]);
                           terms.resize(terms.size() / 2);
                         }
                         for (auto [total, next] : llvm::zip_equal(partial, terms))
                           total = combine(op, total, widen(k.select(inner.mask, next, identity)));
                         return partial;
                       });
  for (Value &total : totals)
    total = isWide ? k.make<arith::TruncFOp>(op.getType(), total) : total;
  return totals;
}

//===----------------------------------------------------------------------===//
// Stores and checks
//===----------------------------------------------------------------------===//

std::optional<LLVM::AtomicBinOp> getAtomicForm(kernel::StoreOp op) {
  using enum LLVM::AtomicBinOp;
  Type type = op.getValue().getType();
  if (!op.getCombiner() || type.getIntOrFloatBitWidth() < 32)
    return std::nullopt;
  if (op.getCombiner() == Combiner::Sum)
    return type.isFloat() ? fadd : add;
  if (type.isFloat() || op.getCombiner() == Combiner::Prod)
    return std::nullopt;
  if (op.getCombiner() == Combiner::Max)
    return op.getIsUnsigned() ? umax : max;
  return op.getIsUnsigned() ? umin : min;
}

void BodyEmitter::emitEffects(ArrayRef<Operation *> effects, Scope &scope, bool isAtomic) {
  // Every load comes before any store, which may overwrite what it reads.
  hoistOperands(effects, scope);
  for (Operation *effect : effects) {
    if (auto store = dyn_cast<kernel::StoreOp>(effect))
      emitStore(store, scope, isAtomic);
    else
      emitCheck(cast<kernel::CheckOp>(effect), scope);
  }
}

void BodyEmitter::emitStore(kernel::StoreOp op, Scope &scope, bool isAtomic) {
  Value buffer = getOuterValue(op.getBuffer()), mask = scope.mask;
  Lanes values = get(op.getValue(), scope), positions = get(op.getPosition(), scope);
  Lanes conditions = op.getCondition() ? get(op.getCondition(), scope) : Lanes(scope.lanes);
  int64_t lanes = scope.lanes;
  // Of the iterations that would store the same value in the same place, the first does.
  for (Value loop : scope.boundLoops) {
    if (op.getCombiner() || analysis.dependsOn(op.getOperation(), loop))
      continue;
    mask = k.both(mask, k.toIndex(scope.values.at(loop)[0]).equals(0));
    lanes = loop == scope.vectorLoop ? 1 : lanes;
  }
  if (isAtomic)
    mask = k.both(mask, k.mayWrite(buffer));
  bool isInOrder = lanes > 1 && !isAtomic && llvm::all_equal(conditions) &&
                   analysis.getStride(op.getPosition(), scope.vectorLoop) == 1;
  int64_t run = isInOrder ? lanes : 1;
  for (int64_t lane = 0; lane < lanes; lane += run) {
    k.when(k.both(mask, conditions[lane]), [&] {
      if (isAtomic) {
        LLVM::AtomicRMWOp::create(k, *getAtomicForm(op),
                                  k.getAddress(buffer, positions[lane], /*isWritten=*/true),
                                  values[lane], kRelaxed);
        return;
      }
      Lanes stored(ArrayRef(values).slice(lane, run));
      if (op.getCombiner())
        for (auto [value, old] : llvm::zip_equal(stored, k.read(buffer, positions[lane], run)))
          value = k.combineStored(op, old, value);
      k.write(buffer, positions[lane], stored);
    });
  }
}

/// As rt::DeviceStatus describes.
void BodyEmitter::emitCheck(kernel::CheckOp op, Scope &scope) {
  Device &device = k.getDevice();
  Value &outer = checkNumbers[op];
  if (!outer)
    outer =
        kernel::CheckNumberOp::create(device.host, op.getLoc(), k.getI64Type(), op.getMessage());
  Value number = k.capture(outer), zero = k.index(0);
  auto getField = [&](size_t offset) {
    return k.getAddress(device.status, getStatusField(k, offset), /*isWritten=*/true);
  };
  auto equals = [&](Value a, Value b) { return Index(k, a).equals(Index(k, b)); };
  Lanes conditions = get(op.getCondition(), scope), witnesses = get(op.getWitness(), scope);
  for (auto [holds, witness] : llvm::zip_equal(conditions, witnesses)) {
    Value fails = k.make<arith::XOrIOp>(holds, scalar::integer(k, k.getI1Type(), 1));
    k.when(k.both(scope.mask, fails), [&] {
      Value exchanged = LLVM::AtomicCmpXchgOp::create(
          k, getField(offsetof(rt::DeviceStatus, failedCheck)), zero, number, kRelaxed, kRelaxed);
      Value first = LLVM::ExtractValueOp::create(k, exchanged, ArrayRef<int64_t>{0});
      k.when(k.make<arith::OrIOp>(equals(first, zero), equals(first, number)), [&] {
        LLVM::AtomicRMWOp::create(k, LLVM::AtomicBinOp::max,
                                  getField(offsetof(rt::DeviceStatus, witness)), witness, kRelaxed);
      });
    });
  }
}

} // namespace vmesh::cuda

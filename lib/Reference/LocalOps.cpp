//===- LocalOps.cpp - local_map, and the comm ops inside it ---------------===//

#include "Arithmetic.h"
#include "Members.h"

#include "vmesh/Dialect/Comm/IR/CommOps.h"

namespace vmesh::reference {

//===----------------------------------------------------------------------===//
// Cutting and joining
//===----------------------------------------------------------------------===//

/// Block number `index` of `count` equal ones along `dim`.
static FailureOr<Tensor> cutBlock(Evaluator &eval, Operation *op, const Tensor &whole, int64_t dim,
                                  int64_t count, int64_t index) {
  ArrayType type = whole.getType();
  int64_t size = type.shape[dim] /= count;
  FailureOr<Tensor> block = eval.allocate(op, type);
  if (succeeded(block))
    block->copySlices(dim, 0, whole, index * size, size);
  return block;
}

static FailureOr<Tensor> joinBlocks(Evaluator &eval, Operation *op, ArrayRef<Tensor> blocks,
                                    int64_t dim) {
  ArrayType type = blocks.front().getType();
  int64_t size = type.shape[dim];
  type.shape[dim] *= std::ssize(blocks);
  FailureOr<Tensor> whole = eval.allocate(op, type);
  if (succeeded(whole))
    for (int64_t i = 0; i < std::ssize(blocks); ++i)
      whole->copySlices(dim, i * size, blocks[i], 0, size);
  return whole;
}

static FailureOr<Tensor> combineParts(Evaluator &eval, Operation *op, ArrayRef<Tensor> parts,
                                      Combiner combiner) {
  FailureOr<Tensor> result = eval.allocate(op, parts.front().getType());
  if (failed(result))
    return failure();
  result->visitWideType([&]<typename T>(T) {
    for (int64_t i = 0, count = result->getNumElements(); i < count; ++i) {
      T total = parts.front().get<T>(i);
      for (const Tensor &part : parts.drop_front())
        total = combine(combiner, total, part.get<T>(i));
      result->set(i, finish(combiner, total, static_cast<double>(parts.size())));
    }
  });
  return result;
}

//===----------------------------------------------------------------------===//
// local_map
//===----------------------------------------------------------------------===//

static ArrayRef<Placement> getPlacements(ArrayAttr lists, size_t index) {
  return cast<PlacementsAttr>(lists[index]).getValue();
}

static Shape getAxisSizes(LocalMapOp op) {
  MeshShape mesh = op.getMeshShape();
  Shape sizes;
  for (size_t axis : mesh.listAxes(op.getAxisSet()))
    sizes.push_back(mesh.getAxisSize(axis));
  return sizes;
}

/// What place `index` of `count` along one axis holds of `whole`.
static FailureOr<Tensor> takeShare(Evaluator &eval, LocalMapOp op, const Tensor &whole,
                                   Placement placement, int64_t count, int64_t index) {
  if (placement.isShard())
    return cutBlock(eval, op, whole, placement.getDim(), count, index);
  if (placement.isReplicate() || index == 0)
    return whole;
  Combiner combiner = placement.getCombiner();
  if (combiner != Combiner::Sum && combiner != Combiner::Prod)
    return whole;
  FailureOr<Tensor> identity = eval.allocate(op, whole.getType());
  if (succeeded(identity) && combiner == Combiner::Prod)
    for (int64_t i = 0, size = whole.getNumElements(); i < size; ++i)
      identity->set<int64_t>(i, 1);
  return identity;
}

static FailureOr<Tensors> takeArguments(Evaluator &eval, LocalMapOp op, int64_t number) {
  Shape sizes = getAxisSizes(op), strides = computeStrides(sizes);
  Tensors arguments = eval.getAll(op.getInputs());
  for (auto [i, argument] : llvm::enumerate(arguments))
    for (auto [placement, size, stride] :
         llvm::zip_equal(getPlacements(op.getInPlacements(), i), sizes, strides)) {
      FailureOr<Tensor> share =
          takeShare(eval, op, argument, placement, size, number / stride % size);
      if (failed(share))
        return failure();
      argument = *share;
    }
  return arguments;
}

/// NaN counts as equal to NaN.
static bool areEqual(const Tensor &a, const Tensor &b) {
  return a.visitWideType([&]<typename T>(T) {
    return llvm::all_of(llvm::seq(a.getNumElements()), [&](int64_t i) {
      T x = a.get<T>(i), y = b.get<T>(i);
      return x == y || (std::isnan(std::norm(x)) && std::isnan(std::norm(y)));
    });
  });
}

/// The value of result `result` that `shares` make, which lie along the named axes from `axis` on.
static FailureOr<Tensor> assemble(Evaluator &eval, LocalMapOp op, size_t result,
                                  ArrayRef<Tensor> shares, size_t axis = 0) {
  if (axis == op.getAxes().size())
    return shares.front();
  Tensors parts;
  for (size_t length = shares.size() / getAxisSizes(op)[axis]; !shares.empty();
       shares = shares.drop_front(length)) {
    FailureOr<Tensor> part = assemble(eval, op, result, shares.take_front(length), axis + 1);
    if (failed(part))
      return failure();
    parts.push_back(*part);
  }

  Placement placement = getPlacements(op.getOutPlacements(), result)[axis];
  if (placement.isShard())
    return joinBlocks(eval, op, parts, placement.getDim());
  if (placement.isPartial())
    return combineParts(eval, op, parts, placement.getCombiner());
  for (auto [index, part] : llvm::enumerate(parts))
    if (!areEqual(parts.front(), part)) {
      InFlightDiagnostic diag = emitRunError(op)
                                << "result #" << result << " says replicate on axis '"
                                << cast<StringAttr>(op.getAxes()[axis]).getValue()
                                << "', but differs between members 0 and " << index << " of it";
      diag.attachNote() << "make it the same with a collective such as 'comm.all_reduce', or give "
                           "it a shard or partial placement";
      return diag;
    }
  return parts.front();
}

static LogicalResult evaluateLocalMap(Evaluator &eval, LocalMapOp op) {
  std::vector<Tensors> shares(op.getNumResults());
  auto runMember = [&](Member &member, int64_t number) -> LogicalResult {
    Evaluator local(eval, member);
    FailureOr<Tensors> arguments = takeArguments(local, op, number);
    if (failed(arguments))
      return failure();
    FailureOr<Tensors> yielded = local.runRegion(op.getRegion(), *arguments);
    if (failed(yielded))
      return failure();
    for (auto [ofResult, share] : llvm::zip_equal(shares, *yielded)) {
      ofResult.resize(op.getGroupSize());
      ofResult[number] = share;
    }
    return success();
  };
  if (failed(Member::runGroup(op, eval.member, runMember)))
    return failure();

  for (auto [i, result] : llvm::enumerate(op.getOutputs())) {
    FailureOr<Tensor> whole = assemble(eval, op, i, shares[i]);
    if (failed(whole))
      return failure();
    eval.bind(result, *whole);
  }
  return success();
}

static LogicalResult refuseOpened(Evaluator &, Operation *op) {
  InFlightDiagnostic diag = emitRunError(op)
                            << "is per-rank code outside a 'vmesh.local_map' on its axes, and the "
                               "reference interpreter runs the global program";
  diag.attachNote() << "pass the source module, from before any pass";
  return diag;
}

//===----------------------------------------------------------------------===//
// The comm ops
//===----------------------------------------------------------------------===//

// Each `collect` gives the result of member `number`, from the inputs of all.

static FailureOr<Tensor> collect(Evaluator &eval, comm::AllReduceOp op, const Tensors &inputs,
                                 int64_t) {
  return combineParts(eval, op, inputs, op.getCombiner());
}

static FailureOr<Tensor> collect(Evaluator &eval, comm::AllGatherOp op, const Tensors &inputs,
                                 int64_t) {
  return joinBlocks(eval, op, inputs, op.getDim());
}

static FailureOr<Tensor> collect(Evaluator &eval, comm::ReduceScatterOp op, const Tensors &inputs,
                                 int64_t number) {
  FailureOr<Tensor> whole = combineParts(eval, op, inputs, op.getCombiner());
  return failed(whole) ? whole
                       : cutBlock(eval, op, *whole, op.getDim(), std::ssize(inputs), number);
}

static FailureOr<Tensor> collect(Evaluator &eval, comm::AllToAllOp op, Tensors inputs,
                                 int64_t number) {
  for (Tensor &input : inputs) {
    FailureOr<Tensor> block =
        cutBlock(eval, op, input, op.getSplitDim(), std::ssize(inputs), number);
    if (failed(block))
      return failure();
    input = *block;
  }
  return joinBlocks(eval, op, inputs, op.getConcatDim());
}

static FailureOr<Tensor> collect(Evaluator &, comm::BroadcastOp op, const Tensors &inputs,
                                 int64_t) {
  return inputs[op.getRoot()];
}

static FailureOr<Tensor> collect(Evaluator &, comm::PermuteOp op, const Tensors &inputs,
                                 int64_t number) {
  int64_t size = std::ssize(inputs);
  return inputs[(number - op.getShift() % size + size) % size];
}

template <typename OpTy>
static LogicalResult communicate(Evaluator &eval, OpTy op) {
  FailureOr<Tensors> inputs = eval.member->meet(op, eval.get(op.getInput()));
  if (failed(inputs))
    return failure();
  FailureOr<Tensor> result = collect(eval, op, *inputs, eval.member->getNumber(op));
  if (failed(result))
    return failure();
  eval.bind(op->getResults(), *result);
  return success();
}

static LogicalResult communicate(Evaluator &eval, comm::BarrierOp op) {
  return eval.member->meet(op, Tensor());
}

static LogicalResult bindNumber(Evaluator &eval, Operation *op, int64_t number) {
  if (failed(eval.allocateResults(op)))
    return failure();
  eval.get(op->getResult(0)).set(0, number);
  return success();
}

static LogicalResult communicate(Evaluator &eval, comm::RankOp op) {
  return bindNumber(eval, op, eval.member->getNumber(op));
}

static LogicalResult communicate(Evaluator &eval, comm::SizeOp op) {
  return bindNumber(eval, op, op.getGroupSize());
}

static LogicalResult communicate(Evaluator &eval, comm::SendOp op) {
  return eval.member->send(op, eval.get(op.getPeer()).get<int64_t>(0), op.getTag(),
                           eval.get(op.getInput()));
}

static LogicalResult communicate(Evaluator &eval, comm::RecvOp op) {
  if (failed(eval.allocateResults(op)))
    return failure();
  FailureOr<Tensor> message = eval.member->receive(op, eval.get(op.getPeer()).get<int64_t>(0),
                                                   op.getTag(), eval.get(op.getResult()).getType());
  if (failed(message))
    return failure();
  eval.bind(op->getResults(), *message);
  return success();
}

template <typename... OpTys>
static void addCommOps(OpTable &table) {
  auto evaluate = [](Evaluator &eval, auto op) {
    bool isInside = eval.member && !(op.getAxisSet() & ~eval.member->getAxes());
    return isInside ? communicate(eval, op) : refuseOpened(eval, op);
  };
  (table.addUnallocated<OpTys>(evaluate), ...);
}

void addLocalOps(OpTable &table) {
  table.addUnallocated<LocalMapOp>(evaluateLocalMap);
  table.addUnallocated<ToLocalOp>(refuseOpened);
  table.addUnallocated<FromLocalOp>(refuseOpened);
  addCommOps<comm::RankOp, comm::SizeOp, comm::AllReduceOp, comm::AllGatherOp,
             comm::ReduceScatterOp, comm::AllToAllOp, comm::BroadcastOp, comm::PermuteOp,
             comm::SendOp, comm::RecvOp, comm::BarrierOp>(table);
}

} // namespace vmesh::reference

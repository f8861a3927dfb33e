//===- MappingOps.cpp - Running code for each example ---------------------===//

#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "DimAttributes.h"
#include "Verification.h"
#include "vmesh/Dialect/VMesh/IR/ControlOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vmesh {

static RankedTensorType withShape(Value like, ArrayRef<int64_t> shape) {
  return RankedTensorType::get(shape, getElementType(like));
}

//===----------------------------------------------------------------------===//
// vmap
//===----------------------------------------------------------------------===//

int64_t VmapOp::getBatchSize() {
  for (auto [input, dim] : llvm::zip(getInputs(), getInDims()))
    if (dim != kNoDim && isKnown(getShape(input)[dim]))
      return getShape(input)[dim];
  return ShapedType::kDynamic;
}

LogicalResult VmapOp::verify() {
  if (getInDims().size() != getInputs().size() || getOutDims().size() != getNumResults())
    return emitOpError() << "needs an entry in 'in_dims' for each of its " << getInputs().size()
                         << " operand(s), and in 'out_dims' for each of its " << getNumResults()
                         << " result(s)";
  for (auto [result, dim] : llvm::zip(getResults(), getOutDims()))
    if (failed(verifyDims(*this, "out_dims", dim, getNdim(result))))
      return failure();

  if (getChunkSize().value_or(1) < 1)
    return emitOpError() << "needs a 'chunk_size' of at least 1";
  if (llvm::count(getInDims(), kNoDim) == std::ssize(getInDims()))
    return emitOpError() << "has no batch: give at least one operand a dim in 'in_dims'";

  std::optional<size_t> first;
  for (auto [index, input, dim] : llvm::enumerate(getInputs(), getInDims())) {
    if (failed(verifyDims(*this, "in_dims", dim, getNdim(input), /*allowNone=*/true)))
      return failure();
    if (dim == kNoDim || !isKnown(getShape(input)[dim]))
      continue;
    first = first.value_or(index);
    if (getShape(input)[dim] != getBatchSize())
      return emitOpError() << "has mismatched batch sizes: dim " << getInDims()[*first]
                           << " of operand #" << *first << " is " << getBatchSize() << ", but dim "
                           << dim << " of operand #" << index << " is " << getShape(input)[dim];
  }
  return success();
}

LogicalResult VmapOp::verifyRegions() {
  FailureOr<ValueRange> yielded = getYielded(getRegion(), getInputs());
  if (failed(yielded))
    return failure();
  for (auto [index, input, dim] : llvm::enumerate(getInputs(), getInDims())) {
    SmallVector<int64_t> shape(getShape(input));
    if (dim != kNoDim)
      shape.erase(shape.begin() + dim);
    if (failed(verifyPart(*this, "region argument #" + Twine(index), getBody()->getArgument(index),
                          withShape(input, shape))))
      return failure();
  }
  for (auto [index, value, dim] : llvm::enumerate(*yielded, getOutDims())) {
    SmallVector<int64_t> shape(getShape(value));
    shape.insert(shape.begin() + std::min(dim, getNdim(value)), getBatchSize());
    if (failed(verifyPart(*this, "result #" + Twine(index), getResult(index),
                          withShape(value, shape))))
      return failure();
  }
  return success();
}

void VmapOp::inferSizes(SizeInference &sizes) {
  auto tieAll = [&](ValueRange batches, ValueRange examples, ArrayRef<int64_t> batchDims) {
    for (auto [batch, example, batchDim] : llvm::zip_equal(batches, examples, batchDims)) {
      if (batchDim != kNoDim)
        sizes.give(batch, batchDim, getBatchSize());
      for (int64_t dim : llvm::seq(getNdim(example)))
        sizes.tie(batch, dim + (batchDim != kNoDim && dim >= batchDim), example, dim);
    }
  };
  tieAll(getInputs(), getBody()->getArguments(), getInDims());
  tieAll(getResults(), getBody()->getTerminator()->getOperands(), getOutDims());
}

//===----------------------------------------------------------------------===//
// in_chunks
//===----------------------------------------------------------------------===//

LogicalResult InChunksOp::verify() {
  if (getSize() < 1)
    return emitOpError() << "needs a 'size' of at least 1";
  return verifyAlongDim(*this);
}

Bounds InChunksOp::getBounds(BoundsOf of) { return of(getInput()); }

Signature InChunksOp::getSignature() {
  return SignatureBuilder(*this).parallelInAll(getNdim(*this)).linearIn(0).build();
}

SmallVector<Value> InChunksOp::rebuild(const Batch &batch) { return rebuildWithDim(*this, batch); }

//===----------------------------------------------------------------------===//
// custom_call
//===----------------------------------------------------------------------===//

Signature CustomCallOp::getSignature() { return SignatureBuilder(*this).opaque().build(); }

bool CustomCallOp::takesBatches() {
  Operation *callee = SymbolTable::lookupNearestSymbolFrom(*this, getCalleeAttr());
  return callee && callee->hasAttr(kTakesBatchesAttr);
}

LogicalResult CustomCallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getCalleeAttr());
  if (!callee) {
    InFlightDiagnostic diag = emitOpError() << "calls " << getCalleeAttr()
                                            << ", which is not a function of the module";
    diag.attachNote() << "for a C symbol, declare it: 'func.func private " << getCalleeAttr()
                      << "(...) -> (...)'";
    return diag;
  }
  auto plain = [](TypeRange types) {
    return llvm::map_to_vector(types, [](Type type) -> Type { return dropPlacements(type); });
  };
  auto expected =
      FunctionType::get(getContext(), plain(getOperandTypes()), plain(getResultTypes()));
  auto fits = [](Type declared, Type given) {
    return isa<RankedTensorType>(declared) && !cast<RankedTensorType>(declared).getEncoding() &&
           mayBeSameTensor(declared, given);
  };
  if (llvm::equal(callee.getArgumentTypes(), expected.getInputs(), fits) &&
      llvm::equal(callee.getResultTypes(), expected.getResults(), fits))
    return success();
  InFlightDiagnostic diag = emitOpError() << "needs a callee of type " << expected;
  diag.attachNote(callee.getLoc()) << "the callee has the type " << callee.getFunctionType();
  return diag;
}

//===----------------------------------------------------------------------===//
// batch_loop
//===----------------------------------------------------------------------===//

SmallVector<int64_t> BatchLoopOp::getLoopsOf(unsigned input) {
  return llvm::map_to_vector(cast<ArrayAttr>(getLoops()[input]).getAsRange<IntegerAttr>(),
                             [](IntegerAttr loop) { return loop.getInt(); });
}

LogicalResult BatchLoopOp::verifyRegions() {
  FailureOr<ValueRange> yielded = getYielded(getRegion(), getInputs());
  if (failed(yielded))
    return failure();
  if (getLoops().size() != getInputs().size() ||
      llvm::any_of(getSizes(), [](int64_t size) { return size < 0; }) ||
      (!getCounts().empty() && getCounts().size() != getSizes().size()))
    return emitOpError() << "needs a list of loops for each operand, and a size and at most one "
                            "count for each loop";
  for (Value count : getCounts())
    if (failed(verifyNdim(*this, "a count", count, 0)))
      return failure();
  for (auto [index, example] : llvm::enumerate(getBody()->getArguments())) {
    SmallVector<int64_t> shape = getLoopsOf(index);
    if (failed(verifyDims(*this, "loops", shape, std::ssize(getSizes()))))
      return failure();
    for (int64_t &entry : shape)
      entry = getSizes()[entry];
    llvm::append_range(shape, getShape(example));
    if (failed(verifyPart(*this, "operand #" + Twine(index), getInputs()[index],
                          withShape(example, shape))))
      return failure();
  }
  for (auto [index, example] : llvm::enumerate(*yielded)) {
    auto shape = llvm::to_vector(llvm::concat<const int64_t>(getSizes(), getShape(example)));
    if (failed(verifyPart(*this, "result #" + Twine(index), getResult(index),
                          withShape(example, SmallVector<int64_t>(shape.begin(), shape.end())))))
      return failure();
  }
  return success();
}

Signature BatchLoopOp::getSignature() {
  SignatureBuilder sig(*this);
  for (int64_t loop : llvm::seq(std::ssize(getSizes()))) {
    sig.parallel();
    for (unsigned result : llvm::seq(getNumResults()))
      sig.result(result, loop);
    for (unsigned input : llvm::seq<unsigned>(getInputs().size()))
      for (auto [dim, used] : llvm::enumerate(getLoopsOf(input)))
        if (used == loop)
          sig.operand(input, dim);
  }
  for (unsigned input : llvm::seq<unsigned>(getInputs().size()))
    sig.mayLackFactors(input);
  return sig.build();
}

BatchLoopOp BatchLoopOp::wrap(Operation *op) {
  Builder b(op->getLoc(), op);
  SmallVector<Attribute> loops(op->getNumOperands(), b.getArrayAttr({}));
  auto loop = BatchLoopOp::create(b, op->getResultTypes(), op->getOperands(), ValueRange(),
                                  ArrayRef<int64_t>(), b.getArrayAttr(loops));
  op->replaceAllUsesWith(loop);
  Block *body = b.createBlock(&loop.getRegion());
  for (OpOperand &operand : op->getOpOperands())
    operand.set(body->addArgument(dropPlacements(operand.get().getType()), op->getLoc()));
  op->moveBefore(YieldOp::create(b, op->getResults()));
  return loop;
}

SmallVector<Value> BatchLoopOp::rebuild(const Batch &batch) {
  auto loop = cast<BatchLoopOp>(batch.clone(*this));
  SmallVector<int64_t> sizes = {batch.size};
  llvm::append_range(sizes, getSizes());
  SmallVector<Attribute> loops;
  for (unsigned input : llvm::seq<unsigned>(getInputs().size()))
    loops.push_back(batch.builder.getI64ArrayAttr(batch.isBatched[input]
                                                      ? prependBatchDim(getLoopsOf(input))
                                                      : shiftDims(getLoopsOf(input))));
  loop.setSizes(sizes);
  loop.setLoopsAttr(batch.builder.getArrayAttr(loops));
  return loop.getResults();
}

SmallVector<Value> BatchLoopOp::localize(Shard &shard) {
  if (getNumResults() == 0)
    return shard.clone(*this)->getResults();
  ArrayRef<int64_t> sizes =
      cast<ShapedType>(shard.resultTypes.front()).getShape().take_front(getSizes().size());
  SmallVector<Value> counts;
  for (auto [index, size] : llvm::enumerate(sizes)) {
    LocalDim dim = shard.getResultDim(0, index);
    if (getCounts().empty()) {
      counts.push_back(dim.hasPadding ? dim.size : Expr::index(shard.builder, size));
      continue;
    }
    // A part of what is already one rank's part.
    Expr count(shard.builder, shard.operands[getInputs().size() + index]);
    counts.push_back(dim.isSplit ? count - Expr(shard.builder, dim.offset) : count);
  }
  auto loop = cast<BatchLoopOp>(shard.clone(*this));
  loop.setSizes(sizes);
  loop.getCountsMutable().assign(counts);
  return loop.getResults();
}

} // namespace vmesh

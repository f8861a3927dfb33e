//===- KeepBatch.cpp - A vmap's results keep the batch's sharding ---------===//

#include "KeepBatch.h"

#include "vmesh/Dialect/VMesh/IR/MappingOps.h"
#include "vmesh/Dialect/VMesh/IR/PlacementOps.h"
#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

namespace vmesh {
namespace {

/// Dim `dim` of a result is the same batch as dim `modelDim` of `model`.
struct SharedBatch {
  int64_t dim;
  Value model;
  int64_t modelDim;
};

} // namespace

static int64_t skipOver(int64_t dim, int64_t inserted) {
  return inserted != kNoDim && dim >= inserted ? dim + 1 : dim;
}

/// The models are values that can be named where `value` is defined.
static SmallVector<SharedBatch> findSharedBatches(Value value) {
  auto vmap = value.getDefiningOp<VmapOp>();
  if (!vmap)
    return {};
  unsigned index = cast<OpResult>(value).getResultNumber();
  int64_t outDim = vmap.getOutDims()[index];
  SmallVector<SharedBatch> shared;
  for (auto [input, dim] : llvm::zip_equal(vmap.getInputs(), vmap.getInDims()))
    if (dim != kNoDim)
      shared.push_back({outDim, input, dim});

  for (SharedBatch inner : findSharedBatches(vmap.getBody()->getTerminator()->getOperand(index))) {
    inner.dim = skipOver(inner.dim, outDim);
    if (inner.model.getParentBlock() == vmap.getBody()) {
      auto example = dyn_cast<BlockArgument>(inner.model);
      if (!example)
        continue;
      inner.model = vmap.getInputs()[example.getArgNumber()];
      inner.modelDim = skipOver(inner.modelDim, vmap.getInDims()[example.getArgNumber()]);
    }
    shared.push_back(inner);
  }
  return shared;
}

/// Gives `uses` the result of `vmap` through a keep_batch.
static void keepBatch(VmapOp vmap, Value result, ArrayRef<OpOperand *> uses) {
  SmallVector<int64_t> dims, modelDims;
  SmallVector<Value> models;
  for (SharedBatch shared : findSharedBatches(result)) {
    dims.push_back(shared.dim);
    models.push_back(shared.model);
    modelDims.push_back(shared.modelDim);
  }
  Builder b(vmap.getLoc(), vmap->getNextNode());
  Value kept = KeepBatchOp::create(b, result.getType(), result, models, dims, modelDims);
  for (OpOperand *use : uses)
    use->set(kept);
}

void keepBatchOfResults(func::FuncOp function) {
  if (!findMeshWithin(function))
    return;
  for (VmapOp vmap : function.getOps<VmapOp>()) {
    for (Value result : vmap.getResults()) {
      SmallVector<OpOperand *> returned, others;
      for (OpOperand &use : result.getUses())
        if (!isa<RedistributeOp, KeepBatchOp>(use.getOwner()))
          (isa<func::ReturnOp>(use.getOwner()) ? returned : others).push_back(&use);
      for (ArrayRef<OpOperand *> uses : {ArrayRef(returned), ArrayRef(others)})
        if (!uses.empty())
          keepBatch(vmap, result, uses);
    }
  }
}

} // namespace vmesh

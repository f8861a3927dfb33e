//===- DataLowering.cpp - The kernels of the ops that store whole tensors -===//

#include "OpLowering.h"
#include "vmesh/Dialect/Kernel/IR/StructuredKernelOps.h"
#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"
#include "vmesh/Dialect/VMesh/IR/IndexingOps.h"
#include "vmesh/Dialect/VMesh/IR/OrderingOps.h"
#include "vmesh/Dialect/VMesh/IR/Scalars.h"
#include "vmesh/Dialect/VMesh/IR/WindowOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace vmesh {

/// Writes a box of `shape` into `result`, with its first element at `corner`.
static void writeBox(BufferLowering &lowering, Value result, ArrayRef<int64_t> shape,
                     ArrayRef<int64_t> corner, function_ref<Value(KernelBuilder &)> compute) {
  lowering.addKernel(shape, std::ssize(shape), [&](KernelBuilder &kernel) {
    Builder &b = kernel.getBuilder();
    Value element = compute(kernel);
    SmallVector<Value> target(kernel.getIndex());
    for (auto [index, start] : llvm::zip_equal(target, corner))
      index = start ? b.createOrFold<arith::AddIOp>(index, scalar::index(b, start)) : index;
    kernel.store(element, getElementType(result), lowering.getBuffer(result),
                 scalar::linearize(b, target, getShape(result)));
  });
}

static void writeBox(BufferLowering &lowering, Value result, Value input,
                     ArrayRef<int64_t> corner) {
  writeBox(lowering, result, getShape(input), corner,
           [&](KernelBuilder &kernel) { return kernel.read(input, kernel.getIndex()); });
}

namespace {

/// Each input gets a kernel that writes its part. One kernel for the whole would have to test, for
/// every element, which input it comes from.
struct Concat {
  static void describeReads(ConcatOp op, Reads &reads) {
    for (Value input : op.getInputs())
      reads.byElement(input);
  }

  static void lower(ConcatOp op, BufferLowering &lowering) {
    lowering.define(op);
    SmallVector<int64_t> corner(getNdim(op));
    for (Value input : op.getInputs()) {
      writeBox(lowering, op, input, corner);
      corner[op.getDim()] += getShape(input)[op.getDim()];
    }
  }
};

/// One that is only padded again has no buffer: the last writes the margins of all.
struct Pad {
  static PadOp getIfInner(Value value) {
    auto op = value.getDefiningOp<PadOp>();
    Operation *user = op && op->hasOneUse() ? *op->user_begin() : nullptr;
    return isa_and_present<PadOp>(user) && user->getBlock() == op->getBlock() ? op : nullptr;
  }

  static void describeReads(PadOp op, Reads &reads) {
    if (getIfInner(op))
      return;
    while (PadOp inner = getIfInner(op.getInput()))
      op = inner;
    reads.byElement(op.getInput());
  }

  static void lower(PadOp last, BufferLowering &lowering) {
    if (getIfInner(last))
      return;
    lowering.define(last);
    SmallVector<int64_t> corner(getNdim(last));
    Value input;
    for (PadOp op = last; op; op = getIfInner(input)) {
      input = op.getInput();
      int64_t dim = op.getDim(), end = getShape(op)[dim] - op.getHigh();
      SmallVector<int64_t> margin(getShape(op)), at(corner);
      for (auto [start, size] :
           {std::pair(int64_t{0}, op.getLow()), std::pair(end, op.getHigh())}) {
        margin[dim] = size;
        at[dim] = corner[dim] + start;
        writeBox(lowering, last, margin, at, [&](KernelBuilder &kernel) {
          Builder &b = kernel.getBuilder();
          return scalar::constant(b, getElementType(op),
                                  op.getValue().value_or(b.getI64IntegerAttr(0)));
        });
      }
      corner[dim] += op.getLow();
    }
    writeBox(lowering, last, input, corner);
  }
};

struct Scatter {
  static void describeReads(ScatterOp op, Reads &reads) {
    reads.byElement(op.getUpdates(), op.getCoordinates(), op.getIndexDims());
    reads.fromBuffer(op.getTable(), /*mayOverwrite=*/true);
  }

  static void lower(ScatterOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    Value table = lowering.getBuffer(op.getTable()), buffer = lowering.findReusable(op);
    if (!buffer)
      buffer = lowering.allocate(op.getType());
    if (buffer != table)
      lowering.copy(table, buffer, getNumElements(op));
    lowering.bind(op, buffer, /*isOwned=*/true);
    if (getNumElements(op) == 0)
      return;
    // Along a dim that only the coordinates have, two updates may go to one place.
    int64_t parallelDims = 0;
    while (llvm::is_contained(op.getTableDims(), parallelDims))
      ++parallelDims;
    lowering.addKernel(getShape(op.getUpdates()), parallelDims, [&](KernelBuilder &kernel) {
      Builder &inner = kernel.getBuilder();
      Type element = getElementType(op);
      auto [target, inRange] = op.emitTarget(kernel, kernel.getIndex());
      Value update =
          scalar::toStorage(inner, kernel.read(op.getUpdates(), kernel.getIndex()), element);
      CombinerAttr combiner = op.getCombinerAttr();
      // In memory a boolean is a byte, and a sum of them must not reach 2.
      if (element.isInteger(1) && op.getCombiner() == Combiner::Sum)
        combiner = CombinerAttr::get(b.getContext(), Combiner::Max);
      kernel::StoreOp::create(inner, combiner, update, kernel.capture(buffer),
                              scalar::linearize(inner, target, getShape(op)), inRange,
                              scalar::isUnsigned(element));
    });
  }
};

struct Check {
  static void describeReads(CheckOp op, Reads &reads) { reads.byElement(op->getOperands()); }

  static void lower(CheckOp op, BufferLowering &lowering) {
    if (!lowering.getPlan().isForGpu())
      return lowerOnHost(op, lowering);
    lowering.addKernel(
        getShape(op.getCondition()), getNdim(op.getCondition()), [&](KernelBuilder &kernel) {
          Value holds = kernel.read(op.getCondition(), kernel.getIndex());
          Value witness = kernel.read(op.getWitness(), kernel.getIndex());
          kernel::CheckOp::create(kernel.getBuilder(), holds, witness, op.getMessage());
        });
  }

  static void lowerOnHost(CheckOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    ArrayRef<int64_t> shape = getShape(op.getCondition());
    Type i1 = b.getI1Type(), i64 = b.getI64Type();
    Value holds = lowering.computeScalar(i1, [&](KernelBuilder &kernel) {
      return kernel.reduce(Combiner::Min, i1, shape,
                           [&](ValueRange at) { return kernel.read(op.getCondition(), at); });
    });
    Value fails = arith::XOrIOp::create(b, holds, scalar::integer(b, i1, 1));
    auto branch = scf::IfOp::create(b, fails, /*withElseRegion=*/false);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(branch.thenYield());
    Value witness = lowering.computeScalar(i64, [&](KernelBuilder &kernel) {
      return kernel.reduce(Combiner::Max, i64, shape, [&](ValueRange at) -> Value {
        Value fine = kernel.read(op.getCondition(), at), value = kernel.read(op.getWitness(), at);
        Builder &inner = kernel.getBuilder();
        return arith::SelectOp::create(inner, fine, scalar::index(inner, INT64_MIN), value);
      });
    });
    kernel::FailOp::create(b, op.getMessage(), witness);
  }
};

struct Constant {
  static void lower(ConstantOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    MemRefType type = kernel::getBufferType(op.getType());
    Type stored = type.getElementType();
    auto value = cast<DenseElementsAttr>(op.getValue());
    if (stored.isInteger())
      value = value.mapValues(
          stored, [&](const APInt &x) { return x.zext(type.getElementTypeBitWidth()); });
    value = value.reshape(RankedTensorType::get(type.getShape(), stored));

    OpBuilder detached(b.getContext());
    auto global = memref::GlobalOp::create(detached, b.getLoc(), "vmesh_constant",
                                           b.getStringAttr("private"), type, value,
                                           /*constant=*/true, /*alignment=*/nullptr);
    lowering.bind(
        op, memref::GetGlobalOp::create(b, type, lowering.getSymbols().insert(global).getValue()),
        false);
  }
};

struct Scan {
  static void lower(ScanOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    kernel::ScanOp::create(b, lowering.getBuffer(op.getInput()), lowering.define(op),
                           op.getCombiner(), op.getDim(), cast<RankedTensorType>(op.getType()));
  }
};

struct Sort {
  static bool needsLabels(SortByOp op) { return getIotaDim(op.getLabels()) != op.getDim(); }

  static void describeReads(SortByOp op, Reads &reads) {
    reads.fromBuffer(op.getKeys());
    if (needsLabels(op))
      reads.fromBuffer(op.getLabels());
  }

  static void lower(SortByOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    Value keys = lowering.define(op.getSortedKeys()),
          labels = lowering.define(op.getSortedLabels());
    Value given = needsLabels(op) ? lowering.getBuffer(op.getLabels()) : labels;
    auto sort =
        kernel::SortOp::create(b, lowering.getBuffer(op.getKeys()), given, keys, labels,
                               op.getDim(), getShape(op.getSortedKeys())[op.getDim()],
                               op.getDescending(), cast<RankedTensorType>(op.getKeys().getType()));
    int64_t skipped = sort.getKept();
    for (Operation *user : op->getUsers()) {
      auto slice = dyn_cast<SliceOp>(user);
      skipped = slice && slice.getDim() == op.getDim() ? std::min(skipped, slice.getStart()) : 0;
    }
    if (skipped > 0)
      sort->setAttr(kernel::SortOp::kSkippedAttr, b.getI64IntegerAttr(skipped));
  }
};

struct OnBuffers {
  static void lower(kernel::OnBuffersOp op, BufferLowering &lowering) {
    IRMapping buffers;
    for (auto [tensor, buffer] : llvm::zip_equal(
             llvm::concat<Value>(op.getInputs(), op.getOutputs()), op.getBody()->getArguments()))
      buffers.map(buffer, tensor.getDefiningOp() == op ? lowering.define(tensor)
                                                       : lowering.getBuffer(tensor));
    for (Operation &kernel : *op.getBody())
      lowering.getBuilder().clone(kernel, buffers);
  }
};

} // namespace

void attachDataLowering(MLIRContext &context) {
  attachLowering<Concat, ConcatOp>(context);
  attachLowering<Pad, PadOp>(context);
  attachLowering<Scatter, ScatterOp>(context);
  attachLowering<Check, CheckOp>(context);
  attachLowering<Constant, ConstantOp>(context);
  attachLowering<Scan, ScanOp>(context);
  attachLowering<Sort, SortByOp>(context);
  attachLowering<OnBuffers, kernel::OnBuffersOp>(context);
}

} // namespace vmesh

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
namespace {

/// Each input gets a kernel that writes its part. One kernel for the whole would have to test, for
/// every element, which input it comes from.
struct Pieces {
  static void describeReads(Operation *op, Reads &reads) {
    for (Value input : op->getOperands())
      reads.byElement(input);
  }

  /// Writes a box of `shape` into `result`, from `start` along `dim`.
  static void write(BufferLowering &lowering, Value result, ArrayRef<int64_t> shape, int64_t dim,
                    int64_t start, function_ref<Value(KernelBuilder &)> compute) {
    lowering.addKernel(shape, std::ssize(shape), [&](KernelBuilder &kernel) {
      Builder &b = kernel.getBuilder();
      Value element = compute(kernel);
      SmallVector<Value> target(kernel.getIndex());
      target[dim] = b.createOrFold<arith::AddIOp>(target[dim], scalar::index(b, start));
      kernel.store(element, getElementType(result), lowering.getBuffer(result),
                   scalar::linearize(b, target, getShape(result)));
    });
  }

  static void write(BufferLowering &lowering, Value result, Value input, int64_t dim,
                    int64_t start) {
    write(lowering, result, getShape(input), dim, start,
          [&](KernelBuilder &kernel) { return kernel.read(input, kernel.getIndex()); });
  }

  static void lower(ConcatOp op, BufferLowering &lowering) {
    lowering.define(op);
    int64_t start = 0;
    for (Value input : op.getInputs()) {
      write(lowering, op, input, op.getDim(), start);
      start += getShape(input)[op.getDim()];
    }
  }

  static void lower(PadOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    lowering.define(op);
    write(lowering, op, op.getInput(), op.getDim(), op.getLow());
    SmallVector<int64_t> margin(getShape(op));
    int64_t end = margin[op.getDim()] - op.getHigh();
    for (auto [start, size] : {std::pair(int64_t{0}, op.getLow()), std::pair(end, op.getHigh())}) {
      margin[op.getDim()] = size;
      write(lowering, op, margin, op.getDim(), start, [&](KernelBuilder &kernel) {
        return scalar::constant(kernel.getBuilder(), getElementType(op),
                                op.getValue().value_or(b.getI64IntegerAttr(0)));
      });
    }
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

struct Lines {
  static void lower(ScanOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    kernel::ScanOp::create(b, lowering.getBuffer(op.getInput()), lowering.define(op),
                           op.getCombiner(), op.getDim(), cast<RankedTensorType>(op.getType()));
  }

  static void lower(SortByOp op, BufferLowering &lowering) {
    Builder &b = lowering.getBuilder();
    Value keys = lowering.define(op.getSortedKeys()),
          labels = lowering.define(op.getSortedLabels());
    kernel::SortOp::create(b, lowering.getBuffer(op.getKeys()), lowering.getBuffer(op.getLabels()),
                           keys, labels, op.getDim(), getShape(op.getSortedKeys())[op.getDim()],
                           op.getDescending(), cast<RankedTensorType>(op.getKeys().getType()));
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
  attachLowering<Pieces, ConcatOp, PadOp>(context);
  attachLowering<Scatter, ScatterOp>(context);
  attachLowering<Check, CheckOp>(context);
  attachLowering<Constant, ConstantOp>(context);
  attachLowering<Lines, ScanOp, SortByOp>(context);
  attachLowering<OnBuffers, kernel::OnBuffersOp>(context);
}

} // namespace vmesh

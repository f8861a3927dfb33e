//===- BufferLowering.h - From ops on tensors to kernels on buffers -------===//

#pragma once

#include "vmesh/Lowering/Fusion/KernelBuilder.h"
#include "vmesh/Lowering/Fusion/KernelOpInterface.h"

namespace vmesh {

/// Emits a block's ops in order. Each stored value gets a new memref.alloc, or the buffer of an
/// input that dies at it.
class BufferLowering {
public:
  BufferLowering(Builder &b, Block &body, SymbolTable &symbols, bool isForGpu)
      : b(b), plan(body, isForGpu), symbols(symbols) {}

  const FusionPlan &getPlan() const { return plan; }
  /// Has the result of a map or a scatter computed in `buffer`.
  void computeIn(Value tensor, Value buffer) { destinations[tensor] = buffer; }

  /// Says where a block argument is. The buffer is overwritten only if `isOwned`.
  void bind(Value tensor, Value buffer, bool isOwned);
  /// Returns the buffers that the block's terminator gives.
  FailureOr<SmallVector<Value>> lower(Block &block);

  /// Copies `count` elements. A null start is zero.
  void copy(Value source, Value target, int64_t count, Value sourceStart = {},
            Value targetStart = {});

  // These serve the ops that lower themselves.

  Builder &getBuilder() { return b; }
  SymbolTable &getSymbols() { return symbols; }
  Value getBuffer(Value tensor) const { return lowered.lookup(tensor); }
  bool isOwner(Value tensor) const { return owners.contains(tensor); }
  /// Builds a kernel over `shape`, unless that is empty.
  void addKernel(ArrayRef<int64_t> shape, int64_t parallelDims,
                 function_ref<void(KernelBuilder &)> fill);
  Value allocate(Type tensor);
  /// Gives `tensor` a new buffer.
  Value define(Value tensor);
  /// Where `op` was told to compute its result, or the buffer of an input that it may overwrite
  /// with it, or null.
  Value findReusable(Operation *op);
  Value loadScalar(Value buffer, Type element);
  /// Runs a kernel that computes one element, and loads it.
  Value computeScalar(Type element, function_ref<Value(KernelBuilder &)> compute);

private:
  LogicalResult lower(Operation *op);
  void lowerMap(Operation *op);

  Builder &b;
  FusionPlan plan;
  SymbolTable &symbols;
  IRMapping lowered;
  /// The tensors whose buffers may be overwritten once they are dead.
  DenseSet<Value> owners;
  DenseMap<Value, Value> destinations;
};

} // namespace vmesh

//===- OpInterfaces.td - What the algorithms know about an op -------------===//

#ifndef VMESH_INTERFACES_OPINTERFACES_TD
#define VMESH_INTERFACES_OPINTERFACES_TD

include "mlir/IR/OpBase.td"

class VMesh_OpInterface<string name> : OpInterface<name> {
  let cppNamespace = "::vmesh";
}

def SignatureOpInterface : VMesh_OpInterface<"SignatureOpInterface"> {
  let description = [{
    An op on tensors that states how its dims relate. Batching, propagation and partitioning know
    nothing else about it. The two hooks default to a copy of the op with new operands and result
    types, which is right unless an attribute names a dim or the op depends on global positions.
  }];
  let methods = [
    InterfaceMethod<"The op's signature.", "::vmesh::Signature", "getSignature">,
    InterfaceMethod<"Builds the op for a whole batch, with the batch as dim 0.",
      "::llvm::SmallVector<::mlir::Value>", "rebuild", (ins "const ::vmesh::Batch &":$batch),
      [{}], [{ return batch.clone($_op.getOperation())->getResults(); }]>,
    InterfaceMethod<"Builds the op for one rank's shard.",
      "::llvm::SmallVector<::mlir::Value>", "localize", (ins "::vmesh::Shard &":$shard),
      [{}], [{ return shard.clone($_op.getOperation())->getResults(); }]>,
  ];
}

def DecomposableOpInterface : VMesh_OpInterface<"DecomposableOpInterface"> {
  let description = "An op that is defined in terms of others, and is gone before batching.";
  let methods = [
    InterfaceMethod<"False if this op is already in the form that the compiler handles.",
      "bool", "needsDecomposition", (ins), [{}], [{ return true; }]>,
    InterfaceMethod<"Builds the ops that compute the results.",
      "::llvm::SmallVector<::mlir::Value>", "decompose", (ins "::vmesh::Builder &":$builder)>,
  ];
}

def ElementalOpInterface : VMesh_OpInterface<"ElementalOpInterface"> {
  let description = [{
    An op that can compute any one element of its result from elements of its operands. Such ops
    fuse into the kernels of their users.
  }];
  let methods = [
    InterfaceMethod<"What it costs to compute an element twice.",
      "::vmesh::ElementCost", "getElementCost">,
    InterfaceMethod<"Builds the scalar code for the element at `index`.",
      "::mlir::Value", "emitElement",
      (ins "::vmesh::ElementEmitter &":$emitter, "::mlir::ValueRange":$index)>,
  ];
}

def SizeOpInterface : VMesh_OpInterface<"SizeOpInterface"> {
  let description = "An op with sizes that follow from others in a way that no signature states.";
  let methods = [
    InterfaceMethod<"Gives each `?` the size that follows from those that are known by now.",
      "void", "inferSizes", (ins "::vmesh::SizeInference &":$sizes)>,
  ];
}

def ControlOpInterface : VMesh_OpInterface<"ControlOpInterface"> {
  let description = "A branch or a loop. Operand 0 is its condition.";
  let methods = [
    InterfaceMethod<"How values pass into, round and out of its regions.",
      "::llvm::SmallVector<::vmesh::Tie>", "getTies">,
  ];
}

def FactoryOpInterface : VMesh_OpInterface<"FactoryOpInterface"> {
  let description = "An op that makes a tensor from no tensor, a key aside.";
  let methods = [
    InterfaceMethod<"Whether the result may meet sharded values without a placement of its own.",
      "bool", "getImplicitReplication">,
    InterfaceMethod<"Sets or clears the mark.",
      "void", "setImplicitReplication", (ins "bool":$marked)>,
  ];
}

def RandomOpInterface : VMesh_OpInterface<"RandomOpInterface"> {
  let description = "An op that draws from a key, and so obeys a vmap's `randomness`.";
  let methods = [
    InterfaceMethod<"The key operand.", "::mlir::OpOperand &", "getKeyMutable">,
  ];
}

#endif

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

def UnmergeOpInterface : VMesh_OpInterface<"UnmergeOpInterface"> {
  let description = [{
    An op that can run on the factors of a dim which is their product, with a dim for each. The
    reshapes around it then cancel, and whichever factor was split stays so.
  }];
  let methods = [
    InterfaceMethod<"Whether this factor of its signature may become several.",
      "bool", "mayUnmerge", (ins "const ::vmesh::Factor &":$factor), [{}], [{
        return factor.kind == ::vmesh::FactorKind::Parallel ||
               factor.kind == ::vmesh::FactorKind::Reduced;
      }]>,
    InterfaceMethod<"Builds the op on the finer dims. A copy is right unless an attribute names one.",
      "::llvm::SmallVector<::mlir::Value>", "unmerge", (ins "const ::vmesh::Unmerged &":$fine),
      [{}], [{ return fine.clone($_op.getOperation())->getResults(); }]>,
  ];
}

def CoreFormOpInterface : VMesh_OpInterface<"CoreFormOpInterface"> {
  let description = [{
    An op that may be written in forms which the compiler does not handle, and that are gone before
    batching. A composite has no other form.
  }];
  let methods = [
    InterfaceMethod<"False if this op is already in the form that the compiler handles.",
      "bool", "lacksCoreForm", (ins), [{}], [{ return true; }]>,
    InterfaceMethod<"Builds the ops that compute the results.",
      "::llvm::SmallVector<::mlir::Value>", "toCoreForm", (ins "::vmesh::Builder &":$builder)>,
  ];
}

def StructuredOpInterface : VMesh_OpInterface<"StructuredOpInterface"> {
  let description = [{
    An op that stays whole through batching and sharding, so that a target can give it a kernel. It is
    decomposed if the target has none, if a factor that needs this is to be split, or if algebra on
    its pieces costs less.
  }];
  let methods = [
    InterfaceMethod<"Builds simpler ops that compute the results.",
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

def ElementwiseOpInterface : VMesh_OpInterface<"ElementwiseOpInterface"> {
  let description = "An op whose every element is a function of the same element of its operands.";
  let methods = [
    InterfaceMethod<"Builds that function, on compute types. The caller rounds the result.",
      "::mlir::Value", "computeScalar", (ins "::vmesh::Builder &":$b, "::mlir::ValueRange":$x)>,
  ];
}

def ViewOpInterface : VMesh_OpInterface<"ViewOpInterface"> {
  let description = [{
    An op that only picks elements of its one operand, by strides. A kernel that takes strides reads
    through it, and no copy is made.
  }];
  let methods = [
    InterfaceMethod<"Where the result lies if the operand lies as given. Null if no strides say so.",
      "std::optional<::vmesh::Layout>", "getLayout", (ins "const ::vmesh::Layout &":$input)>,
    InterfaceMethod<"Whether the result is all of the operand, in the same row-major order.",
      "bool", "keepsOrder", (ins), [{}], [{ return false; }]>,
  ];
}

def AlgebraOpInterface : VMesh_OpInterface<"AlgebraOpInterface"> {
  let description = "What is known of an op's arithmetic, beyond the linearity in its signature.";
  let methods = [
    InterfaceMethod<"What it is to a polynomial.",
      "::vmesh::Role", "getRole", (ins), [{}], [{ return ::vmesh::Role::None; }]>,
    InterfaceMethod<"The range of its first result, given a way to ask for any other value's.",
      "::vmesh::Bounds", "getBounds", (ins "::vmesh::BoundsOf":$of), [{}], [{ return {}; }]>,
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
  let description = "A branch or a loop.";
  let methods = [
    InterfaceMethod<"The operand that says which region runs, or whether one does. May be null.",
      "::mlir::OpOperand *", "getDecider", (ins), [{}], [{ return &$_op->getOpOperand(0); }]>,
    InterfaceMethod<"How often a region runs at most, unless that depends on data.",
      "std::optional<int64_t>", "getTurns">,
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

//===- KernelOpInterface.td - Ops that get kernels of their own -----------===//

include "mlir/IR/OpBase.td"

def KernelOpInterface : OpInterface<"KernelOpInterface"> {
  let cppNamespace = "::vmesh";
  let description = [{
    An op that is not computed an element at a time, inside the kernels that read it. Its results are
    always stored. This and ElementalOpInterface are all that fusion and bufferization know of an op.
  }];
  let methods = [
    InterfaceMethod<"Says how its kernels read its operands.",
      "void", "describeReads", (ins "::vmesh::Reads &":$reads)>,
    InterfaceMethod<"Emits its kernels, and gives each result a buffer.",
      "::llvm::LogicalResult", "lower", (ins "::vmesh::BufferLowering &":$lowering)>,
  ];
}

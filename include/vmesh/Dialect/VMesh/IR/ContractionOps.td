//===- ContractionOps.td - Sums of products -------------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_ContractOp : VMesh_Op<"contract", [Pure, SameOperandsElementType,
    VMesh_Signature<["rebuild"]>, VMesh_Elemental, VMesh_HasCoreForm,
    VMesh_Unmerges<>, VMesh_Algebra<["getRole"]>]> {
  let summary = "An einsum of two tensors";
  let description = [{
    ```mlir
    %z = vmesh.contract "bik,kj->bij" %x, %y : (tensor<6x5x8xf32>, tensor<8x3xf32>) -> tensor<6x5x3xf32>
    ```
    A letter names one dim of a tensor. A letter that the result lacks is summed, and must stand in
    both operands. f16 and bf16 accumulate in f32, and the result may be that sum before it is rounded.
    The compiler keeps it so, with the operands in their own type, until a target has seen it.

    Constraints:
    - (C1) The equation has letters for two operands and a result, one for each of their dims.
    - (C2) Each letter stands in at least two tensors, and once in each.
    - (C3) The dims of one letter have one size.
    - (C4) The result has the operands' element type, or f32 for f16 and bf16.
  }];
  let arguments = (ins StrAttr:$equation, VMesh_Numbers:$lhs, VMesh_Numbers:$rhs);
  let results = (outs VMesh_Numbers:$result);
  let assemblyFormat = "$equation $lhs `,` $rhs" # functionalType;
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
  let extraClassDeclaration = [{
    Einsum getEinsum() { return Einsum::parse(getEquation()); }
  }];
}

def VMesh_MatmulOp : VMesh_CompositeOp<"matmul", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The matrix product, as torch.matmul";
  let description = [{
    ```mlir
    %z = vmesh.matmul %x, %y : (tensor<5x24xf32>, tensor<24x70xf32>) -> tensor<5x70xf32>
    ```
    Either operand may be a vector. Dims before the last two are a batch, and broadcast.
  }];
  let arguments = (ins VMesh_Numbers:$lhs, VMesh_Numbers:$rhs);
  let results = (outs VMesh_Numbers:$result);
  let assemblyFormat = "$lhs `,` $rhs" # functionalType;
}

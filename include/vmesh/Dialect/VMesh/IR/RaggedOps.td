//===- RaggedOps.td - Products in which each row picks its matrix ---------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_RaggedContractOp : VMesh_StructuredOp<"ragged_contract",
    [AllElementTypesMatch<["lhs", "rhs"]>, VMesh_HasCoreForm], ["rebuild", "localize"]> {
  let summary = "A contraction in which each row picks one of several matrices";
  let description = [{
    ```mlir
    // y[r] = x[r] @ w[ids[r]]
    %y = vmesh.ragged_contract "rk,*kn,r->rn" %x, %w, %ids
        : (tensor<20x8xf32>, tensor<4x8x6xf32>, tensor<20xi64>) -> tensor<20x6xf32>
    // dw[e] = the sum of outer(x[r], dy[r]) over the rows with ids[r] = e
    %dw = vmesh.ragged_contract "rk,rn,r->*kn" %x, %dy, %ids
        : (tensor<20x8xf32>, tensor<20x6xf32>, tensor<20xi64>) -> tensor<4x8x6xf32>
    ```
    An einsum of the first two operands, in which the index of the dim `*` is that which the third
    gives. A term whose id is out of range is left out, so check the ids first if that is an error. No
    matrix is copied for a row. `vmesh-raise` makes this op of a product with a `gather`, and of a
    `scatter` of products.

    Constraints:
    - (C1) The equation has letters for three operands and a result, one for each of their dims.
    - (C2) `*` stands once, in the second operand or the result.
    - (C3) Without it and the ids, the equation is that of a `contract`.
    - (C4) The letters of the ids are distinct, and the first operand has them all.
    - (C5) The dims of one letter have one size.
    - (C6) The operands are real. The result has their element type, or f32 for f16 and bf16.
  }];
  let arguments = (ins StrAttr:$equation, VMesh_Reals:$lhs, VMesh_Reals:$rhs, VMesh_I64s:$ids);
  let results = (outs VMesh_Reals:$result);
  let assemblyFormat = "$equation $lhs `,` $rhs `,` $ids" # functionalType;
  let extraClassDeclaration = [{
    RaggedEinsum getEinsum() { return RaggedEinsum::parse(getEquation()); }
  }];
}

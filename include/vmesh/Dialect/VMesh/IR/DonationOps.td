//===- DonationOps.td - What a function writes to its arguments -----------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_AssignOp : VMesh_Op<"assign",
    [Pure, SameOperandsAndResultElementType, VMesh_Signature<>, VMesh_Elemental]> {
  let summary = "Says that the function writes a value to a donated argument here";
  let description = [{
    ```mlir
    %y = vmesh.assign %x to 0 : tensor<64x8xf32>
    ```
    The result is the input. It may lie in the buffer of the argument with that number, if the
    argument is marked `vmesh.donate = N`. It does not get there before an earlier op that can fail
    has run.
  }];
  let arguments = (ins VMesh_Tensor:$input, ConfinedAttr<VMesh_Int, [IntNonNegative]>:$argument);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = [{
    $input `to` $argument attr-dict `:` custom<ElementwiseType>(type($result), type($input))
  }];
  let hasVerifier = 1;
}

//===- ShapeOps.td - Ops that rearrange elements --------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_BroadcastOp : VMesh_Op<"broadcast",
    [Pure, SameOperandsAndResultElementType, VMesh_Signature<["rebuild"]>, VMesh_Elemental,
    VMesh_View, VMesh_Unmerges<>, VMesh_Algebra<["getRole", "getBounds"]>]> {
  let summary = "Reorders dims, and adds new ones";
  let description = [{
    ```mlir
    %y = vmesh.broadcast %x dims = [2, 0] : (tensor<3x4xf32>) -> tensor<4x5x3xf32>
    ```
    Dim `i` of the input becomes dim `dims[i]` of the result. A dim of size one may be stretched.
  }];
  let arguments = (ins VMesh_Tensor:$input, DenseI64ArrayAttr:$dims);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "$input `dims` `=` custom<Dims>($dims)" # functionalType;
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def VMesh_TransposeOp : VMesh_CompositeOp<"transpose", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Permutes dims";
  let description = [{
    ```mlir
    %y = vmesh.transpose %x dims = [1, 0] : (tensor<3x4xf32>) -> tensor<4x3xf32>
    ```
    Dim `i` of the result is dim `dims[i]` of the input.
  }];
  let arguments = (ins VMesh_Tensor:$input, DenseI64ArrayAttr:$dims);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "$input `dims` `=` custom<Dims>($dims)" # functionalType;
}

def VMesh_ReshapeOp : VMesh_Op<"reshape", [Pure, SameOperandsAndResultElementType,
    VMesh_Signature<>, VMesh_Elemental, VMesh_InfersSizes,
    DeclareOpInterfaceMethods<ViewOpInterface, ["keepsOrder"]>, VMesh_Algebra<["getRole", "getBounds"]>]> {
  let summary = "The same elements, in row-major order, in another shape";
  let description = [{
    ```mlir
    %heads = vmesh.reshape %x : (tensor<5x24xf32>) -> tensor<5x4x6xf32>
    ```
    A dim that is merged or cut stays split if the mesh divides its major factor evenly.

    The result's last `?` takes the elements that are left. An earlier one needs the two types to
    start alike up to it, and then is the input's.
  }];
  let arguments = (ins VMesh_Tensor:$input);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "$input" # functionalType;
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def VMesh_DynamicSliceOp : VMesh_Op<"dynamic_slice", [Pure,
    AllElementTypesMatch<["input", "result"]>, VMesh_Signature<["rebuild"]>, VMesh_Elemental,
    VMesh_Algebra<["getBounds"]>]> {
  let summary = "A run of one dim, from a start that is computed";
  let description = [{
    ```mlir
    %y = vmesh.dynamic_slice %x, %start dim = 0 : (tensor<9x4xf32>, tensor<i64>) -> tensor<3x4xf32>
    ```
    The start is clamped so that the run lies within the input.
  }];
  let arguments = (ins VMesh_Tensor:$input, VMesh_I64s:$start, VMesh_Int:$dim);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "$input `,` $start `dim` `=` $dim" # functionalType;
  let hasVerifier = 1;
}

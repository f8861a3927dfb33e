//===- ReductionOps.td - Ops that combine along dims ----------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_ReduceOp : VMesh_Op<"reduce", [Pure, SameOperandsAndResultElementType,
    VMesh_Signature<["rebuild"]>, VMesh_Elemental, VMesh_HasCoreForm,
    VMesh_Unmerges<>, VMesh_Algebra<["getRole", "getBounds"]>]> {
  let summary = "Combines the elements along some dims, and drops those dims";
  let description = [{
    ```mlir
    %y = vmesh.reduce sum %x dims = [1] : (tensor<6x10xf32>) -> tensor<6xf32>
    ```
    The combiner is `sum`, `avg`, `max`, `min` or `prod`. f16 and bf16 accumulate in f32. No
    elements at all give the combiner's identity.
  }];
  let arguments = (ins VMesh_CombinerAttr:$combiner, VMesh_Tensor:$input, DenseI64ArrayAttr:$dims);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "custom<Combiner>($combiner) $input `dims` `=` custom<Dims>($dims)"
                       # functionalType;
  let hasVerifier = 1;
}

def VMesh_VarMeanOp : VMesh_StructuredOp<"var_mean",
    [SameOperandsAndResultElementType, VMesh_Unmerges<["mayUnmerge", "unmerge"]>]> {
  let summary = "The variance and the mean along some dims";
  let description = [{
    ```mlir
    %var, %mean = vmesh.var_mean %x dims = [0] correction = 1 : (tensor<10xf32>) -> (tensor<f32>, tensor<f32>)
    ```
    The variance is the sum of squared distances from the mean, over `max(count - correction, 0)`.
    Elements that are all equal have exactly that mean, and no variance.

    Constraints:
    - (C1) `dims` are distinct dims of the input.
    - (C2) Both results have the input's shape without them.
  }];
  let arguments = (ins VMesh_Floats:$input, DenseI64ArrayAttr:$dims, VMesh_Real<"1.0">:$correction);
  let results = (outs VMesh_Floats:$var, VMesh_Floats:$mean);
  let assemblyFormat = [{
    $input `dims` `=` custom<Dims>($dims) oilist(`correction` `=` custom<Real>($correction))
  }] # functionalType;
}

def VMesh_ExtremumOp : VMesh_StructuredOp<"extremum",
    [AllElementTypesMatch<["input", "values"]>, VMesh_Unmerges<>]> {
  let summary = "The greatest or the least element along a dim, and its first index";
  let description = [{
    ```mlir
    %value, %index = vmesh.extremum max %x dim = 1 : (tensor<6x10xf32>) -> (tensor<6xf32>, tensor<6xi64>)
    ```
    A NaN counts as the extreme. Along a split dim, ranks exchange only one value and one index.

    Constraints:
    - (C1) The combiner is `max` or `min`.
    - (C2) `dim` is a dim of the input, and is not empty.
    - (C3) Both results have the input's shape without it.
  }];
  let arguments = (ins VMesh_CombinerAttr:$combiner, VMesh_Ordered:$input, VMesh_Int:$dim);
  let results = (outs VMesh_Tensor:$values, VMesh_I64s:$indices);
  let assemblyFormat = "custom<Combiner>($combiner) $input `dim` `=` $dim" # functionalType;
}

//===- PoolingOps.td - Combining the windows of an image ------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_PoolOp : VMesh_CompositeOp<"pool",
    [Pure, SameOperandsAndResultElementType, VMesh_InfersSizes]> {
  let summary = "Combines each window of the last dims";
  let description = [{
    ```mlir
    %y = vmesh.pool max %x window = [2, 2] : (tensor<3x8x8xf32>) -> tensor<3x4x4xf32>
    ```
    `strides` are the window by default. `padding`, on both sides, is 0 by default, and holds the
    combiner's identity. An `avg` counts it as zeros.
  }];
  let arguments = (ins VMesh_CombinerAttr:$combiner, VMesh_Tensor:$input, DenseI64ArrayAttr:$window,
                       OptionalAttr<DenseI64ArrayAttr>:$strides,
                       OptionalAttr<DenseI64ArrayAttr>:$padding);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = [{
    custom<Combiner>($combiner) $input `window` `=` $window
    oilist(`strides` `=` custom<Dims>($strides) | `padding` `=` custom<Dims>($padding))
  }] # functionalType;
}

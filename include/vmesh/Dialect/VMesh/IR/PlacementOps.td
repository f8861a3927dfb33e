//===- PlacementOps.td - Constraints on placement -------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_RedistributeOp : VMesh_Op<"redistribute", [Pure, VMesh_Signature<["rebuild"]>,
    VMesh_Algebra<["getBounds"]>]> {
  let summary = "The same global value, with the placements of the result type";
  let description = [{
    ```mlir
    %whole = vmesh.redistribute %x : (tensor<6x8xf32>) -> !vmesh.tensor<6x8xf32, @mesh, [replicate]>
    ```
    Inside a vmap the placements name the example's dims, and the batch may still be split along
    an axis that says `replicate`. Propagation gives a `reason` to those that it adds.
  }];
  let arguments = (ins VMesh_Tensor:$input, OptionalAttr<StrAttr>:$reason);
  let results = (outs VMesh_ShardedTensorType:$result);
  let assemblyFormat = "$input" # functionalType;
  let hasVerifier = 1;
}

def VMesh_ConstrainOp : VMesh_Op<"constrain", [Pure, VMesh_Signature<["rebuild"]>,
    VMesh_Algebra<["getBounds"]>]> {
  let summary = "A redistribute that leaves the batch dims open";
  let description = [{
    ```mlir
    %y = vmesh.constrain %x to @mesh [replicate, shard(1)] batch_dims = 1
        : (tensor<6x8xf32>) -> tensor<6x8xf32>
    ```
    What a `redistribute` inside a vmap becomes. An axis that says `replicate` may split any of the
    first `batch_dims` dims.
  }];
  let arguments = (ins VMesh_Tensor:$input, FlatSymbolRefAttr:$mesh,
                       VMesh_PlacementsAttr:$placements, VMesh_Int:$batch_dims);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = [{
    $input `to` $mesh custom<Placements>($placements) `batch_dims` `=` $batch_dims
  }] # functionalType;
  let hasVerifier = 1;
}

def VMesh_KeepBatchOp : VMesh_Op<"keep_batch", [Pure, VMesh_Algebra<["getRole", "getBounds"]>]> {
  let summary = "Keeps a vmap's result split as its batch was";
  let description = [{
    ```mlir
    %z = vmesh.keep_batch %y dims = [0] like(%x) like_dims = [1]
        : (tensor<6x8xf32>, tensor<4x6xf32>) -> tensor<6x8xf32>
    ```
    The result is the input. An axis that splits dim `like_dims[i]` of model `i` splits dim `dims[i]`
    of the result: always if the result is only returned, and otherwise unless its users want another
    placement. vmap elimination puts this on the results that have no constraint.
  }];
  let arguments = (ins VMesh_Tensor:$input, Variadic<VMesh_Tensor>:$models, DenseI64ArrayAttr:$dims,
                       DenseI64ArrayAttr:$like_dims);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = [{
    $input `dims` `=` custom<Dims>($dims) `like` `(` $models `)`
    `like_dims` `=` custom<Dims>($like_dims)
  }] # functionalType;
  let hasVerifier = 1;
}

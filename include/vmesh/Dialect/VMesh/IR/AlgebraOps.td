//===- AlgebraOps.td - Sums that may be computed in another order ---------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_FactoredSumOp : VMesh_Op<"factored_sum", [Pure, IsolatedFromAbove, SingleBlock,
    VMesh_Signature<["localize"]>, VMesh_HasCoreForm, VMesh_Structured]> {
  let summary = "A sum of products, which is taken from their factors where that is accurate";
  let description = [{
    ```mlir
    %norm = vmesh.factored_sum (%x, %d) {
    ^bb0(%a: tensor<4x512xf32>, %b: tensor<4x512xf32>):
      %p = vmesh.contract "ti,tj->ij" %a, %b : (tensor<4x512xf32>, tensor<4x512xf32>) -> tensor<512x512xf32>
      %sum = vmesh.contract "ij,ij->" %p, %p : (tensor<512x512xf32>, tensor<512x512xf32>) -> tensor<f32>
      vmesh.yield %sum : tensor<f32>
    } : (tensor<4x512xf32>, tensor<4x512xf32>) -> tensor<f32>
    ```
    The result is the region's, which holds core ops on real tensors with no placement. Reassociation
    leaves this op, and it is split like any other. In one rank's program `vmesh-expand-sums`
    multiplies the region out, and runs it as it is written only where that fails.

    A second result is booleans in the shape of the first. The region yields false, and the expansion
    gives true where the terms cancelled. Another sum takes that as the condition of a `select`
    between a product and itself, and then builds the product too, so that the two agree on it.
  }];
  let arguments = (ins Variadic<VMesh_Tensor>:$inputs);
  let results = (outs Variadic<VMesh_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "` ` `(` $inputs `)` $region" # functionalType;
  let hasRegionVerifier = 1;
}

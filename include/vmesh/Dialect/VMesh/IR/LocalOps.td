//===- LocalOps.td - Per-rank code in a global program --------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_PlacementLists : TypedArrayAttrBase<VMesh_PlacementsAttr, "lists of placements">;

def VMesh_LocalMapOp : VMesh_Op<"local_map",
    [RecursiveMemoryEffects, SingleBlock, VMesh_GroupOpInterface, VMesh_InfersSizes]> {
  let summary = "Runs a region on each rank's shard, along some axes";
  let description = [{
    ```mlir
    %y = vmesh.local_map (%x) on @mesh[tp] in_placements = [[shard(0)]] out_placements = [[replicate]] {
    ^bb0(%mine: tensor<4xf32>):
      %sum = comm.all_reduce sum %mine on @mesh[tp] : tensor<4xf32>
      vmesh.yield %sum : tensor<4xf32>
    } : (tensor<12xf32>) -> tensor<4xf32>
    ```
    Each operand and result has one placement for each named axis, and the axes must divide its dims
    evenly. A `partial` operand is cut into parts that combine to it, in no promised way. A result
    that says `replicate` must be the same on every rank. An outer value that the region uses is seen
    whole. The other axes stay automatic. The region may hold `comm` ops on the named axes.
  }];
  let arguments = (ins Variadic<VMesh_Tensor>:$inputs, FlatSymbolRefAttr:$mesh, StrArrayAttr:$axes,
                       VMesh_PlacementLists:$in_placements, VMesh_PlacementLists:$out_placements);
  let results = (outs Variadic<VMesh_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    ` ` `(` $inputs `)` `on` $mesh `` custom<Axes>($axes)
    `in_placements` `=` custom<PlacementLists>($in_placements)
    `out_placements` `=` custom<PlacementLists>($out_placements) $region
  }] # functionalType;
  let hasRegionVerifier = 1;
}

class VMesh_LocalBoundaryOp<string mnemonic, string text> : VMesh_Op<mnemonic,
    [Pure, VMesh_GroupOpInterface, VMesh_Signature<["rebuild", "localize"]>]> {
  let summary = text;
  let description = [{
    A `local_map` is opened into its region between `to_local` and `from_local`. Between them a
    value differs from rank to rank along the named axes, though its placement says `replicate`.
  }];
  let arguments = (ins VMesh_Tensor:$input, FlatSymbolRefAttr:$mesh, StrArrayAttr:$axes,
                       VMesh_PlacementsAttr:$placements);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "$input `on` $mesh `` custom<Axes>($axes) custom<Placements>($placements)"
                       # functionalType;
  let hasVerifier = 1;
}
def VMesh_ToLocalOp : VMesh_LocalBoundaryOp<"to_local", "Each rank's shard of a global tensor">;
def VMesh_FromLocalOp : VMesh_LocalBoundaryOp<"from_local", "The global tensor that shards make">;

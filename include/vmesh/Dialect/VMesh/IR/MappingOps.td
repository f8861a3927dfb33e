//===- MappingOps.td - Running code for each example ----------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_VmapOp : VMesh_Op<"vmap", [RecursiveMemoryEffects, SingleBlock, VMesh_InfersSizes]> {
  let summary = "Runs a region, written for one example, on a batch";
  let description = [{
    ```mlir
    %y = vmesh.vmap (%x, %w) in_dims = [0, none] out_dims = [0] randomness = different {
    ^bb0(%row: tensor<8xf32>, %weights: tensor<8xf32>):
      %product = vmesh.mul %row, %weights : tensor<8xf32>
      vmesh.yield %product : tensor<8xf32>
    } : (tensor<6x8xf32>, tensor<8xf32>) -> tensor<6x8xf32>
    ```
    `in_dims` gives the batch dim of each operand, or `none` for one that all examples share.
    `out_dims` says where the batch goes in each result. The region may use outer values, call
    functions, and hold other vmaps.

    `randomness` says what a random op in the region does: `error` (the default) refuses it, `same`
    gives every example the same values, and `different` folds the example's index into the key.

    With `chunk_size = N`, a rank works on at most N of its examples at a time, which bounds the
    memory of the values in the region. The results are the same.
  }];
  let arguments = (ins Variadic<VMesh_Tensor>:$inputs, DenseI64ArrayAttr:$in_dims,
                       DenseI64ArrayAttr:$out_dims,
                       DefaultValuedAttr<VMesh_Randomness, "Randomness::Error">:$randomness,
                       OptionalAttr<VMesh_Int>:$chunk_size);
  let results = (outs Variadic<VMesh_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    ` ` `(` $inputs `)` `in_dims` `=` custom<Dims>($in_dims) `out_dims` `=` custom<Dims>($out_dims)
    oilist(`randomness` `=` $randomness | `chunk_size` `=` $chunk_size) $region
  }] # functionalType;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getBatchSize();
  }];
}

def VMesh_InChunksOp : VMesh_Op<"in_chunks",
    [Pure, SameOperandsAndResultElementType, VMesh_Signature<["rebuild"]>,
    VMesh_Algebra<["getBounds"]>]> {
  let summary = "Asks a rank to work through its part of a dim in chunks";
  let description = [{
    ```mlir
    %y = vmesh.in_chunks %x dim = 0 size = 4 group = 0 : tensor<64x8xf32>
    ```
    The result is the input. A vmap with a `chunk_size` leaves one on each batched operand, all of
    one `group`. The dim is batched and split like any other, and only in one rank's program do the
    ops that use it move into a loop.
  }];
  let arguments = (ins VMesh_Tensor:$input, VMesh_Int:$dim, VMesh_Int:$size, VMesh_Int:$group);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = [{
    $input `dim` `=` $dim `size` `=` $size `group` `=` $group attr-dict
    `:` custom<ElementwiseType>(type($result), type($input))
  }];
  let hasVerifier = 1;
}

def VMesh_CustomCallOp : VMesh_Op<"custom_call",
    [VMesh_Signature<>, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Calls a black box on whole tensors";
  let description = [{
    ```mlir
    %var, %mean = vmesh.custom_call @moments(%row) : (tensor<10xf32>) -> (tensor<f32>, tensor<f32>)
    ```
    The callee is a function of the module, or, if it has no body, the C symbol of that name. Under
    vmap it falls back to a loop over the examples, with a warning.

    A C symbol whose declaration has the attribute `vmesh.takes_batches` is called once for all of a rank's
    examples. Each operand and result then has a leading dim for each vmap, of size one in an operand that
    is the same along it. One more operand, an i64 vector, says how many examples along each dim are real,
    and is empty outside a vmap. What the results hold for the others does not matter.
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<VMesh_Tensor>:$inputs);
  let results = (outs Variadic<VMesh_Tensor>:$outputs);
  let assemblyFormat = "$callee `(` $inputs `)`" # functionalType;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kTakesBatchesAttr = "vmesh.takes_batches";
    bool takesBatches();
  }];
}

def VMesh_BatchLoopOp : VMesh_Op<"batch_loop", [RecursiveMemoryEffects, IsolatedFromAbove,
    SingleBlock, AttrSizedOperandSegments, VMesh_Signature<["rebuild", "localize"]>]> {
  let summary = "Runs a region once for each real example";
  let description = [{
    ```mlir
    %y = vmesh.batch_loop (%x, %w) sizes = [6, 4] loops = [[0, 1], [1]] {
    ^bb0(%row: tensor<10xf32>, %weights: tensor<10xf32>):
      ...
    } : (tensor<6x4x10xf32>, tensor<4x10xf32>) -> tensor<6x4xf32>
    ```
    The fallback of vmap. `sizes` are the loops, and the leading dims of every result. `loops` lists
    for each operand the loops that index its leading dims. The loops are parallel factors, so they
    are split like any batch. In one rank's program, `counts` gives each loop's real examples.
  }];
  let arguments = (ins Variadic<VMesh_Tensor>:$inputs, Variadic<VMesh_I64s>:$counts,
                       DenseI64ArrayAttr:$sizes,
                       TypedArrayAttrBase<I64ArrayAttr, "lists of loops">:$loops);
  let results = (outs Variadic<VMesh_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    ` ` `(` $inputs `)` `sizes` `=` custom<Dims>($sizes) `loops` `=` $loops
    (`counts` `(` $counts^ `:` type($counts) `)`)? $region attr-dict
    `:` functional-type($inputs, results)
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::llvm::SmallVector<int64_t> getLoopsOf(unsigned input);
    /// Replaces `op` with a batch_loop of no loops around it, which batching then adds loops to.
    static BatchLoopOp wrap(::mlir::Operation *op);
  }];
}

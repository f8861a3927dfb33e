//===- IndexingOps.td - Reading and writing at computed coordinates -------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_CheckOp : VMesh_Op<"check",
    [MemoryEffects<[MemWrite]>, VMesh_Signature<["localize"]>, VMesh_Unmerges<[]>]> {
  let summary = "Stops the run unless a condition holds everywhere";
  let description = [{
    ```mlir
    vmesh.check %in_range, %index "index {} is out of range" : tensor<8xi1>, tensor<8xi64>
    ```
    `{}` in the message stands for the greatest element of `witness` where the condition fails.
  }];
  let arguments = (ins VMesh_Booleans:$condition, VMesh_I64s:$witness, StrAttr:$message);
  let assemblyFormat = [{
    $condition `,` $witness $message attr-dict `:` type($condition) `,` type($witness)
  }];
  let hasVerifier = 1;
}

def VMesh_GatherOp : VMesh_Op<"gather", [VMesh_FailsUnlessUnchecked,
    AllElementTypesMatch<["table", "result"]>,
    VMesh_Signature<["rebuild", "localize"]>, VMesh_Elemental, VMesh_HasCoreForm,
    VMesh_Unmerges<>, VMesh_Algebra<["getBounds"]>]> {
  let summary = "Reads a table at coordinates";
  let description = [{
    ```mlir
    // result[i, j] = table[ids[i], j]
    %rows = vmesh.gather %table[%ids] table_dims = [none, 1] index_dims = [0]
        : (tensor<100x32xf32>, tensor<16xi64>) -> tensor<16x32xf32>
    ```
    `table_dims` maps each dim of the table to a dim of the result, or says `none` for one that is
    indexed. There is a coordinate tensor for each `none`. All have one shape, whose dims
    `index_dims` maps to dims of the result. A dim of the result that both lists name is a batch.

    A coordinate out of range is an error. With `unchecked` it reads zero.
  }];
  let arguments = (ins VMesh_Tensor:$table, Variadic<VMesh_Integers>:$coordinates,
                       DenseI64ArrayAttr:$table_dims, DenseI64ArrayAttr:$index_dims,
                       UnitAttr:$unchecked);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = [{
    $table `[` $coordinates `]` `table_dims` `=` custom<Dims>($table_dims)
    `index_dims` `=` custom<Dims>($index_dims)
  }] # functionalType;
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def VMesh_ScatterOp : VMesh_Op<"scatter", [VMesh_FailsUnlessUnchecked,
    AllElementTypesMatch<["table", "updates", "result"]>,
    VMesh_Signature<["rebuild", "localize"]>, VMesh_HasCoreForm,
    VMesh_Unmerges<>, VMesh_Algebra<["getRole", "getBounds"]>]> {
  let summary = "Writes or combines updates into a table, at coordinates";
  let description = [{
    ```mlir
    // result = table; result[ids[i], j] += updates[i, j]
    %sum = vmesh.scatter sum %updates into %table[%ids] table_dims = [none, 1] index_dims = [0]
        : (tensor<16x32xf32>, tensor<100x32xf32>, tensor<16xi64>) -> tensor<100x32xf32>
    ```
    The inverse of `gather`, with `updates` in the place of its result. The combiner is `sum`, `max`,
    `min` or `prod`. Without one, updates overwrite, and the last in row-major order wins. f16 and
    bf16 accumulate in f32.

    A coordinate out of range is an error. With `unchecked` its update is dropped.
  }];
  let arguments = (ins OptionalAttr<VMesh_CombinerAttr>:$combiner, VMesh_Tensor:$updates,
                       VMesh_Tensor:$table, Variadic<VMesh_Integers>:$coordinates,
                       DenseI64ArrayAttr:$table_dims, DenseI64ArrayAttr:$index_dims,
                       UnitAttr:$unchecked);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = [{
    `` custom<OptionalCombiner>($combiner) $updates `into` $table `[` $coordinates `]`
    `table_dims` `=` custom<Dims>($table_dims) `index_dims` `=` custom<Dims>($index_dims)
  }] # functionalType;
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
  let extraClassDeclaration = [{
    /// For the update at `index`: where in the table it goes, clamped, and whether that is in range.
    std::pair<::llvm::SmallVector<::mlir::Value>, ::mlir::Value>
    emitTarget(ElementEmitter &emitter, ::mlir::ValueRange index);
  }];
}

def VMesh_EmbeddingOp : VMesh_CompositeOp<"embedding", [AllElementTypesMatch<["table", "result"]>]> {
  let summary = "Looks rows up in a table";
  let description = [{
    ```mlir
    %rows = vmesh.embedding %table, %ids : (tensor<100x32xf32>, tensor<16xi64>) -> tensor<16x32xf32>
    ```
  }];
  let arguments = (ins VMesh_Tensor:$table, VMesh_Integers:$ids);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "$table `,` $ids" # functionalType;
}

def VMesh_OneHotOp : VMesh_CompositeOp<"one_hot", [VMesh_InfersSizes]> {
  let summary = "Adds a last dim, with a one at each label";
  let description = [{
    ```mlir
    %hot = vmesh.one_hot %labels classes = 7 : (tensor<10xi64>) -> tensor<10x7xi64>
    ```
  }];
  let arguments = (ins VMesh_Integers:$labels, VMesh_Int:$classes);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "$labels `classes` `=` $classes" # functionalType;
}

def VMesh_IndexAddOp : VMesh_CompositeOp<"index_add",
    [AllElementTypesMatch<["input", "source", "result"]>]> {
  let summary = "Adds alpha times the slices of source at the given indices";
  let description = [{
    ```mlir
    %sum = vmesh.index_add %x, %index, %source dim = 0 alpha = 2.0
        : (tensor<9x4xf32>, tensor<12xi64>, tensor<12x4xf32>) -> tensor<9x4xf32>
    ```
    Repeated indices add up.
  }];
  let arguments = (ins VMesh_Tensor:$input, VMesh_Integers:$index, VMesh_Tensor:$source,
                       VMesh_Int:$dim, OptionalAttr<VMesh_Number>:$alpha);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = [{
    $input `,` $index `,` $source `dim` `=` $dim oilist(`alpha` `=` custom<Number>($alpha))
  }] # functionalType;
}

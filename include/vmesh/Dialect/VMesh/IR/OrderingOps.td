//===- OrderingOps.td - Ops that depend on the order along a dim ----------===//
//
// NaN is greater than every number, -0 equals 0, and ties go to the first index.
//
//===----------------------------------------------------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_ScanOp : VMesh_Op<"scan", [Pure, SameOperandsAndResultElementType,
    VMesh_Signature<["rebuild"]>, VMesh_HasCoreForm, VMesh_Unmerges<>]> {
  let summary = "Combines each element with all before it";
  let description = [{
    ```mlir
    %cumsum = vmesh.scan sum %x dim = 1 : tensor<6x10xf32>
    ```
    The combiner is `sum`, `max`, `min` or `prod`. f16 and bf16 accumulate in f32. Along a split dim,
    ranks exchange only their totals.
  }];
  let arguments = (ins VMesh_CombinerAttr:$combiner, VMesh_Tensor:$input, VMesh_Int:$dim);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = [{
    custom<Combiner>($combiner) $input `dim` `=` $dim attr-dict
    `:` custom<ElementwiseType>(type($result), type($input))
  }];
  let hasVerifier = 1;
}

def VMesh_SortByOp : VMesh_Op<"sort_by", [Pure, AllElementTypesMatch<["keys", "sorted_keys"]>,
    VMesh_Signature<["rebuild", "localize"]>, VMesh_InfersSizes, VMesh_Algebra<["getBounds"]>]> {
  let summary = "The first few pairs of a key and a label, in the order of the keys";
  let description = [{
    ```mlir
    %top, %where = vmesh.sort_by %x, %i dim = 0 descending
        : (tensor<9xf32>, tensor<9xi64>) -> (tensor<2xf32>, tensor<2xi64>)
    ```
    The core of `sort` and `top_k`. Equal keys go by ascending label, in either direction. The
    results' types say how many pairs are kept. If that is not all, ranks exchange only candidates.
  }];
  let arguments = (ins VMesh_Ordered:$keys, VMesh_I64s:$labels, VMesh_Int:$dim, UnitAttr:$descending);
  let results = (outs VMesh_Tensor:$sorted_keys, VMesh_I64s:$sorted_labels);
  let assemblyFormat = "$keys `,` $labels `dim` `=` $dim (`descending` $descending^)?"
                       # functionalType;
  let hasVerifier = 1;
}

def VMesh_SortOp : VMesh_CompositeOp<"sort",
    [Pure, AllElementTypesMatch<["input", "values"]>, VMesh_InfersSizes]> {
  let summary = "A stable sort along a dim, with the indices that give it";
  let description = [{
    ```mlir
    %values, %indices = vmesh.sort %x dim = 0 descending : (tensor<9xf32>) -> (tensor<9xf32>, tensor<9xi64>)
    ```
  }];
  let arguments = (ins VMesh_Ordered:$input, VMesh_Int:$dim, UnitAttr:$descending);
  let results = (outs VMesh_Tensor:$values, VMesh_I64s:$indices);
  let assemblyFormat = "$input `dim` `=` $dim (`descending` $descending^)?" # functionalType;
}

def VMesh_TopKOp : VMesh_CompositeOp<"top_k",
    [Pure, AllElementTypesMatch<["input", "values"]>, VMesh_InfersSizes]> {
  let summary = "The k greatest elements along a dim, or the k `smallest`, in order";
  let description = [{
    ```mlir
    %values, %indices = vmesh.top_k %x dim = 0 k = 2 : (tensor<9xf32>) -> (tensor<2xf32>, tensor<2xi64>)
    ```
  }];
  let arguments = (ins VMesh_Ordered:$input, VMesh_Int:$dim, VMesh_Int:$k, UnitAttr:$smallest);
  let results = (outs VMesh_Tensor:$values, VMesh_I64s:$indices);
  let assemblyFormat = "$input `dim` `=` $dim `k` `=` $k (`smallest` $smallest^)?" # functionalType;
}

class VMesh_ArgExtremumOp<string mnemonic, string text> : VMesh_CompositeOp<mnemonic, [Pure]> {
  let summary = text;
  let description = "The dim must not be empty, and is dropped. A NaN counts as the extreme.";
  let arguments = (ins VMesh_Ordered:$input, VMesh_Int:$dim);
  let results = (outs VMesh_I64s:$result);
  let assemblyFormat = "$input `dim` `=` $dim" # functionalType;
}
def VMesh_ArgmaxOp : VMesh_ArgExtremumOp<"argmax", "The index of the first greatest element">;
def VMesh_ArgminOp : VMesh_ArgExtremumOp<"argmin", "The index of the first least element">;

//===- WindowOps.td - Ops that move elements along a dim ------------------===//
//
// The dim stays split: ranks exchange only the edges that their neighbours need.
//
//===----------------------------------------------------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

class VMesh_WindowOp<string mnemonic, list<Trait> traits = []> : VMesh_Op<mnemonic,
    traits # [Pure, SameOperandsAndResultElementType, VMesh_Signature<["rebuild", "localize"]>,
              VMesh_InfersSizes, VMesh_Unmerges<>]> {
  let results = (outs VMesh_Tensor:$result);
  let hasVerifier = 1;
}

def VMesh_SliceOp : VMesh_WindowOp<"slice", [VMesh_Elemental, VMesh_View, VMesh_Algebra<["getBounds"]>]> {
  let summary = "Every step-th element of a dim, from a start";
  let description = [{
    ```mlir
    %odd = vmesh.slice %x dim = 0 start = 1 step = 2 : (tensor<9x4xf32>) -> tensor<4x4xf32>
    ```
    The result's type says how many, and `?` takes all there are. The start is 0 and the step 1 by
    default.
  }];
  let arguments = (ins VMesh_Tensor:$input, VMesh_Int:$dim, VMesh_IntOr<"0">:$start,
                       VMesh_IntOr<"1">:$step);
  let assemblyFormat = "$input `dim` `=` $dim oilist(`start` `=` $start | `step` `=` $step)"
                       # functionalType;
}

def VMesh_ReverseOp : VMesh_WindowOp<"reverse", [VMesh_Elemental, VMesh_Algebra<["getBounds"]>]> {
  let summary = "The elements of a dim, last first";
  let description = [{
    ```mlir
    %y = vmesh.reverse %x dim = 0 : (tensor<9x4xf32>) -> tensor<9x4xf32>
    ```
    Along a split dim, each rank trades with those that mirror it.
  }];
  let arguments = (ins VMesh_Tensor:$input, VMesh_Int:$dim);
  let assemblyFormat = "$input `dim` `=` $dim" # functionalType;
}

def VMesh_PadOp : VMesh_WindowOp<"pad", [VMesh_HasCoreForm]> {
  let summary = "Puts copies of a value before and after a dim";
  let description = [{
    ```mlir
    %y = vmesh.pad %x dim = 0 low = 1 high = 2 value = -inf : (tensor<9xf32>) -> tensor<12xf32>
    ```
    `low`, `high` and `value` are 0 by default.
  }];
  let arguments = (ins VMesh_Tensor:$input, VMesh_Int:$dim, VMesh_IntOr<"0">:$low,
                       VMesh_IntOr<"0">:$high, OptionalAttr<VMesh_Number>:$value);
  let assemblyFormat = [{
    $input `dim` `=` $dim
    oilist(`low` `=` $low | `high` `=` $high | `value` `=` custom<Number>($value))
  }] # functionalType;
}

def VMesh_ConcatOp : VMesh_WindowOp<"concat"> {
  let summary = "Joins tensors along a dim";
  let description = [{
    ```mlir
    %z = vmesh.concat %x, %y dim = 0 : (tensor<2x4xf32>, tensor<3x4xf32>) -> tensor<5x4xf32>
    ```
  }];
  let arguments = (ins Variadic<VMesh_Tensor>:$inputs, VMesh_Int:$dim);
  let assemblyFormat = "$inputs `dim` `=` $dim" # functionalType;
}

def VMesh_UnfoldOp : VMesh_WindowOp<"unfold",
    [VMesh_Elemental, VMesh_View, VMesh_Algebra<["getBounds"]>]> {
  let summary = "The sliding windows of a dim, each along a new last dim";
  let description = [{
    ```mlir
    // result[i, j, w] = x[i * step + w * dilation, j]
    %y = vmesh.unfold %x dim = 0 size = 3 step = 2 : (tensor<9x4xf32>) -> tensor<4x4x3xf32>
    ```
    There are as many windows as fit, which must be at least one. `step` and `dilation` are 1 by
    default.
  }];
  let arguments = (ins VMesh_Tensor:$input, VMesh_Int:$dim, VMesh_Int:$size, VMesh_IntOr<"1">:$step,
                       VMesh_IntOr<"1">:$dilation);
  let assemblyFormat = [{
    $input `dim` `=` $dim `size` `=` $size oilist(`step` `=` $step | `dilation` `=` $dilation)
  }] # functionalType;
}

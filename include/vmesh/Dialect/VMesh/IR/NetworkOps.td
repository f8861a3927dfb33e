//===- NetworkOps.td - The usual layers of a neural network ---------------===//
//
// All are composites, and compute f16 and bf16 in f32.
//
//===----------------------------------------------------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

class VMesh_SoftmaxLikeOp<string mnemonic, string text>
    : VMesh_CompositeOp<mnemonic, [Pure, SameOperandsAndResultElementType]> {
  let summary = text;
  let description = "Along a split dim, ranks exchange only a maximum and a sum.";
  let arguments = (ins VMesh_Floats:$input, VMesh_Int:$dim);
  let results = (outs VMesh_Floats:$result);
  let assemblyFormat = [{
    $input `dim` `=` $dim attr-dict `:` custom<ElementwiseType>(type($result), type($input))
  }];
}
def VMesh_SoftmaxOp : VMesh_SoftmaxLikeOp<"softmax", "exp(x) / sum(exp(x)) along a dim">;
def VMesh_LogSoftmaxOp : VMesh_SoftmaxLikeOp<"log_softmax", "x - log(sum(exp(x))) along a dim">;

def VMesh_CrossEntropyOp : VMesh_CompositeOp<"cross_entropy",
    [AllElementTypesMatch<["logits", "result"]>]> {
  let summary = "-log_softmax(logits)[label], with the classes along the last dim";
  let description = [{
    ```mlir
    %loss = vmesh.cross_entropy %logits, %labels : (tensor<5x100xf32>, tensor<5xi64>) -> tensor<5xf32>
    ```
    There is one loss for each label. A label out of range is an error.
  }];
  let arguments = (ins VMesh_Floats:$logits, VMesh_Integers:$labels);
  let results = (outs VMesh_Floats:$result);
  let assemblyFormat = "$logits `,` $labels" # functionalType;
}

def VMesh_LayerNormOp : VMesh_CompositeOp<"layer_norm", [Pure, SameOperandsAndResultElementType]> {
  let summary = "(x - mean) / sqrt(var + eps) * weight + bias";
  let description = [{
    ```mlir
    %y = vmesh.layer_norm %x, %weight, %bias eps = 1.0e-5
        : (tensor<5x24xf32>, tensor<24xf32>, tensor<24xf32>) -> tensor<5x24xf32>
    ```
    The mean and the variance, which has no correction, are over the last dims of `x`: as many as
    `weight` has. `eps` is 1.0e-5 by default.
  }];
  let arguments = (ins VMesh_Floats:$input, VMesh_Floats:$weight, VMesh_Floats:$bias,
                       VMesh_Real<"1.0e-5">:$eps);
  let results = (outs VMesh_Floats:$result);
  let assemblyFormat = "$input `,` $weight `,` $bias oilist(`eps` `=` custom<Real>($eps))"
                       # functionalType;
}

def VMesh_ConvOp : VMesh_CompositeOp<"conv",
    [Pure, SameOperandsAndResultElementType, VMesh_InfersSizes]> {
  let summary = "A convolution in any number of dims, as PyTorch's";
  let description = [{
    ```mlir
    %y = vmesh.conv %x, %w strides = [2, 2] padding = [1, 1]
        : (tensor<3x8x8xf32>, tensor<16x3x3x3xf32>) -> tensor<16x4x4xf32>
    ```
    The weight is output channels, input channels and the window. The input is any batch dims, the
    channels and the image. `strides`, `padding` (zeros, on both sides) and `dilations` have an entry
    for each dim of the window, and are 1, 0 and 1 by default.
  }];
  let arguments = (ins VMesh_Numbers:$input, VMesh_Numbers:$weight,
                       OptionalAttr<DenseI64ArrayAttr>:$strides,
                       OptionalAttr<DenseI64ArrayAttr>:$padding,
                       OptionalAttr<DenseI64ArrayAttr>:$dilations);
  let results = (outs VMesh_Numbers:$result);
  let assemblyFormat = [{
    $input `,` $weight
    oilist(`strides` `=` custom<Dims>($strides) | `padding` `=` custom<Dims>($padding) |
           `dilations` `=` custom<Dims>($dilations))
  }] # functionalType;
}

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

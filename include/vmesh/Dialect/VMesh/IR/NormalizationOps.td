//===- NormalizationOps.td - Softmax and the norms, which work on one row at a time ===//
//
// All compute f16 and bf16 in f32.
//
//===----------------------------------------------------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

class VMesh_SoftmaxLikeOp<string mnemonic, string text, list<Trait> traits = []>
    : VMesh_StructuredOp<mnemonic, traits # [SameOperandsAndResultElementType, VMesh_Unmerges<>]> {
  let summary = text;
  let description = [{
    Along a split dim, ranks exchange only a maximum and a sum.

    Constraints:
    - (C1) `dim` is a dim of the input.
    - (C2) The result has the input's shape.
  }];
  let arguments = (ins VMesh_Floats:$input, VMesh_Int:$dim);
  let results = (outs VMesh_Floats:$result);
  let assemblyFormat = [{
    $input `dim` `=` $dim attr-dict `:` custom<ElementwiseType>(type($result), type($input))
  }];
}
def VMesh_SoftmaxOp : VMesh_SoftmaxLikeOp<"softmax", "exp(x) / sum(exp(x)) along a dim",
                                          [VMesh_Algebra<["getBounds"]>]>;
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

class VMesh_NormOp<string mnemonic> : VMesh_StructuredOp<mnemonic,
    [SameOperandsAndResultElementType, VMesh_Unmerges<["mayUnmerge", "unmerge"]>]>;

def VMesh_NormalizeOp : VMesh_NormOp<"normalize"> {
  let summary = "(x - mean) * scale along some dims, with scale = 1 / sqrt(var + eps)";
  let description = [{
    ```mlir
    %y, %mean, %scale = vmesh.normalize %x dims = [1] eps = 1.0e-5
        : (tensor<5x24xf32>) -> (tensor<5x24xf32>, tensor<5xf32>, tensor<5xf32>)
    ```
    The core of the layer, group and instance norms. The variance has no correction, and `eps` is 1.0e-5
    by default. Along a split dim, ranks exchange only sums.

    Constraints:
    - (C1) `dims` are distinct dims of the input.
    - (C2) The result has the input's shape, and the mean and the scale have that without `dims`.
  }];
  let arguments = (ins VMesh_Floats:$input, DenseI64ArrayAttr:$dims, VMesh_Real<"1.0e-5">:$eps);
  let results = (outs VMesh_Floats:$result, VMesh_Floats:$mean, VMesh_Floats:$scale);
  let assemblyFormat = "$input `dims` `=` custom<Dims>($dims) oilist(`eps` `=` custom<Real>($eps))"
                       # functionalType;
}

def VMesh_NormalizeGradOp : VMesh_NormOp<"normalize_grad"> {
  let summary = "The gradient of the input of a `normalize`, from that of its first result";
  let description = [{
    ```mlir
    %dx = vmesh.normalize_grad %dy, %x, %mean, %scale dims = [1]
        : (tensor<5x24xf32>, tensor<5x24xf32>, tensor<5xf32>, tensor<5xf32>) -> tensor<5x24xf32>
    ```
    With `y = (x - mean) * scale`, it is `(dy - avg(dy) - y * avg(dy * y)) * scale`.

    Constraints:
    - (C1) `dims` are distinct dims of the gradient.
    - (C2) The input and the result have its shape, and the mean and the scale have that without `dims`.
  }];
  let arguments = (ins VMesh_Floats:$gradient, VMesh_Floats:$input, VMesh_Floats:$mean,
                       VMesh_Floats:$scale, DenseI64ArrayAttr:$dims);
  let results = (outs VMesh_Floats:$result);
  let assemblyFormat = "$gradient `,` $input `,` $mean `,` $scale `dims` `=` custom<Dims>($dims)"
                       # functionalType;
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

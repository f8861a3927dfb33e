//===- ConvolutionOps.td - Products with a window that slides over an image ===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

class VMesh_SlidingProductOp<string mnemonic, string text, string lhs, string rhs, string example,
                             list<Trait> traits = []>
    : VMesh_StructuredOp<mnemonic, traits # [SameOperandsElementType, VMesh_HasCoreForm]> {
  let summary = text;
  let description = example # [{
    The equation is an einsum of the leading dims. A letter that all three tensors have is a group, or an
    example with a weight of its own. The last dims are the image's, the window's and the output's, along
    each of which `output[p]` is the sum over `t` of `image[p * stride + t * dilation - padding] *
    weight[t]`. The image is zero outside. `strides`, `padding` and `dilations` are 1, 0 and 1 by default.
    Along a split dim of the image the op is decomposed, and ranks exchange edges. The gradient of the image
    then stores a term for each tap.

    Constraints:
    - (C1) The equation is that of a `contract`, and leaves out as many last dims of each tensor: at least
      one.
    - (C2) The dims of one letter have one size.
    - (C3) There is a stride, a padding and a dilation for each last dim, and the window fits.
    - (C4) The output has an element for each window.
    - (C5) The result has the operands' element type, or f32 for f16 and bf16.
  }];
  let arguments = !con((ins StrAttr:$equation),
                       !dag(ins, [VMesh_Numbers, VMesh_Numbers], [lhs, rhs]),
                       (ins OptionalAttr<DenseI64ArrayAttr>:$strides,
                            OptionalAttr<DenseI64ArrayAttr>:$padding,
                            OptionalAttr<DenseI64ArrayAttr>:$dilations));
  let assemblyFormat = "$equation $" # lhs # " `,` $" # rhs # [{
    oilist(`strides` `=` custom<Dims>($strides) | `padding` `=` custom<Dims>($padding) |
           `dilations` `=` custom<Dims>($dilations))
  }] # functionalType;
  let extraClassDeclaration = [{
    Sliding getSliding();
  }];
}

def VMesh_ConvolutionOp : VMesh_SlidingProductOp<"convolution",
    "The product of an image's windows with a weight", "image", "weight", [{
    ```mlir
    %y = vmesh.convolution "ngc,goc->ngo" %x, %w padding = [1, 1]
        : (tensor<5x2x3x8x8xf32>, tensor<2x4x3x3x3xf32>) -> tensor<5x2x4x8x8xf32>
    ```}], [VMesh_InfersSizes]> {
  let results = (outs VMesh_Numbers:$output);
}

def VMesh_ConvolutionInputGradOp : VMesh_SlidingProductOp<"convolution_input_grad",
    "The transpose of a `convolution` in its image, which is also a transposed convolution",
    "output", "weight", [{
    ```mlir
    %dx = vmesh.convolution_input_grad "no,oc->nc" %dy, %w strides = [2]
        : (tensor<5x4x4xf32>, tensor<4x3x3xf32>) -> tensor<5x3x9xf32>
    ```
    An element of the image gets a term only from the outputs whose windows reach it.}]> {
  let results = (outs VMesh_Numbers:$image);
}

def VMesh_ConvolutionWeightGradOp : VMesh_SlidingProductOp<"convolution_weight_grad",
    "The transpose of a `convolution` in its weight", "image", "output", [{
    ```mlir
    %dw = vmesh.convolution_weight_grad "nc,no->oc" %x, %dy strides = [2]
        : (tensor<5x3x9xf32>, tensor<5x4x4xf32>) -> tensor<4x3x3xf32>
    ```}]> {
  let results = (outs VMesh_Numbers:$weight);
}

def VMesh_ConvOp : VMesh_CompositeOp<"conv",
    [Pure, SameOperandsAndResultElementType, VMesh_InfersSizes]> {
  let summary = "A `convolution` in any number of dims, laid out as PyTorch's";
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

//===- FourierOps.td - The discrete Fourier transform ---------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_FftOp : VMesh_StructuredOp<"fft", [VMesh_Unmerges<>]> {
  let summary = "result[k] is the sum over j of input[j] exp(-2 pi i j k / length), along a dim";
  let description = [{
    ```mlir
    %y = vmesh.fft %x dim = 1 length = 400 : (tensor<5x400xf32>) -> tensor<5x201xcomplex<f32>>
    ```
    `inverse` changes the sign of the exponent. Nothing is scaled. An input that is shorter than the
    length is followed by zeros, and a shorter result has the first terms.

    Constraints:
    - (C1) `dim` is a dim of both tensors, which agree on the others.
    - (C2) `length` is from 1 up to 2^24, and neither tensor is longer along `dim`.
    - (C3) The input has the result's element type, or that of its parts.
  }];
  let arguments = (ins VMesh_Inexact:$input, VMesh_Int:$dim, VMesh_Int:$length, UnitAttr:$inverse);
  let results = (outs VMesh_Complexes:$result);
  let assemblyFormat = "$input `dim` `=` $dim `length` `=` $length (`inverse` $inverse^)?"
                       # functionalType;
}

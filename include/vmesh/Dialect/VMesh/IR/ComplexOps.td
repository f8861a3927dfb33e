//===- ComplexOps.td - Complex numbers and their parts --------------------===//
//
// Arithmetic on complex numbers decomposes into arithmetic on their parts. What is left only moves
// or adds them, and so treats both parts alike.
//
//===----------------------------------------------------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_ComplexOp : VMesh_Op<"complex", [Pure, VMesh_Signature<>, VMesh_HasCoreForm,
    VMesh_IsPartOf<"real", "result">, VMesh_IsPartOf<"imag", "result">]> {
  let summary = "real + i * imag";
  let description = [{
    ```mlir
    %z = vmesh.complex %x, %y : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xcomplex<f32>>
    ```
    The operands broadcast as in NumPy.
  }];
  let arguments = (ins VMesh_Floats:$real, VMesh_Floats:$imag);
  let results = (outs VMesh_Complexes:$result);
  let assemblyFormat = "$real `,` $imag" # functionalType;
  let hasVerifier = 1;
}

class VMesh_PartOp<string mnemonic, string text>
    : VMesh_Op<mnemonic, [Pure, VMesh_Signature<>, VMesh_IsPartOf<"result", "input">]> {
  let summary = text;
  let arguments = (ins VMesh_Complexes:$input);
  let results = (outs VMesh_Floats:$result);
  let assemblyFormat = "$input" # functionalType;
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}
def VMesh_RealOp : VMesh_PartOp<"real", "The real part">;
def VMesh_ImagOp : VMesh_PartOp<"imag", "The imaginary part">;

def VMesh_ConjOp : VMesh_CompositeOp<"conj", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The complex conjugate";
  let arguments = (ins VMesh_Complexes:$input);
  let results = (outs VMesh_Complexes:$result);
  let assemblyFormat = "$input attr-dict `:` custom<ElementwiseType>(type($result), type($input))";
}

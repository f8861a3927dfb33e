//===- MatrixOps.td - Factorisations and triangular solves ----------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

class VMesh_MatrixOp<string mnemonic, string text, string details, string shapes, list<Trait> traits>
    : VMesh_StructuredOp<mnemonic, traits, /*hooks=*/[]> {
  let summary = text;
  let description = details # [{
    The last two dims are a matrix, and any before them a batch.

    Constraints:
    - (C1) The elements are f32 or f64.
    - (C2) The tensors agree on the batch, and }] # shapes # "\n";
}

def VMesh_CholeskyOp : VMesh_MatrixOp<"cholesky", "The lower triangular L with L L^T = A", [{
    ```mlir
    %l = vmesh.cholesky %a : (tensor<5x8x8xf32>) -> tensor<5x8x8xf32>
    ```
    It reads the lower triangle alone. If A is not positive definite, an element of the diagonal is zero
    or NaN, and the first such is that of the first leading minor which is not positive.}],
    "both matrices are square, of one size.", [SameOperandsAndResultElementType]> {
  let arguments = (ins VMesh_Floats:$input);
  let results = (outs VMesh_Floats:$result);
  let assemblyFormat = "$input" # functionalType;
}

def VMesh_LuOp : VMesh_MatrixOp<"lu", "P A = L U, with partial pivoting", [{
    ```mlir
    %lu, %pivots = vmesh.lu %a : (tensor<8x6xf32>) -> (tensor<8x6xf32>, tensor<6xi64>)
    ```
    U stands on and above the diagonal, and L, whose own diagonal is ones, below it. Step `j` trades row
    `j` with row `pivots[j]`, counted from 0: the first whose element is greatest in size. A column whose
    pivot is zero is not divided.}],
    "the factors have A's shape, with a pivot for each element of the diagonal.",
    [AllElementTypesMatch<["input", "factors"]>]> {
  let arguments = (ins VMesh_Floats:$input);
  let results = (outs VMesh_Floats:$factors, VMesh_I64s:$pivots);
  let assemblyFormat = "$input" # functionalType;
}

def VMesh_QrOp : VMesh_MatrixOp<"qr", "A = Q R, with orthonormal columns in Q, and R upper triangular", [{
    ```mlir
    %q, %r = vmesh.qr %a : (tensor<8x6xf32>) -> (tensor<8x6xf32>, tensor<6x6xf32>)
    ```
    The signs are those of Householder's reflections: each turns a column away from its first element's
    sign, where a zero is positive, and a column with only zeros below the diagonal is left as it is.}],
    "for an A of m by n, Q is m by k and R is k by n, where k is the lesser.",
    [SameOperandsAndResultElementType]> {
  let arguments = (ins VMesh_Floats:$input);
  let results = (outs VMesh_Floats:$q, VMesh_Floats:$r);
  let assemblyFormat = "$input" # functionalType;
}

def VMesh_TriangularSolveOp : VMesh_MatrixOp<"triangular_solve", "The X with A X = B, for a triangular A", [{
    ```mlir
    %x = vmesh.triangular_solve %a, %b upper : (tensor<8x8xf32>, tensor<8x3xf32>) -> tensor<8x3xf32>
    ```
    It reads the lower triangle of A, or with `upper` the upper. With `unit` the diagonal counts as ones.
    The columns of B may be split.}],
    "A is square, B has as many rows, and X has B's shape.", [SameOperandsAndResultElementType]> {
  let arguments = (ins VMesh_Floats:$matrix, VMesh_Floats:$rhs, UnitAttr:$upper, UnitAttr:$unit);
  let results = (outs VMesh_Floats:$result);
  let assemblyFormat = "$matrix `,` $rhs oilist(`upper` $upper | `unit` $unit)" # functionalType;
}

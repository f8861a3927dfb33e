//===- ReductionOps.td - Ops that combine along dims ----------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_ReduceOp : VMesh_Op<"reduce", [Pure, SameOperandsAndResultElementType,
    VMesh_Signature<["rebuild"]>, VMesh_Elemental, VMesh_HasCoreForm]> {
  let summary = "Combines the elements along some dims, and drops those dims";
  let description = [{
    ```mlir
    %y = vmesh.reduce sum %x dims = [1] : (tensor<6x10xf32>) -> tensor<6xf32>
    ```
    The combiner is `sum`, `avg`, `max`, `min` or `prod`. f16 and bf16 accumulate in f32. No
    elements at all give the combiner's identity.
  }];
  let arguments = (ins VMesh_CombinerAttr:$combiner, VMesh_Tensor:$input, DenseI64ArrayAttr:$dims);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "custom<Combiner>($combiner) $input `dims` `=` custom<Dims>($dims)"
                       # functionalType;
  let hasVerifier = 1;
}

def VMesh_VarMeanOp : VMesh_CompositeOp<"var_mean", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The variance and the mean along some dims";
  let description = [{
    ```mlir
    %var, %mean = vmesh.var_mean %x dims = [0] correction = 1 : (tensor<10xf32>) -> (tensor<f32>, tensor<f32>)
    ```
    The variance is the sum of squared distances from the mean, over `max(count - correction, 0)`.
    Elements that are all equal have exactly that mean, and no variance.
  }];
  let arguments = (ins VMesh_Floats:$input, DenseI64ArrayAttr:$dims, VMesh_Real<"1.0">:$correction);
  let results = (outs VMesh_Floats:$var, VMesh_Floats:$mean);
  let assemblyFormat = [{
    $input `dims` `=` custom<Dims>($dims) oilist(`correction` `=` custom<Real>($correction))
  }] # functionalType;
}

def VMesh_ContractOp : VMesh_Op<"contract", [Pure, SameOperandsAndResultElementType,
    VMesh_Signature<["rebuild"]>, VMesh_Elemental, VMesh_HasCoreForm]> {
  let summary = "An einsum of two tensors";
  let description = [{
    ```mlir
    %z = vmesh.contract "bik,kj->bij" %x, %y : (tensor<6x5x8xf32>, tensor<8x3xf32>) -> tensor<6x5x3xf32>
    ```
    A letter names one dim of a tensor. A letter that the result lacks is summed, and must stand in
    both operands. f16 and bf16 accumulate in f32.
  }];
  let arguments = (ins StrAttr:$equation, VMesh_Numbers:$lhs, VMesh_Numbers:$rhs);
  let results = (outs VMesh_Numbers:$result);
  let assemblyFormat = "$equation $lhs `,` $rhs" # functionalType;
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
  let extraClassDeclaration = [{
    Einsum getEinsum() { return Einsum::parse(getEquation()); }
  }];
}

def VMesh_MatmulOp : VMesh_CompositeOp<"matmul", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The matrix product, as torch.matmul";
  let description = [{
    ```mlir
    %z = vmesh.matmul %x, %y : (tensor<5x24xf32>, tensor<24x70xf32>) -> tensor<5x70xf32>
    ```
    Either operand may be a vector. Dims before the last two are a batch, and broadcast.
  }];
  let arguments = (ins VMesh_Numbers:$lhs, VMesh_Numbers:$rhs);
  let results = (outs VMesh_Numbers:$result);
  let assemblyFormat = "$lhs `,` $rhs" # functionalType;
}

//===- FactoryOps.td - Tensors made from nothing --------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_FullOp : VMesh_Op<"full",
    [Pure, FactoryOpInterface, VMesh_Signature<>, VMesh_Elemental, VMesh_HasCoreForm,
    VMesh_Algebra<["getBounds"]>, VMesh_Unmerges<[]>]> {
  let summary = "A tensor of one value";
  let description = [{
    ```mlir
    %x = vmesh.full 2.4 : tensor<3x4xf32>
    ```
    The value is an integer, a float, `true`, `false`, `inf`, `-inf` or `nan`. For a complex
    number that is not real, use `constant`.
  }];
  let arguments = (ins VMesh_Number:$value, UnitAttr:$implicit_replication);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "custom<Number>($value) attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def VMesh_ArangeOp : VMesh_Op<"arange",
    [Pure, FactoryOpInterface, VMesh_Signature<["localize"]>, VMesh_Elemental, VMesh_HasCoreForm]> {
  let summary = "start + step * i";
  let description = [{
    ```mlir
    %i = vmesh.arange : tensor<10xi64>
    %x = vmesh.arange start = 1.0 step = 0.5 : tensor<10xf32>
    ```
    Values are computed in i64 or f64, and then converted.
  }];
  let arguments = (ins OptionalAttr<VMesh_Number>:$start, OptionalAttr<VMesh_Number>:$step,
                       UnitAttr:$implicit_replication);
  let results = (outs VMesh_Reals:$result);
  let assemblyFormat = [{
    oilist(`start` `=` custom<Number>($start) | `step` `=` custom<Number>($step)) attr-dict
    `:` type($result)
  }];
  let hasVerifier = 1;
}

def VMesh_ConstantOp : VMesh_Op<"constant",
    [Pure, FactoryOpInterface, VMesh_Signature<["localize"]>, VMesh_HasCoreForm,
    VMesh_Algebra<["getBounds"]>]> {
  let summary = "A tensor whose elements are written out";
  let description = [{
    ```mlir
    %x = vmesh.constant dense<[1.0, 2.0]> : tensor<2xf32>
    %y = vmesh.constant dense<[1.0, 2.0]> : tensor<2xf32> -> !vmesh.tensor<2xf32, @mesh, [shard(0)]>
    ```
  }];
  let arguments = (ins ElementsAttr:$value, UnitAttr:$implicit_replication);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "attr-dict $value `` custom<ConstantType>(ref($value), type($result))";
  let hasVerifier = 1;
}

def VMesh_EyeOp : VMesh_CompositeOp<"eye", [Pure, FactoryOpInterface]> {
  let summary = "A matrix with ones on its diagonal";
  let arguments = (ins UnitAttr:$implicit_replication);
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

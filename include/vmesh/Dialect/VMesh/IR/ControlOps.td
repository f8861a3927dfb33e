//===- ControlOps.td - Branches and loops on tensors ----------------------===//
//
// What scf.if, scf.for and scf.while are imported as. Their conditions are tensors, so they can be
// batched and placed like any other value. Their regions may use outer values.
//
//===----------------------------------------------------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def VMesh_YieldOp : VMesh_Op<"yield", [Pure, Terminator]> {
  let summary = "Gives a region's results";
  let arguments = (ins Variadic<VMesh_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 1;
}

class VMesh_ControlOp<string mnemonic> : VMesh_Op<mnemonic,
    [RecursiveMemoryEffects, SingleBlock, DeclareOpInterfaceMethods<ControlOpInterface>]> {
  let results = (outs Variadic<VMesh_Tensor>:$outputs);
  let hasRegionVerifier = 1;
}

def VMesh_IfOp : VMesh_ControlOp<"if"> {
  let summary = "Runs one of two regions";
  let description = [{
    ```mlir
    %y = vmesh.if %condition {
      vmesh.yield %x : tensor<8xf32>
    } else {
      vmesh.yield %z : tensor<8xf32>
    } : (tensor<i1>) -> tensor<8xf32>
    ```
    Under vmap the condition may differ by example. A region has no effect on an example that does
    not take it, and raises no error for it.
  }];
  let arguments = (ins VMesh_Booleans:$condition);
  let regions = (region SizedRegion<1>:$then_region, SizedRegion<1>:$else_region);
  let assemblyFormat = "$condition $then_region `else` $else_region" # functionalType;
}

def VMesh_WhileOp : VMesh_ControlOp<"while"> {
  let summary = "Runs a region on its own results, while the first of them is true";
  let description = [{
    ```mlir
    %done, %y = vmesh.while (%go, %x) {
    ^bb0(%again: tensor<i1>, %value: tensor<8xf32>):
      ...
      vmesh.yield %next_go, %next_value : tensor<i1>, tensor<8xf32>
    } : (tensor<i1>, tensor<8xf32>) -> (tensor<i1>, tensor<8xf32>)
    ```
    The operands, the region's arguments, what it yields and the results all have the same shapes.

    Under vmap the trip count may differ by example. The loop then becomes `masked`: its condition
    has an element for each example, it runs while any is true, and its region leaves alone the
    examples that are done. So ranks that hold different examples need not agree on when to stop.
  }];
  let arguments = (ins Variadic<VMesh_Tensor>:$inputs, UnitAttr:$masked);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "(`masked` $masked^)? ` ` `(` $inputs `)` $region" # functionalType;
}

def VMesh_RepeatOp : VMesh_Op<"repeat", [RecursiveMemoryEffects, SingleBlock,
    DeclareOpInterfaceMethods<ControlOpInterface, ["getDecider"]>, VMesh_HasCoreForm, VMesh_Structured,
    VMesh_InfersSizes]> {
  let summary = "Runs a region a fixed number of times, and stacks what it gives";
  let description = [{
    ```mlir
    %last, %all = vmesh.repeat 100 (%x) {
    ^bb0(%turn: tensor<i64>, %value: tensor<8xf32>):
      %next = vmesh.tanh %value : tensor<8xf32>
      vmesh.yield %next, %value : tensor<8xf32>, tensor<8xf32>
    } : (tensor<8xf32>) -> (tensor<8xf32>, tensor<100x8xf32>)
    ```
    The region takes the number of its turn, from 0, and the carried values. It yields their next values,
    and then any others. The results are the last carried values, and the others of all the turns along
    a new first dim. The region is compiled once, and all examples and ranks take the same turns.

    Constraints:
    - (C1) The count is not negative.
    - (C2) The region takes a `tensor<i64>` and then a value for each operand, and yields one for each
      result.
    - (C3) There is a result for each operand. The two, the region's argument and what it yields for it
      have one type.
    - (C4) Each further result has the type that is yielded for it, with the count as a first dim.
  }];
  let arguments = (ins VMesh_Int:$count, Variadic<VMesh_Tensor>:$inputs);
  let results = (outs Variadic<VMesh_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$count ` ` `(` $inputs `)` $region" # functionalType;
  let hasRegionVerifier = 1;
}

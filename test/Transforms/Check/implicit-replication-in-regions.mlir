// RUN: vmesh-opt %s --vmesh-check --split-input-file --verify-diagnostics

!x = !vmesh.tensor<6xf32, @mesh, [shard(0)]>
vmesh.mesh @mesh <dp = 2>

// expected-note @below {{it comes from argument #0}}
func.func @unplaced_conditions(%conditions: tensor<6xi1>, %x: !x) {
  %y = vmesh.vmap (%conditions, %x) in_dims = [0, 0] out_dims = [0] {
  ^bb0(%c: tensor<i1>, %a: tensor<f32>):
    // expected-error @below {{mixes a sharded value with operand #0}}
    %b = vmesh.if %c {
      vmesh.yield %a : tensor<f32>
    } else {
      vmesh.yield %a : tensor<f32>
    } : (tensor<i1>) -> tensor<f32>
    vmesh.yield %b : tensor<f32>
  } : (tensor<6xi1>, !x) -> tensor<6xf32>
  return
}

// -----

!x = !vmesh.tensor<6xi64, @mesh, [shard(0)]>
vmesh.mesh @mesh <dp = 2>

// The total is one scalar for all the outer examples, and keys need no mark.
func.func @need_no_mark(%x: !x, %keys: tensor<6xui64>) {
  %folded = vmesh.fold_in %keys, %x : (tensor<6xui64>, !x) -> tensor<6xui64>
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%a: tensor<i64>):
    %steps = vmesh.arange : tensor<4xi64>
    %same = vmesh.vmap (%steps) in_dims = [0] out_dims = [0] {
    ^bb0(%step: tensor<i64>):
      vmesh.yield %step : tensor<i64>
    } : (tensor<4xi64>) -> tensor<4xi64>
    %total = vmesh.reduce sum %same dims = [0] : (tensor<4xi64>) -> tensor<i64>
    %b = vmesh.add %a, %total : tensor<i64>
    vmesh.yield %b : tensor<i64>
  } : (!x) -> tensor<6xi64>
  return
}

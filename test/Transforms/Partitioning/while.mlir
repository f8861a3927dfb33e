// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s %{no-other-comm}

!x = !vmesh.tensor<5x8xf32, @mesh, [shard(0), replicate]>

vmesh.mesh @mesh <dp = 4, tp = 2>

func.func private @is_small(%row: tensor<8xf32>) -> tensor<i1> {
  %total = vmesh.reduce sum %row dims = [0] : (tensor<8xf32>) -> tensor<f32>
  %limit = vmesh.full 100.0 : tensor<f32>
  %small = vmesh.compare lt %total, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return %small : tensor<i1>
}

func.func private @grow(%row: tensor<8xf32>) -> tensor<8xf32> {
  %go = func.call @is_small(%row) : (tensor<8xf32>) -> tensor<i1>
  %done:2 = vmesh.while (%go, %row) {
  ^bb0(%again: tensor<i1>, %value: tensor<8xf32>):
    %next = vmesh.add %value, %value : tensor<8xf32>
    %more = func.call @is_small(%next) : (tensor<8xf32>) -> tensor<i1>
    vmesh.yield %more, %next : tensor<i1>, tensor<8xf32>
  } : (tensor<i1>, tensor<8xf32>) -> (tensor<i1>, tensor<8xf32>)
  return %done#1 : tensor<8xf32>
}

// Each rank stops when its own examples are done.
// CHECK-LABEL: func.func @only_the_batch_is_split(
// CHECK: vmesh.while
func.func @only_the_batch_is_split(%x: !x) -> !x {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%row: tensor<8xf32>):
    %grown = func.call @grow(%row) : (tensor<8xf32>) -> tensor<8xf32>
    vmesh.yield %grown : tensor<8xf32>
  } : (!x) -> !x
  return %y : !x
}

// The ranks along tp hold the same examples, so they agree without asking.
// CHECK-LABEL: func.func @the_example_is_split_too(
// CHECK: comm.all_reduce sum {{.*}} on @mesh[tp]
// CHECK: vmesh.while
// CHECK: comm.all_reduce sum {{.*}} on @mesh[tp]
func.func @the_example_is_split_too(%x: !vmesh.tensor<5x4096xf32, @mesh, [shard(0), shard(1)]>)
    -> tensor<5x4096xf32> {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%row: tensor<4096xf32>):
    %limit = vmesh.full 100.0 : tensor<f32>
    %first = vmesh.reduce sum %row dims = [0] : (tensor<4096xf32>) -> tensor<f32>
    %go = vmesh.compare lt %first, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %done:2 = vmesh.while (%go, %row) {
    ^bb0(%again: tensor<i1>, %value: tensor<4096xf32>):
      %next = vmesh.exp %value : tensor<4096xf32>
      %total = vmesh.reduce sum %next dims = [0] : (tensor<4096xf32>) -> tensor<f32>
      %more = vmesh.compare lt %total, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
      vmesh.yield %more, %next : tensor<i1>, tensor<4096xf32>
    } : (tensor<i1>, tensor<4096xf32>) -> (tensor<i1>, tensor<4096xf32>)
    vmesh.yield %done#1 : tensor<4096xf32>
  } : (!vmesh.tensor<5x4096xf32, @mesh, [shard(0), shard(1)]>) -> tensor<5x4096xf32>
  return %y : tensor<5x4096xf32>
}

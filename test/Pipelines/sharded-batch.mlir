// RUN: vmesh-opt %s --vmesh-to-spmd=fallback=ignore | FileCheck %s %{no-other-comm} \
// RUN:   --implicit-check-not='{{ tensor<5x}}'

// Only the batch is sharded, so nothing is sent, and no rank builds a tensor for all 5 examples.
!x = !vmesh.tensor<5x9xf32, @mesh, [shard(0)]>
!ids = !vmesh.tensor<5x3xi64, @mesh, [shard(0)]>
!tables = !vmesh.tensor<5x9x4xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <dp = 4>

// CHECK-LABEL: func.func @indexing
// CHECK: vmesh.gather
// CHECK: vmesh.scatter
func.func @indexing(%tables: !tables, %ids: !ids) -> (tensor<5x9x4xf32>, tensor<5x3x9xf32>) {
  %y:2 = vmesh.vmap (%tables, %ids) in_dims = [0, 0] out_dims = [0, 0] {
  ^bb0(%table: tensor<9x4xf32>, %i: tensor<3xi64>):
    %rows = vmesh.embedding %table, %i : (tensor<9x4xf32>, tensor<3xi64>) -> tensor<3x4xf32>
    %sum = vmesh.index_add %table, %i, %rows dim = 0
        : (tensor<9x4xf32>, tensor<3xi64>, tensor<3x4xf32>) -> tensor<9x4xf32>
    %hot = vmesh.one_hot %i classes = 9 : (tensor<3xi64>) -> tensor<3x9xf32>
    vmesh.yield %sum, %hot : tensor<9x4xf32>, tensor<3x9xf32>
  } : (!tables, !ids) -> (tensor<5x9x4xf32>, tensor<5x3x9xf32>)
  return %y#0, %y#1 : tensor<5x9x4xf32>, tensor<5x3x9xf32>
}

// CHECK-LABEL: func.func @random
// CHECK: vmesh.random_bits {{.*}} -> tensor<2x9xui32>
func.func @random(%x: !x) -> tensor<5x9xf32> {
  %key = vmesh.key stream = 0
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] randomness = different {
  ^bb0(%row: tensor<9xf32>):
    %noise = vmesh.normal %key : tensor<9xf32>
    vmesh.yield %noise : tensor<9xf32>
  } : (!x) -> tensor<5x9xf32>
  return %y : tensor<5x9xf32>
}

func.func private @box(tensor<9xf32>) -> tensor<9xf32>

// CHECK-LABEL: func.func @fallback
// CHECK: vmesh.batch_loop {{.*}} sizes = [2] {{.*}} counts(
func.func @fallback(%x: !x) -> tensor<5x9xf32> {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%row: tensor<9xf32>):
    %out = vmesh.custom_call @box(%row) : (tensor<9xf32>) -> tensor<9xf32>
    vmesh.yield %out : tensor<9xf32>
  } : (!x) -> tensor<5x9xf32>
  return %y : tensor<5x9xf32>
}

// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s %{no-other-comm} --implicit-check-not='tensor<8x70xf32>'

// The noise depends on no sharded value, and is not returned as it is. Each rank still draws only
// its own examples.
!x = !vmesh.tensor<8xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <dp = 4>

// CHECK: vmesh.exp {{.*}} : tensor<2x70xf32>
func.func @main(%x: !x) -> tensor<8x70xf32> {
  %key = vmesh.key stream = 0
  %noise = vmesh.vmap (%x) in_dims = [0] out_dims = [0] randomness = different {
  ^bb0(%unused: tensor<f32>):
    %drawn = vmesh.normal %key {implicit_replication} : tensor<70xf32>
    vmesh.yield %drawn : tensor<70xf32>
  } : (!x) -> tensor<8x70xf32>
  %y = vmesh.exp %noise : tensor<8x70xf32>
  return %y : tensor<8x70xf32>
}

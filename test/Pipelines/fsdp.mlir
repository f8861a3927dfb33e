// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s %{no-other-comm}

// One axis splits both the batch and the weights. Each weight is gathered just before its use, and
// no activation moves.
// CHECK: %[[UP:.+]] = comm.all_gather {{.*}} -> tensor<1024x4096xf32>
// CHECK: vmesh.contract {{.*}}, %[[UP]]
// CHECK: %[[DOWN:.+]] = comm.all_gather {{.*}} -> tensor<4096x1024xf32>
// CHECK: vmesh.contract {{.*}}, %[[DOWN]]

!batch = !vmesh.tensor<64x1024x1024xf32, @mesh, [shard(0)]>
!up = !vmesh.tensor<1024x4096xf32, @mesh, [shard(0)]>
!down = !vmesh.tensor<4096x1024xf32, @mesh, [shard(0)]>
!tokens = tensor<1024x1024xf32>
!hidden = tensor<1024x4096xf32>

vmesh.mesh @mesh <dp = 8>

func.func @main(%batch: !batch, %up: !up, %down: !down) -> tensor<64x1024x1024xf32> {
  %out = vmesh.vmap (%batch) in_dims = [0] out_dims = [0] {
  ^bb0(%x: !tokens):
    %hidden = vmesh.matmul %x, %up : (!tokens, !up) -> !hidden
    %active = vmesh.gelu %hidden : !hidden
    %y = vmesh.matmul %active, %down : (!hidden, !down) -> !tokens
    vmesh.yield %y : !tokens
  } : (!batch) -> tensor<64x1024x1024xf32>
  return %out : tensor<64x1024x1024xf32>
}

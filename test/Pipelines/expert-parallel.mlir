// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s %{no-other-comm}

// A mixture of experts as in GShard, with 8 groups of 256 tokens, and 8 experts that take 32 tokens
// from each group. The tokens go to their experts and back, and the weights stay where they are.
// CHECK: comm.all_to_all
// CHECK-COUNT-2: vmesh.contract
// CHECK: comm.all_to_all

!tokens = !vmesh.tensor<8x256x512xf32, @mesh, [shard(0)]>
!routes = !vmesh.tensor<8x256x8x32xf32, @mesh, [shard(0)]>
!ups = !vmesh.tensor<8x512x2048xf32, @mesh, [shard(0)]>
!downs = !vmesh.tensor<8x2048x512xf32, @mesh, [shard(0)]>
!queues = tensor<8x8x32x512xf32>
!queue = tensor<8x32x512xf32>
!hidden = tensor<8x32x2048xf32>

vmesh.mesh @mesh <ep = 4>

func.func @main(%x: !tokens, %routes: !routes, %ups: !ups, %downs: !downs) -> !tokens {
  %sent = vmesh.contract "gsec,gsm->egcm" %routes, %x : (!routes, !tokens) -> !queues
  %done = vmesh.vmap (%sent, %ups, %downs) in_dims = [0, 0, 0] out_dims = [0] {
  ^bb0(%queue: !queue, %up: tensor<512x2048xf32>, %down: tensor<2048x512xf32>):
    %hidden = vmesh.matmul %queue, %up : (!queue, tensor<512x2048xf32>) -> !hidden
    %active = vmesh.relu %hidden : !hidden
    %out = vmesh.matmul %active, %down : (!hidden, tensor<2048x512xf32>) -> !queue
    vmesh.yield %out : !queue
  } : (!queues, !ups, !downs) -> !queues
  %y = vmesh.contract "gsec,egcm->gsm" %routes, %done : (!routes, !queues) -> !tokens
  return %y : !tokens
}

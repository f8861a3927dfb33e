// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s %{no-other-comm}

// Each rank looks up the rows that it holds, and reads zero for the others. 50257 is uneven on tp.
// CHECK: %[[ROWS:.+]] = vmesh.gather {{.*}} (tensor<12565x768xf32>,
// CHECK: comm.all_reduce sum %[[ROWS]] on @mesh[tp]

!ids = !vmesh.tensor<8x128xi64, @mesh, [shard(0), replicate]>
!table = !vmesh.tensor<50257x768xf32, @mesh, [replicate, shard(0)]>
!out = !vmesh.tensor<8x128x768xf32, @mesh, [shard(0), replicate]>

vmesh.mesh @mesh <dp = 2, tp = 4>

func.func @main(%ids: !ids, %table: !table) -> !out {
  %out = vmesh.vmap (%ids) in_dims = [0] out_dims = [0] {
  ^bb0(%i: tensor<128xi64>):
    %rows = vmesh.embedding %table, %i : (!table, tensor<128xi64>) -> tensor<128x768xf32>
    vmesh.yield %rows : tensor<128x768xf32>
  } : (!ids) -> !out
  return %out : !out
}

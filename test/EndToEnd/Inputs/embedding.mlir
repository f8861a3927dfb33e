// A table for each example. Only the batch is sharded, so the time is that of copying rows.
!ids = !vmesh.tensor<32x2048xi64, @mesh, [shard(0)]>
!tables = !vmesh.tensor<32x4096x128xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <x = 2>

func.func @main(%ids: !ids, %tables: !tables) -> tensor<32x2048x128xf32> {
  %out = vmesh.vmap (%ids, %tables) in_dims = [0, 0] out_dims = [0] {
  ^bb0(%i: tensor<2048xi64>, %table: tensor<4096x128xf32>):
    %rows = vmesh.embedding %table, %i
        : (tensor<4096x128xf32>, tensor<2048xi64>) -> tensor<2048x128xf32>
    vmesh.yield %rows : tensor<2048x128xf32>
  } : (!ids, !tables) -> tensor<32x2048x128xf32>
  return %out : tensor<32x2048x128xf32>
}

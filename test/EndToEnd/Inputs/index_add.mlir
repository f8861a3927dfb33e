// x is not donated, so each call copies it before adding to it, as JAX does.
!x = !vmesh.tensor<32x2048x128xf32, @mesh, [shard(0)]>
!index = !vmesh.tensor<32x1024xi64, @mesh, [shard(0)]>
!source = !vmesh.tensor<32x1024x128xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <x = 2>

func.func @main(%x: !x, %index: !index, %source: !source) -> tensor<32x2048x128xf32> {
  %out = vmesh.vmap (%x, %index, %source) in_dims = [0, 0, 0] out_dims = [0] {
  ^bb0(%rows: tensor<2048x128xf32>, %i: tensor<1024xi64>, %s: tensor<1024x128xf32>):
    %sum = vmesh.index_add %rows, %i, %s dim = 0
        : (tensor<2048x128xf32>, tensor<1024xi64>, tensor<1024x128xf32>) -> tensor<2048x128xf32>
    vmesh.yield %sum : tensor<2048x128xf32>
  } : (!x, !index, !source) -> tensor<32x2048x128xf32>
  return %out : tensor<32x2048x128xf32>
}

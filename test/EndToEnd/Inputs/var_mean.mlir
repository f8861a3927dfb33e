// The reduced dim is the one that is split, and every rank ends with both results whole.
!x = !vmesh.tensor<256x32768xf32, @mesh, [shard(1)]>
!whole = !vmesh.tensor<256xf32, @mesh, [replicate]>

vmesh.mesh @mesh <x = 2>

func.func @main(%x: !x) -> (!whole, !whole) {
  %vars, %means = vmesh.vmap (%x) in_dims = [0] out_dims = [0, 0] {
  ^bb0(%row: tensor<32768xf32>):
    %var, %mean = vmesh.var_mean %row dims = [0] correction = 1
        : (tensor<32768xf32>) -> (tensor<f32>, tensor<f32>)
    vmesh.yield %var, %mean : tensor<f32>, tensor<f32>
  } : (!x) -> (!whole, !whole)
  return %vars, %means : !whole, !whole
}

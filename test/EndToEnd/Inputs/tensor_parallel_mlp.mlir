// Column- then row-parallel weights, and every rank ends with the result whole.
!x = !vmesh.tensor<32x64x512xf32, @mesh, [replicate]>
!w1 = !vmesh.tensor<512x2048xf32, @mesh, [shard(1)]>
!w2 = !vmesh.tensor<2048x512xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <x = 2>

func.func @main(%x: !x, %w1: !w1, %w2: !w2) -> !x {
  %out = vmesh.vmap (%x, %w1, %w2) in_dims = [0, none, none] out_dims = [0] {
  ^bb0(%tokens: tensor<64x512xf32>, %up: tensor<512x2048xf32>, %down: tensor<2048x512xf32>):
    %h = vmesh.matmul %tokens, %up
        : (tensor<64x512xf32>, tensor<512x2048xf32>) -> tensor<64x2048xf32>
    %a = vmesh.gelu %h approximate = tanh : tensor<64x2048xf32>
    %y = vmesh.matmul %a, %down : (tensor<64x2048xf32>, tensor<2048x512xf32>) -> tensor<64x512xf32>
    vmesh.yield %y : tensor<64x512xf32>
  } : (!x, !w1, !w2) -> !x
  return %out : !x
}

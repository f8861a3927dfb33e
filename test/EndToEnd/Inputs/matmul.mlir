// One large product, split by rows.
!a = !vmesh.tensor<512x4096xf32, @mesh, [shard(0)]>
!b = !vmesh.tensor<4096x4096xf32, @mesh, [replicate]>

vmesh.mesh @mesh <x = 2>

func.func @main(%a: !a, %b: !b) -> !a {
  %out = vmesh.matmul %a, %b : (!a, !b) -> !a
  return %out : !a
}

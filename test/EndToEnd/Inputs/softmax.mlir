// A row is read once and written once.
!x = !vmesh.tensor<256x4096xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <x = 2>

func.func @main(%x: !x) -> !x {
  %out = vmesh.softmax %x dim = 1 : !x
  return %out : !x
}

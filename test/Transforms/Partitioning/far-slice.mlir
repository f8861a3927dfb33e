// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s %{no-other-comm}

// The elements would go to 2048 different distances, and a permute for each is no exchange of edges.
!x = !vmesh.tensor<1048576xf32, @mesh, [shard(0)]>
!half = !vmesh.tensor<524288xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <dp = 4096>

// CHECK: comm.all_gather
func.func @main(%x: !x) -> !half {
  %y = vmesh.slice %x dim = 0 : (!x) -> !half
  return %y : !half
}

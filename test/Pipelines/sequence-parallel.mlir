// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s %{no-other-comm}

// Two products that ranks share are added before they are rounded. Their one sum is scattered in f32,
// and gathered in bf16.
// CHECK: comm.reduce_scatter sum {{.*}} (tensor<1024x512xf32>)
// CHECK: comm.all_gather {{.*}} -> tensor<1024x512xbf16>

!x = !vmesh.tensor<1024x2048xbf16, @mesh, [shard(1)]>
!w = !vmesh.tensor<2048x512xbf16, @mesh, [shard(0)]>
!t = tensor<1024x512xbf16>
!y = !vmesh.tensor<1024x512xbf16, @mesh, [replicate]>

vmesh.mesh @mesh <tp = 4>

func.func @main(%a: !x, %b: !x, %u: !w, %v: !w) -> !y {
  %first = vmesh.matmul %a, %u : (!x, !w) -> !t
  %second = vmesh.matmul %b, %v : (!x, !w) -> !t
  %sum = vmesh.add %first, %second : !t
  %y = vmesh.tanh %sum : (!t) -> !y
  return %y : !y
}

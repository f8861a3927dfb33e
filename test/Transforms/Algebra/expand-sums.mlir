// RUN: vmesh-opt %s --vmesh-print-signatures | FileCheck %s --check-prefix=SIGNATURE
// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s --implicit-check-not=512x512 %{no-other-comm}
// RUN: not vmesh-opt %s --vmesh-expand-sums 2>&1 | FileCheck %s --check-prefix=EARLY

!split = !vmesh.tensor<4x4x512xf32, @mesh, [shard(0)]>
!x = tensor<4x4x512xf32>
!products = tensor<4x512x512xf32>

vmesh.mesh @mesh <dp = 2>

// SIGNATURE: (i j k), (i j l) -> (i), j: whole, k: sum, l: sum
// EARLY: works on global tensors; run --vmesh-partition first

// The norm comes from two small products. The loop builds a part of one example's.
// CHECK-COUNT-2: vmesh.contract {{.*}} -> tensor<2x4x4xf32>
// CHECK: vmesh.while
// CHECK: vmesh.contract {{.*}} -> tensor<1x16x512xf64>
func.func @norms(%x: !split, %y: !split) -> tensor<4xf32> {
  %norms = vmesh.factored_sum (%x, %y) {
  ^bb0(%a: !x, %b: !x):
    %p = vmesh.contract "bti,btj->bij" %a, %b : (!x, !x) -> !products
    %sum = vmesh.contract "bij,bij->b" %p, %p : (!products, !products) -> tensor<4xf32>
    vmesh.yield %sum : tensor<4xf32>
  } : (!split, !split) -> tensor<4xf32>
  return %norms : tensor<4xf32>
}

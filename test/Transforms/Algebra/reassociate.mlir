// RUN: vmesh-opt %s --vmesh-reassociate | FileCheck %s
// RUN: vmesh-opt %s --vmesh-to-spmd=keep-order | FileCheck %s --check-prefix=KEPT

!x = tensor<4x512xf32>
!product = tensor<512x512xf32>
!long = !vmesh.tensor<512x512xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <tp = 2>

// CHECK-LABEL: @norm_of_a_product
// CHECK-NEXT: %[[SUM:.+]] = vmesh.factored_sum (%arg0, %arg1)
// CHECK: return %[[SUM]]
// KEPT-LABEL: @norm_of_a_product
// KEPT: vmesh.contract {{.*}} -> tensor<512x512xf32>
// KEPT: return
func.func @norm_of_a_product(%x: !x, %y: !x) -> tensor<f32> {
  %p = vmesh.contract "ti,tj->ij" %x, %y : (!x, !x) -> !product
  %squares = vmesh.mul %p, %p : !product
  %sum = vmesh.reduce sum %squares dims = [0, 1] : (!product) -> tensor<f32>
  return %sum : tensor<f32>
}

// CHECK-LABEL: @a_product_that_is_needed_anyway
// CHECK: vmesh.contract {{.*}} -> tensor<512x512xf32>
// CHECK-NOT: vmesh.contract
// CHECK: return
func.func @a_product_that_is_needed_anyway(%x: !x, %y: !x) -> (tensor<f32>, !product) {
  %p = vmesh.contract "ti,tj->ij" %x, %y : (!x, !x) -> !product
  %squares = vmesh.mul %p, %p : !product
  %sum = vmesh.reduce sum %squares dims = [0, 1] : (!product) -> tensor<f32>
  return %sum, %p : tensor<f32>, !product
}

// The terms of its square would cancel.
// CHECK-LABEL: @a_difference
// CHECK: vmesh.sub {{.*}} : tensor<512x512xf32>
func.func @a_difference(%x: !x, %y: !x, %z: !x) -> tensor<f32> {
  %p = vmesh.contract "ti,tj->ij" %x, %y : (!x, !x) -> !product
  %q = vmesh.contract "ti,tj->ij" %x, %z : (!x, !x) -> !product
  %d = vmesh.sub %p, %q : !product
  %squares = vmesh.mul %d, %d : !product
  %sum = vmesh.reduce sum %squares dims = [0, 1] : (!product) -> tensor<f32>
  return %sum : tensor<f32>
}

// The terms are the same, so there is nothing to check.
// CHECK-LABEL: @a_sum_over_examples
// CHECK-NEXT: %[[SUM:.+]] = vmesh.contract {{.*}} -> tensor<512x512xf32>
// CHECK-NEXT: return %[[SUM]]
func.func @a_sum_over_examples(%x: tensor<8x4x512xf32>, %y: tensor<8x4x512xf32>) -> !product {
  %p = vmesh.contract "bti,btj->bij" %x, %y : (tensor<8x4x512xf32>, tensor<8x4x512xf32>) -> tensor<8x512x512xf32>
  %sum = vmesh.reduce sum %p dims = [0] : (tensor<8x512x512xf32>) -> !product
  return %sum : !product
}

// CHECK-LABEL: @a_clipped_sum_heeds_the_norm
// CHECK: %[[NORM:.+]]:2 = vmesh.factored_sum
// CHECK: vmesh.factored_sum ({{.*}}%[[NORM]]#1
func.func @a_clipped_sum_heeds_the_norm(%x: tensor<8x4x512xf32>, %y: tensor<8x4x512xf32>) -> !product {
  %p = vmesh.contract "bti,btj->bij" %x, %y : (tensor<8x4x512xf32>, tensor<8x4x512xf32>) -> tensor<8x512x512xf32>
  %squares = vmesh.contract "bij,bij->b" %p, %p : (tensor<8x512x512xf32>, tensor<8x512x512xf32>) -> tensor<8xf32>
  %scales = vmesh.rsqrt %squares : tensor<8xf32>
  %sum = vmesh.contract "b,bij->ij" %scales, %p : (tensor<8xf32>, tensor<8x512x512xf32>) -> !product
  return %sum : !product
}

// A factored sum would gather both operands, which are larger than their product.
// CHECK-LABEL: @a_product_along_a_split_dim
// CHECK-NOT: vmesh.factored_sum
// CHECK: return
func.func @a_product_along_a_split_dim(%x: !long, %y: !long) -> tensor<512xf32> {
  %p = vmesh.contract "ti,tj->ij" %x, %y : (!long, !long) -> !product
  %sums = vmesh.reduce sum %p dims = [0] : (!product) -> tensor<512xf32>
  return %sums : tensor<512xf32>
}

// RUN: vmesh-opt %s --vmesh-reassociate | FileCheck %s
// RUN: vmesh-opt %s --vmesh-to-spmd=keep-order | FileCheck %s --check-prefix=KEPT

!x = tensor<4x512xf32>
!product = tensor<512x512xf32>

// CHECK-LABEL: @norm_of_a_product
// CHECK-NOT: 512x512
// CHECK: vmesh.contract {{.*}} -> tensor<4x4xf32>
// CHECK-NOT: 512x512
// CHECK: return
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

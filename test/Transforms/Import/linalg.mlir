// RUN: vmesh-opt %s --vmesh-import | FileCheck %s \
// RUN:   --implicit-check-not='vmesh.{{mul|reduce|gather|broadcast}}' --implicit-check-not=linalg.

// Each factor is widened on its own, so no tensor is as large as the iteration space.
// CHECK-LABEL: func.func @widening_matmul
// CHECK: %[[A:.*]] = vmesh.cast %{{.*}} -> tensor<5x7xf32>
// CHECK: %[[B:.*]] = vmesh.cast %{{.*}} -> tensor<7x3xf32>
// CHECK: %[[PRODUCT:.*]] = vmesh.contract "ac,cb->ab" %[[A]], %[[B]]
// CHECK-NEXT: return %[[PRODUCT]]
func.func @widening_matmul(%a: tensor<5x7xf16>, %b: tensor<7x3xf16>) -> tensor<5x3xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<5x3xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<5x3xf32>) -> tensor<5x3xf32>
  %c = linalg.matmul ins(%a, %b : tensor<5x7xf16>, tensor<7x3xf16>)
      outs(%zeros : tensor<5x3xf32>) -> tensor<5x3xf32>
  return %c : tensor<5x3xf32>
}

// CHECK-LABEL: func.func @convolution
// CHECK: %[[WINDOWS:.*]] = vmesh.unfold %{{.*}} dim = 1 size = 3 step = 2
// CHECK: %[[SUMS:.*]] = vmesh.contract "abed,dec->abc" %[[WINDOWS]],
// CHECK: vmesh.add %[[SUMS]],
func.func @convolution(%x: tensor<2x9x4xf32>, %w: tensor<3x4x5xf32>, %bias: tensor<2x4x5xf32>)
    -> tensor<2x4x5xf32> {
  %y = linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>}
      ins(%x, %w : tensor<2x9x4xf32>, tensor<3x4x5xf32>)
      outs(%bias : tensor<2x4x5xf32>) -> tensor<2x4x5xf32>
  return %y : tensor<2x4x5xf32>
}

// RUN: vmesh-opt %s --vmesh-raise | FileCheck %s --implicit-check-not=vmesh.gather

// CHECK-LABEL: func.func @a_product_with_picked_matrices
// CHECK: vmesh.ragged_contract {{.*}} %arg0, %arg1, %arg2
func.func @a_product_with_picked_matrices(%x: tensor<64x32xf32>, %w: tensor<4x32x32xf32>,
                                          %ids: tensor<64xi64>) -> tensor<64x32xf32> {
  %picked = vmesh.gather %w[%ids] table_dims = [none, 1, 2] index_dims = [0] {unchecked}
      : (tensor<4x32x32xf32>, tensor<64xi64>) -> tensor<64x32x32xf32>
  %y = vmesh.contract "rk,rkn->rn" %x, %picked
      : (tensor<64x32xf32>, tensor<64x32x32xf32>) -> tensor<64x32xf32>
  return %y : tensor<64x32xf32>
}

// CHECK-LABEL: func.func @a_product_of_widened_operands
// CHECK: vmesh.contract {{.*}} %arg0, %arg0 : (tensor<8x8xbf16>, tensor<8x8xbf16>) -> tensor<8x8xf32>
func.func @a_product_of_widened_operands(%x: tensor<8x8xbf16>) -> tensor<8x8xf32> {
  %wide = vmesh.cast %x : (tensor<8x8xbf16>) -> tensor<8x8xf32>
  %y = vmesh.contract "ik,kj->ij" %wide, %wide : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

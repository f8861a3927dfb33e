// RUN: vmesh-opt %s --vmesh-to-kernels=gpu --vmesh-map-to-gpu \
// RUN:   | FileCheck %s --implicit-check-not=kernel.launch

// CHECK-LABEL: func.func @halves_reach_the_library_as_they_are
// CHECK: kernel.matmul %arg0, %arg1 into
// CHECK-SAME: sizes = array<i64: 1, 128, 16, 32>} : memref<4096xbf16>, memref<512xbf16>, memref<2048xbf16>
func.func @halves_reach_the_library_as_they_are(%x: tensor<2x64x32xbf16>, %w: tensor<32x16xbf16>)
    -> tensor<2x64x16xbf16> {
  %y = vmesh.matmul %x, %w : (tensor<2x64x32xbf16>, tensor<32x16xbf16>) -> tensor<2x64x16xbf16>
  return %y : tensor<2x64x16xbf16>
}

// CHECK-LABEL: func.func @a_sum_that_is_wanted_in_f32_is_not_rounded
// CHECK: kernel.matmul {{.*}} : memref<2048xf16>, memref<512xf16>, memref<1024xf32>
// CHECK: kernel.launch
func.func @a_sum_that_is_wanted_in_f32_is_not_rounded(%x: tensor<64x32xf16>, %w: tensor<32x16xf16>)
    -> (tensor<64x16xf32>, tensor<64x16xf16>) {
  %a = vmesh.cast %x : (tensor<64x32xf16>) -> tensor<64x32xf32>
  %b = vmesh.cast %w : (tensor<32x16xf16>) -> tensor<32x16xf32>
  %y = vmesh.matmul %a, %b : (tensor<64x32xf32>, tensor<32x16xf32>) -> tensor<64x16xf32>
  %z = vmesh.cast %y : (tensor<64x16xf32>) -> tensor<64x16xf16>
  return %y, %z : tensor<64x16xf32>, tensor<64x16xf16>
}

// CHECK-LABEL: func.func @a_batch_that_is_not_one_stride_is_copied
// CHECK: %[[COPY:.+]] = memref.alloc
// CHECK: kernel.launch {{.*}} with(%arg0, %[[COPY]] :
// CHECK: kernel.matmul %[[COPY]], %arg1 into
func.func @a_batch_that_is_not_one_stride_is_copied(
    %x: tensor<2x16x3x32xf32>, %y: tensor<2x3x32x16xf32>) -> tensor<2x3x16x16xf32> {
  %z = vmesh.contract "aibk,abkj->abij" %x, %y
      : (tensor<2x16x3x32xf32>, tensor<2x3x32x16xf32>) -> tensor<2x3x16x16xf32>
  return %z : tensor<2x3x16x16xf32>
}

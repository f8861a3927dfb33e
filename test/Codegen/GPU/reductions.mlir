// RUN: vmesh-opt %s --vmesh-to-kernels=gpu --vmesh-map-to-gpu --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not='{{kernel.launch|gpu.barrier|gpu.shuffle}}'

// CHECK-LABEL: func.func @short_rows_get_a_thread
// CHECK: kernel.launch "map_0" blocks = 4 threads = 256
func.func @short_rows_get_a_thread(%x: tensor<1024x4xf32>) -> tensor<1024xf32> {
  %y = vmesh.reduce sum %x dims = [1] : (tensor<1024x4xf32>) -> tensor<1024xf32>
  return %y : tensor<1024xf32>
}

// -----

// CHECK-LABEL: func.func @rows_get_a_warp
// CHECK: kernel.launch "rows_0" blocks = 8 threads = 256
// CHECK-COUNT-5: gpu.shuffle xor
func.func @rows_get_a_warp(%x: tensor<64x512xf32>) -> tensor<64xf32> {
  %y = vmesh.reduce sum %x dims = [1] : (tensor<64x512xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// -----

// CHECK-LABEL: func.func @few_long_rows_get_several_blocks
// CHECK: kernel.launch "rows_0" blocks = 16 threads = 256
// CHECK: kernel.launch "map_{{[0-9]+}}" blocks = 1
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK: gpu.barrier
// CHECK-COUNT-3: gpu.shuffle xor
func.func @few_long_rows_get_several_blocks(%x: tensor<2x70001xf32>) -> tensor<2xf32> {
  %y = vmesh.reduce sum %x dims = [1] : (tensor<2x70001xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

// CHECK-LABEL: func.func @long_columns_are_cut_into_parts
// CHECK: kernel.launch "columns_0"
// CHECK: kernel.launch "map_1"
// CHECK: llvm.load {{.*}} -> vector<4xf32>
func.func @long_columns_are_cut_into_parts(%x: tensor<700x12xf32>) -> tensor<12xf32> {
  %y = vmesh.reduce sum %x dims = [0] : (tensor<700x12xf32>) -> tensor<12xf32>
  return %y : tensor<12xf32>
}

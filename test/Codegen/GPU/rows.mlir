// RUN: vmesh-opt %s --vmesh-to-spmd --vmesh-to-kernels=gpu --vmesh-map-to-gpu --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not='{{kernel.launch|llvm.load|math.exp}}'

// Each thread loads its one vector of the row once, and takes each exponential once.
// CHECK-LABEL: func.func @softmax
// CHECK: kernel.launch "rows_0"
// CHECK: llvm.load {{.*}} -> vector<4xf32>
// CHECK-COUNT-4: math.exp
func.func @softmax(%x: tensor<64x128xf32>) -> tensor<64x128xf32> {
  %y = vmesh.softmax %x dim = 1 : (tensor<64x128xf32>) -> tensor<64x128xf32>
  return %y : tensor<64x128xf32>
}

// -----

// The row, the weight and the bias.
// CHECK-LABEL: func.func @layer_norm
// CHECK: kernel.launch "rows_0"
// CHECK-COUNT-3: llvm.load {{.*}} -> vector<4xf32>
func.func @layer_norm(%x: tensor<64x128xf32>, %w: tensor<128xf32>, %b: tensor<128xf32>)
    -> tensor<64x128xf32> {
  %y = vmesh.layer_norm %x, %w, %b
      : (tensor<64x128xf32>, tensor<128xf32>, tensor<128xf32>) -> tensor<64x128xf32>
  return %y : tensor<64x128xf32>
}

// -----

// It also writes the mean in f64, from which both come.
// CHECK-LABEL: func.func @two_results_share_a_kernel
// CHECK: kernel.launch "rows_0" {{.*}} {written = array<i1: false, true, true, true>}
// CHECK: llvm.load {{.*}} -> vector<4xf32>
func.func @two_results_share_a_kernel(%x: tensor<64x128xf32>) -> (tensor<64xf32>, tensor<64xf32>) {
  %var, %mean = vmesh.var_mean %x dims = [1] correction = 1
      : (tensor<64x128xf32>) -> (tensor<64xf32>, tensor<64xf32>)
  return %var, %mean : tensor<64xf32>, tensor<64xf32>
}

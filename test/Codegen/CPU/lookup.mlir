// RUN: vmesh-opt %s --vmesh-to-kernels --vmesh-plan-memory --vmesh-generate-cpu --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not=prefetch

// A later index is read, and the two cache lines of its row are asked for.
// CHECK-LABEL: llvm.func {{.*}}large_table
// CHECK: arith.minsi %{{.+}}, %c99_i64
// CHECK: llvm.load {{.*}} -> i64
// CHECK-COUNT-2: llvm.intr.prefetch
// CHECK: llvm.load {{.*}} -> vector<32xf32>
func.func @large_table(%table: tensor<16384x32xf32>, %ids: tensor<100xi64>) -> tensor<100x32xf32> {
  %rows = vmesh.embedding %table, %ids : (tensor<16384x32xf32>, tensor<100xi64>) -> tensor<100x32xf32>
  return %rows : tensor<100x32xf32>
}

// -----

// The table stays in the cache. The sum of 24 lanes is carried in 32, and so in registers.
// CHECK-LABEL: llvm.func {{.*}}small_table
// CHECK: scf.for {{.*}} -> (vector<32xf32>)
// CHECK: llvm.load {{.*}} -> vector<24xf32>
func.func @small_table(%table: tensor<64x24xf32>, %ids: tensor<100xi64>) -> tensor<24xf32> {
  %rows = vmesh.embedding %table, %ids : (tensor<64x24xf32>, tensor<100xi64>) -> tensor<100x24xf32>
  %sum = vmesh.reduce sum %rows dims = [0] : (tensor<100x24xf32>) -> tensor<24xf32>
  return %sum : tensor<24xf32>
}

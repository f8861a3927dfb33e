// RUN: vmesh-opt %s --vmesh-to-kernels --vmesh-plan-memory --vmesh-generate-cpu --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not='{{math.(exp|tanh) |masked}}'

// CHECK-LABEL: llvm.func @vmesh_entry_math_is_a_polynomial_on_vectors
// CHECK: math.fma {{.*}} : vector<
func.func @math_is_a_polynomial_on_vectors(%x: tensor<1024xf32>) -> tensor<1024xf32> {
  %exp = vmesh.exp %x : tensor<1024xf32>
  %y = vmesh.tanh %exp : tensor<1024xf32>
  return %y : tensor<1024xf32>
}

// -----

// CHECK-LABEL: llvm.func @vmesh_entry_remainder_is_a_narrower_vector
// CHECK: arith.negf {{.*}} : vector<3xf32>
func.func @remainder_is_a_narrower_vector(%x: tensor<1027xf32>) -> tensor<1027xf32> {
  %y = vmesh.neg %x : tensor<1027xf32>
  return %y : tensor<1027xf32>
}

// -----

// CHECK-LABEL: llvm.func @vmesh_entry_rows_are_summed_along_their_length
// CHECK: scf.for {{.*}} iter_args{{.*}} -> (vector<
// CHECK: %[[SUM:.+]] = vector.extract
// CHECK: llvm.store %[[SUM]]
func.func @rows_are_summed_along_their_length(%x: tensor<64x1024xf32>) -> tensor<64xf32> {
  %y = vmesh.reduce sum %x dims = [1] : (tensor<64x1024xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// -----

// CHECK-LABEL: llvm.func @vmesh_entry_columns_are_summed_side_by_side
// CHECK: %[[SUMS:.+]] = scf.for {{.*}} iter_args{{.*}} -> (vector<
// CHECK: llvm.store %[[SUMS]]
func.func @columns_are_summed_side_by_side(%x: tensor<64x1024xf32>) -> tensor<1024xf32> {
  %y = vmesh.reduce sum %x dims = [0] : (tensor<64x1024xf32>) -> tensor<1024xf32>
  return %y : tensor<1024xf32>
}

// -----

// CHECK-LABEL: llvm.func @vmesh_entry_table_rows_are_plain_loads
// CHECK: llvm.load {{.*}} -> vector<{{[0-9]+}}xf32>
func.func @table_rows_are_plain_loads(%table: tensor<9x64xf32>, %ids: tensor<32xi64>) -> tensor<32x64xf32> {
  %y = vmesh.embedding %table, %ids : (tensor<9x64xf32>, tensor<32xi64>) -> tensor<32x64xf32>
  return %y : tensor<32x64xf32>
}

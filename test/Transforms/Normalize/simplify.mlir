// RUN: vmesh-opt %s --vmesh-simplify | FileCheck %s --implicit-check-not='= vmesh.'

!split = !vmesh.tensor<12xf32, @mesh, [shard(0)]>

vmesh.mesh @mesh <dp = 2>

// CHECK-LABEL: func.func @reshapes_cancel
func.func @reshapes_cancel(%x: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %flat = vmesh.reshape %x : (tensor<3x4xf32>) -> tensor<12xf32>
  %y = vmesh.reshape %flat : (tensor<12xf32>) -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// CHECK-LABEL: func.func @constraint_between_reshapes_stays
// CHECK: = vmesh.reshape
// CHECK: = vmesh.redistribute
// CHECK: = vmesh.reshape
func.func @constraint_between_reshapes_stays(%x: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %flat = vmesh.reshape %x : (tensor<3x4xf32>) -> !split
  %y = vmesh.reshape %flat : (!split) -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// CHECK-LABEL: func.func @broadcasts_compose
// CHECK: = vmesh.broadcast %{{.+}} dims = [0] : (tensor<4xf32>) -> tensor<4x3xf32>
func.func @broadcasts_compose(%x: tensor<4xf32>) -> tensor<4x3xf32> {
  %rows = vmesh.broadcast %x dims = [1] : (tensor<4xf32>) -> tensor<3x4xf32>
  %y = vmesh.transpose %rows dims = [1, 0] : (tensor<3x4xf32>) -> tensor<4x3xf32>
  return %y : tensor<4x3xf32>
}

// CHECK-LABEL: func.func @reshaped_full
// CHECK: = vmesh.full 2.5 {{.*}} : tensor<3x4xf32>
func.func @reshaped_full() -> tensor<3x4xf32> {
  %x = vmesh.full 2.5 : tensor<12xf32>
  %y = vmesh.reshape %x : (tensor<12xf32>) -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// CHECK-LABEL: func.func @transpose_joins_the_equation
// CHECK: = vmesh.contract "ik,jk->ij"
func.func @transpose_joins_the_equation(%x: tensor<3x4xf32>) -> tensor<3x3xf32> {
  %t = vmesh.transpose %x dims = [1, 0] : (tensor<3x4xf32>) -> tensor<4x3xf32>
  %y = vmesh.matmul %x, %t : (tensor<3x4xf32>, tensor<4x3xf32>) -> tensor<3x3xf32>
  return %y : tensor<3x3xf32>
}

// CHECK-LABEL: func.func @equal_ops_merge
// CHECK: %[[Y:.+]] = vmesh.exp
// CHECK: return %[[Y]], %[[Y]]
func.func @equal_ops_merge(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %a = vmesh.exp %x : tensor<4xf32>
  %b = vmesh.exp %x : tensor<4xf32>
  return %a, %b : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: func.func @unused_op_goes_but_a_check_stays
// CHECK: vmesh.check
func.func @unused_op_goes_but_a_check_stays(%ok: tensor<i1>, %i: tensor<i64>) {
  %unused = vmesh.neg %i : tensor<i64>
  vmesh.check %ok, %i "wrong" : tensor<i1>, tensor<i64>
  return
}

// CHECK-LABEL: func.func @arange_coordinate_becomes_a_batch
// CHECK: = vmesh.gather %{{.+}}[%{{[^,]+}}] table_dims = [0, none]
func.func @arange_coordinate_becomes_a_batch(%x: tensor<6x9xf32>, %j: tensor<6xi64>) -> tensor<6xf32> {
  %i = vmesh.arange : tensor<6xi64>
  %y = vmesh.gather %x[%i, %j] table_dims = [none, none] index_dims = [0] {unchecked}
      : (tensor<6x9xf32>, tensor<6xi64>, tensor<6xi64>) -> tensor<6xf32>
  return %y : tensor<6xf32>
}

// CHECK-LABEL: func.func @short_arange_stays_a_coordinate
// CHECK: = vmesh.arange
// CHECK: = vmesh.gather {{.*}} table_dims = [none, none]
func.func @short_arange_stays_a_coordinate(%x: tensor<7x9xf32>, %j: tensor<6xi64>) -> tensor<6xf32> {
  %i = vmesh.arange : tensor<6xi64>
  %y = vmesh.gather %x[%i, %j] table_dims = [none, none] index_dims = [0] {unchecked}
      : (tensor<7x9xf32>, tensor<6xi64>, tensor<6xi64>) -> tensor<6xf32>
  return %y : tensor<6xf32>
}

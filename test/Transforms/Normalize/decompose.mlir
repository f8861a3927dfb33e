// RUN: vmesh-opt %s --vmesh-decompose | FileCheck %s \
// RUN:   --implicit-check-not='= vmesh.{{embedding|one_hot|index_add|matmul|transpose|eye|normal|dropout}}'

vmesh.mesh @mesh <dp = 2>

// CHECK-LABEL: func.func @sharded_type_becomes_a_redistribute
// CHECK: %[[Y:.+]] = vmesh.neg %{{.+}} : tensor<4xf32>
// CHECK: vmesh.redistribute %[[Y]] {{.*}} [shard(0)]>
func.func @sharded_type_becomes_a_redistribute(%x: tensor<4xf32>) {
  %y = vmesh.neg %x : (tensor<4xf32>) -> !vmesh.tensor<4xf32, @mesh, [shard(0)]>
  return
}

// CHECK-LABEL: func.func @broadcasts_become_explicit
// CHECK: %[[WIDE:.+]] = vmesh.broadcast %{{.+}} dims = [1]
// CHECK: vmesh.add %{{.+}}, %[[WIDE]] : tensor<3x4xf32>
func.func @broadcasts_become_explicit(%x: tensor<3x4xf32>, %y: tensor<4xf32>) {
  %z = vmesh.add %x, %y : (tensor<3x4xf32>, tensor<4xf32>) -> tensor<3x4xf32>
  return
}

// CHECK-LABEL: func.func @embedding
// CHECK: vmesh.check %{{.+}}, %[[IDS:.+]] "'vmesh.embedding' index {} is out of range for a dim of size 9"
// CHECK: vmesh.gather %{{.+}}[%[[IDS]]] table_dims = [none, 1] index_dims = [0] {unchecked}
func.func @embedding(%table: tensor<9x4xf32>, %ids: tensor<2xi32>) {
  %y = vmesh.embedding %table, %ids : (tensor<9x4xf32>, tensor<2xi32>) -> tensor<2x4xf32>
  return
}

// CHECK-LABEL: func.func @one_hot_marks_its_arange
// CHECK: vmesh.arange {implicit_replication} : tensor<7xi64>
// CHECK: vmesh.compare eq
func.func @one_hot_marks_its_arange(%labels: tensor<2xi64>) {
  %y = vmesh.one_hot %labels classes = 7 : (tensor<2xi64>) -> tensor<2x7xf32>
  return
}

// CHECK-LABEL: func.func @index_add
// CHECK: %[[SCALED:.+]] = vmesh.mul
// CHECK: vmesh.scatter sum %[[SCALED]] into {{.*}} table_dims = [0, none] index_dims = [1]
func.func @index_add(%x: tensor<4x9xf32>, %i: tensor<2xi64>, %source: tensor<4x2xf32>) {
  %y = vmesh.index_add %x, %i, %source dim = 1 alpha = 2.0
      : (tensor<4x9xf32>, tensor<2xi64>, tensor<4x2xf32>) -> tensor<4x9xf32>
  return
}

// CHECK-LABEL: func.func @average_is_a_sum_over_the_count
// CHECK: %[[SUM:.+]] = vmesh.reduce sum
// CHECK: %[[COUNT:.+]] = vmesh.full 10
// CHECK: vmesh.div %[[SUM]], %[[COUNT]]
func.func @average_is_a_sum_over_the_count(%x: tensor<10xf32>) {
  %y = vmesh.reduce avg %x dims = [0] : (tensor<10xf32>) -> tensor<f32>
  return
}

// CHECK-LABEL: func.func @half_matmul_accumulates_in_f32
// CHECK: %[[WIDE:.+]] = vmesh.contract "ik,k->i" {{.*}} -> tensor<3xf32>
// CHECK: vmesh.cast %[[WIDE]] {{.*}} -> tensor<3xbf16>
func.func @half_matmul_accumulates_in_f32(%x: tensor<3x4xbf16>, %v: tensor<4xbf16>) {
  %y = vmesh.matmul %x, %v : (tensor<3x4xbf16>, tensor<4xbf16>) -> tensor<3xbf16>
  return
}

// CHECK-LABEL: func.func @transpose_is_the_inverse_broadcast
// CHECK: vmesh.broadcast %{{.+}} dims = [2, 0, 1]
func.func @transpose_is_the_inverse_broadcast(%x: tensor<2x3x4xf32>) {
  %y = vmesh.transpose %x dims = [1, 2, 0] : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  return
}

// CHECK-LABEL: func.func @integer_division_is_checked
// CHECK: vmesh.check {{.*}} "'vmesh.remainder' divides by zero"
func.func @integer_division_is_checked(%x: tensor<4xi32>) {
  %y = vmesh.remainder %x, %x : tensor<4xi32>
  return
}

// CHECK-LABEL: func.func @eye
// CHECK: vmesh.compare eq
func.func @eye() {
  %y = vmesh.eye : tensor<3x4xf32>
  return
}

// CHECK-LABEL: func.func @random_ops_become_random_bits
// CHECK-COUNT-2: vmesh.random_bits
func.func @random_ops_become_random_bits(%key: tensor<ui64>) {
  %x = vmesh.normal %key : tensor<4xf32>
  %y = vmesh.dropout %key, %x : tensor<4xf32>
  return
}

// RUN: vmesh-opt %s --vmesh-print-signatures | FileCheck %s

// CHECK-LABEL: func.func @factories
func.func @factories() {
  // CHECK: vmesh.full {{.*}} "-> (i j)"
  %0 = vmesh.full 0 : tensor<3x4xf32>
  // CHECK: vmesh.arange {{.*}} "-> (i)"
  %1 = vmesh.arange : tensor<3xi64>
  // CHECK: vmesh.constant {{.*}} "-> (i)"
  %2 = vmesh.constant dense<[1, 2]> : tensor<2xi64>
  // CHECK: vmesh.key {{.*}} "-> ()"
  %3 = vmesh.key stream = 0
  return
}

// CHECK-LABEL: func.func @linearity
func.func @linearity(%x: tensor<4xf32>, %c: tensor<4xi1>, %half: tensor<4xf16>) {
  // CHECK: vmesh.add {{.*}} "(i), (i) -> (i), linear in {0, 1}"
  %0 = vmesh.add %x, %x : tensor<4xf32>
  // CHECK: vmesh.mul {{.*}} "(i), (i) -> (i), linear in {0} {1}"
  %1 = vmesh.mul %x, %x : tensor<4xf32>
  // CHECK: vmesh.div {{.*}} "(i), (i) -> (i), linear in {0}"
  %2 = vmesh.div %x, %x : tensor<4xf32>
  // CHECK: vmesh.select {{.*}} "(i), (i), (i) -> (i), linear in {1, 2}"
  %3 = vmesh.select %c, %x, %x : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  // CHECK: vmesh.tanh {{.*}} "(i) -> (i)"
  %4 = vmesh.tanh %x : tensor<4xf32>
  // CHECK: vmesh.cast {{.*}} "(i) -> (i)"
  %5 = vmesh.cast %x : (tensor<4xf32>) -> tensor<4xi32>
  // Parts of a sum must not be rounded to 16 bits.
  // CHECK: vmesh.add {{.*}} "(i), (i) -> (i)"
  %6 = vmesh.add %half, %half : tensor<4xf16>
  return
}

// CHECK-LABEL: func.func @reductions
func.func @reductions(%x: tensor<3x4xf32>, %y: tensor<4x5xf32>) {
  // CHECK: vmesh.reduce sum {{.*}} "(i j) -> (i), j: sum, linear in {0}"
  %0 = vmesh.reduce sum %x dims = [1] : (tensor<3x4xf32>) -> tensor<3xf32>
  // CHECK: vmesh.reduce max {{.*}} "(i j) -> (j), i: max"
  %1 = vmesh.reduce max %x dims = [0] : (tensor<3x4xf32>) -> tensor<4xf32>
  // CHECK: vmesh.contract {{.*}} "(i k), (k j) -> (i j), k: sum, linear in {0} {1}"
  %2 = vmesh.contract "ab,bc->ac" %x, %y : (tensor<3x4xf32>, tensor<4x5xf32>) -> tensor<3x5xf32>
  return
}

// CHECK-LABEL: func.func @shapes
func.func @shapes(%x: tensor<5x24xf32>, %start: tensor<i64>) {
  // CHECK: vmesh.broadcast {{.*}} "(k i) -> (i j k), linear in {0}"
  %0 = vmesh.broadcast %x dims = [2, 0] : (tensor<5x24xf32>) -> tensor<24x2x5xf32>
  // CHECK: vmesh.reshape {{.*}} "(i j*k) -> (i j k), j: major 4, k: whole, linear in {0}"
  %1 = vmesh.reshape %x : (tensor<5x24xf32>) -> tensor<5x4x6xf32>
  // CHECK: vmesh.dynamic_slice {{.*}} "(i j), () -> (i k), j: whole, k: whole, linear in {0}"
  %2 = vmesh.dynamic_slice %x, %start dim = 1 : (tensor<5x24xf32>, tensor<i64>) -> tensor<5x3xf32>
  return
}

// CHECK-LABEL: func.func @indexing
func.func @indexing(%x: tensor<9x4xf32>, %i: tensor<2xi64>, %u: tensor<2x4xf32>, %ok: tensor<2xi1>) {
  // CHECK: vmesh.check {{.*}} "(i), (i) -> "
  vmesh.check %ok, %i "wrong" : tensor<2xi1>, tensor<2xi64>
  // CHECK: vmesh.gather {{.*}} "(k j), (i) -> (i j), k: indexed, linear in {0}"
  %0 = vmesh.gather %x[%i] table_dims = [none, 1] index_dims = [0]
      : (tensor<9x4xf32>, tensor<2xi64>) -> tensor<2x4xf32>
  // CHECK: vmesh.scatter sum {{.*}} "(i j), (k j), (i) -> (k j), i: sum, k: indexed, linear in {0, 1}"
  %1 = vmesh.scatter sum %u into %x[%i] table_dims = [none, 1] index_dims = [0]
      : (tensor<2x4xf32>, tensor<9x4xf32>, tensor<2xi64>) -> tensor<9x4xf32>
  // The last update wins, so the updates cannot be split.
  // CHECK: vmesh.scatter {{.*}} "(i j), (k j), (i) -> (k j), i: whole, k: indexed"
  %2 = vmesh.scatter %u into %x[%i] table_dims = [none, 1] index_dims = [0]
      : (tensor<2x4xf32>, tensor<9x4xf32>, tensor<2xi64>) -> tensor<9x4xf32>
  return
}

func.func private @box(tensor<4xf32>) -> tensor<4xf32>

// CHECK-LABEL: func.func @black_boxes
func.func @black_boxes(%x: tensor<6x4xf32>) {
  // CHECK: vmesh.custom_call {{.*}} "(i) -> (j), i: whole, j: whole, opaque"
  // CHECK: } {signature = "(i j) -> (i k), j: whole, k: whole"}
  %0 = vmesh.batch_loop (%x) sizes = [6] loops = [[0]] {
  ^bb0(%row: tensor<4xf32>):
    %y = vmesh.custom_call @box(%row) : (tensor<4xf32>) -> tensor<4xf32>
    vmesh.yield %y : tensor<4xf32>
  } : (tensor<6x4xf32>) -> tensor<6x4xf32>
  return
}

// RUN: vmesh-opt %s | vmesh-opt | FileCheck %s
// RUN: vmesh-opt %s --mlir-print-op-generic | vmesh-opt | FileCheck %s
// RUN: vmesh-opt %s --emit-bytecode | vmesh-opt | FileCheck %s

// CHECK: vmesh.mesh @mesh <dp = 2>
vmesh.mesh @mesh <dp = 2>

// CHECK-LABEL: func.func @numbers(
func.func @numbers() {
  // CHECK: vmesh.full 2.4 : tensor<3x4xf32>
  %real = vmesh.full 2.4 : tensor<3x4xf32>
  // CHECK: vmesh.full 1.0e-300 : tensor<f64>
  %tiny = vmesh.full 1.0e-300 : tensor<f64>
  // CHECK: vmesh.full -0.0 : tensor<f32>
  %zero = vmesh.full -0.0 : tensor<f32>
  // CHECK: vmesh.full -inf : tensor<f32>
  %inf = vmesh.full -inf : tensor<f32>
  // CHECK: vmesh.full nan : tensor<f32>
  %nan = vmesh.full nan : tensor<f32>
  // CHECK: vmesh.full -9223372036854775808 : tensor<i64>
  %least = vmesh.full -9223372036854775808 : tensor<i64>
  // CHECK: vmesh.full 18446744073709551615 : tensor<ui64>
  %greatest = vmesh.full 18446744073709551615 : tensor<ui64>
  // CHECK: vmesh.full 1 : tensor<i1>
  %true = vmesh.full true : tensor<i1>
  return
}

// CHECK-LABEL: func.func @factories(
func.func @factories() {
  // CHECK: vmesh.full 0 {implicit_replication} : tensor<3xi8>
  %marked = vmesh.full 0 {implicit_replication} : tensor<3xi8>
  // CHECK: vmesh.arange : tensor<10xi64>
  %count = vmesh.arange : tensor<10xi64>
  // CHECK: vmesh.arange start = 1.0 step = 0.5 : tensor<10xf32>
  %steps = vmesh.arange start = 1.0 step = 0.5 : tensor<10xf32>
  // CHECK: vmesh.constant dense<[1, 2]> : tensor<2xi32>
  %plain = vmesh.constant dense<[1, 2]> : tensor<2xi32>
  // CHECK: vmesh.constant dense<[1, 2]> : tensor<2xi32> -> !vmesh.tensor<2xi32, @mesh, [shard(0)]>
  %split = vmesh.constant dense<[1, 2]> : tensor<2xi32> -> !vmesh.tensor<2xi32, @mesh, [shard(0)]>
  // CHECK: vmesh.eye : tensor<3x4xf32>
  %eye = vmesh.eye : tensor<3x4xf32>
  return
}

// CHECK-LABEL: func.func @random(
func.func @random(%x: tensor<8xf32>, %i: tensor<8xi64>) {
  // CHECK: vmesh.key stream = 3
  %key = vmesh.key stream = 3
  // CHECK: vmesh.key stream = 4 : !vmesh.tensor<ui64, @mesh, [replicate]>
  %placed = vmesh.key stream = 4 : !vmesh.tensor<ui64, @mesh, [replicate]>
  // CHECK: vmesh.fold_in %{{.+}}, %{{.+}} : (tensor<ui64>, tensor<8xi64>) -> tensor<8xui64>
  %keys = vmesh.fold_in %key, %i : (tensor<ui64>, tensor<8xi64>) -> tensor<8xui64>
  // CHECK: vmesh.random_bits %{{.+}}, %{{.+}} : (tensor<8xui64>, tensor<8xi64>) -> tensor<8xui32>
  %bits = vmesh.random_bits %keys, %i : (tensor<8xui64>, tensor<8xi64>) -> tensor<8xui32>
  // CHECK: vmesh.uniform %{{.+}} : tensor<8xf32>
  %0 = vmesh.uniform %key : tensor<8xf32>
  // CHECK: vmesh.uniform %{{.+}} low = -1.0 high = 1.2 : tensor<8xf32>
  %1 = vmesh.uniform %key low = -1.0 high = 1.2 : tensor<8xf32>
  // CHECK: vmesh.normal %{{.+}} mean = 1.5 std = 0.8 : tensor<8xf32>
  %2 = vmesh.normal %key mean = 1.5 std = 0.8 : tensor<8xf32>
  // CHECK: vmesh.trunc_normal %{{.+}} mean = 1.0 std = 2.0 low = 0.0 high = 3.0 : tensor<8xf32>
  %3 = vmesh.trunc_normal %key mean = 1.0 std = 2.0 low = 0.0 high = 3.0 : tensor<8xf32>
  // CHECK: vmesh.kaiming_uniform %{{.+}} gain = 2.0 fan_out : tensor<8x4xf32>
  %4 = vmesh.kaiming_uniform %key gain = 2.0 fan_out : tensor<8x4xf32>
  // CHECK: vmesh.kaiming_normal %{{.+}} : tensor<8x4xf32>
  %5 = vmesh.kaiming_normal %key : tensor<8x4xf32>
  // CHECK: vmesh.xavier_uniform %{{.+}} gain = 2.0 : tensor<8x4xf32>
  %6 = vmesh.xavier_uniform %key gain = 2.0 : tensor<8x4xf32>
  // CHECK: vmesh.xavier_normal %{{.+}} {implicit_replication} : tensor<8x4xf32>
  %7 = vmesh.xavier_normal %key {implicit_replication} : tensor<8x4xf32>
  // CHECK: vmesh.dropout %{{.+}}, %{{.+}} p = 0.25 : tensor<8xf32>
  %8 = vmesh.dropout %key, %x p = 0.25 : tensor<8xf32>
  return
}

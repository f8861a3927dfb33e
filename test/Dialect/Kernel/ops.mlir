// RUN: vmesh-opt %s | vmesh-opt | FileCheck %s
// RUN: vmesh-opt %s --mlir-print-op-generic | vmesh-opt | FileCheck %s
// RUN: vmesh-opt %s --emit-bytecode | vmesh-opt | FileCheck %s

// CHECK-LABEL: func.func @loops(
func.func @loops(%x: memref<4xi32>, %c: i1) {
  // CHECK: kernel.loops [4] parallel = 1 with(%{{.+}}, %{{.+}} : memref<4xi32>, i1) {
  kernel.loops [4] parallel = 1 with(%x, %c : memref<4xi32>, i1) {
  ^bb0(%i: i64, %buffer: memref<4xi32>, %condition: i1):
    // CHECK: kernel.reduce max [4] {
    %max = kernel.reduce max [4] {
    ^bb0(%j: i64):
      // CHECK: kernel.load %{{.+}}[%{{.+}}] : memref<4xi32>
      %term = kernel.load %buffer[%j] : memref<4xi32>
      // CHECK: kernel.yield %{{.+}} : i32
      kernel.yield %term : i32
    // CHECK: } {is_unsigned} : i32
    } {is_unsigned} : i32
    // CHECK: kernel.store %{{.+}}, %{{.+}}[%{{.+}}] : memref<4xi32>
    kernel.store %max, %buffer[%i] : memref<4xi32>
    // CHECK: kernel.store sum %{{.+}}, %{{.+}}[%{{.+}}] if %{{.+}} : memref<4xi32>
    kernel.store sum %max, %buffer[%i] if %condition : memref<4xi32>
  }
  return
}

// CHECK-LABEL: func.func @calls(
func.func @calls(%x: memref<4xf32>, %y: memref<4xf32>) {
  // CHECK: kernel.seed
  %seed = kernel.seed
  // CHECK: kernel.rank 2
  %rank = kernel.rank 2
  // CHECK: kernel.matmul %{{.+}}, %{{.+}} into %{{.+}} {counts = array<i64: 0, 1, 1, 1>,
  kernel.matmul %x, %x into %y {counts = array<i64: 0, 1, 1, 1>,
      lhs_strides = array<i64: 2, 0, 1>, rhs_strides = array<i64: 0, 1, 2>,
      sizes = array<i64: 2, 2, 2>} : memref<4xf32>, memref<4xf32>, memref<4xf32>
  // CHECK: kernel.collective %{{.+}} into %{{.+}} {axes = 1 : i64, combiner = #vmesh.combiner<sum>,
  kernel.collective %x into %y {axes = 1 : i64, combiner = #vmesh.combiner<sum>,
      input_type = tensor<4xf32>} : memref<4xf32>, memref<4xf32>
  // CHECK: kernel.call "box"(%{{.+}}, %{{.+}}) {callee_type = (tensor<4xf32>) -> tensor<4xf32>}
  kernel.call "box"(%x, %y) {callee_type = (tensor<4xf32>) -> tensor<4xf32>}
      : memref<4xf32>, memref<4xf32>
  // CHECK: kernel.fail "rank {} gives up", %{{.+}}
  kernel.fail "rank {} gives up", %rank
  return
}

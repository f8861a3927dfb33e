// RUN: vmesh-opt %s | vmesh-opt | FileCheck %s
// RUN: vmesh-opt %s --mlir-print-op-generic | vmesh-opt | FileCheck %s
// RUN: vmesh-opt %s --emit-bytecode | vmesh-opt | FileCheck %s

// CHECK-LABEL: func.func @shapes(
func.func @shapes(%x: tensor<3x4xf32>, %start: tensor<i64>) {
  // CHECK: vmesh.broadcast %{{.+}} dims = [2, 0] : (tensor<3x4xf32>) -> tensor<4x5x3xf32>
  %0 = vmesh.broadcast %x dims = [2, 0] : (tensor<3x4xf32>) -> tensor<4x5x3xf32>
  // CHECK: vmesh.transpose %{{.+}} dims = [1, 0] : (tensor<3x4xf32>) -> tensor<4x3xf32>
  %1 = vmesh.transpose %x dims = [1, 0] : (tensor<3x4xf32>) -> tensor<4x3xf32>
  // CHECK: vmesh.reshape %{{.+}} : (tensor<3x4xf32>) -> tensor<12xf32>
  %2 = vmesh.reshape %x : (tensor<3x4xf32>) -> tensor<12xf32>
  // CHECK: vmesh.dynamic_slice %{{.+}}, %{{.+}} dim = 1 : (tensor<3x4xf32>, tensor<i64>) -> tensor<3x2xf32>
  %3 = vmesh.dynamic_slice %x, %start dim = 1 : (tensor<3x4xf32>, tensor<i64>) -> tensor<3x2xf32>
  return
}

// CHECK-LABEL: func.func @reductions(
func.func @reductions(%x: tensor<3x4xf32>, %v: tensor<4xf32>) {
  // CHECK: vmesh.reduce sum %{{.+}} dims = [1] : (tensor<3x4xf32>) -> tensor<3xf32>
  %0 = vmesh.reduce sum %x dims = [1] : (tensor<3x4xf32>) -> tensor<3xf32>
  // CHECK: vmesh.reduce avg %{{.+}} dims = [0, 1] : (tensor<3x4xf32>) -> tensor<f32>
  %1 = vmesh.reduce avg %x dims = [0, 1] : (tensor<3x4xf32>) -> tensor<f32>
  // CHECK: vmesh.var_mean %{{.+}} dims = [0] correction = 0.0 : (tensor<4xf32>) -> (tensor<f32>, tensor<f32>)
  %2:2 = vmesh.var_mean %v dims = [0] correction = 0.0 : (tensor<4xf32>) -> (tensor<f32>, tensor<f32>)
  // CHECK: vmesh.contract "ik,k->i" %{{.+}}, %{{.+}} : (tensor<3x4xf32>, tensor<4xf32>) -> tensor<3xf32>
  %3 = vmesh.contract "ik,k->i" %x, %v : (tensor<3x4xf32>, tensor<4xf32>) -> tensor<3xf32>
  // CHECK: vmesh.matmul %{{.+}}, %{{.+}} : (tensor<3x4xf32>, tensor<4xf32>) -> tensor<3xf32>
  %4 = vmesh.matmul %x, %v : (tensor<3x4xf32>, tensor<4xf32>) -> tensor<3xf32>
  return
}

// CHECK-LABEL: func.func @indexing(
func.func @indexing(%x: tensor<9x4xf32>, %i: tensor<2xi64>, %u: tensor<2x4xf32>, %ok: tensor<2xi1>) {
  // CHECK: vmesh.check %{{.+}}, %{{.+}} "{} is wrong" : tensor<2xi1>, tensor<2xi64>
  vmesh.check %ok, %i "{} is wrong" : tensor<2xi1>, tensor<2xi64>
  // CHECK: vmesh.gather %{{.+}}[%{{.+}}] table_dims = [none, 1] index_dims = [0]
  %0 = vmesh.gather %x[%i] table_dims = [none, 1] index_dims = [0]
      : (tensor<9x4xf32>, tensor<2xi64>) -> tensor<2x4xf32>
  // CHECK: vmesh.gather %{{.+}}[%{{.+}}, %{{.+}}] table_dims = [none, none] index_dims = [0] {unchecked}
  %1 = vmesh.gather %x[%i, %i] table_dims = [none, none] index_dims = [0] {unchecked}
      : (tensor<9x4xf32>, tensor<2xi64>, tensor<2xi64>) -> tensor<2xf32>
  // CHECK: vmesh.scatter %{{.+}} into %{{.+}}[%{{.+}}] table_dims = [none, 1] index_dims = [0]
  %2 = vmesh.scatter %u into %x[%i] table_dims = [none, 1] index_dims = [0]
      : (tensor<2x4xf32>, tensor<9x4xf32>, tensor<2xi64>) -> tensor<9x4xf32>
  // CHECK: vmesh.scatter max %{{.+}} into %{{.+}}[%{{.+}}] table_dims = [none, 1] index_dims = [0]
  %3 = vmesh.scatter max %u into %x[%i] table_dims = [none, 1] index_dims = [0]
      : (tensor<2x4xf32>, tensor<9x4xf32>, tensor<2xi64>) -> tensor<9x4xf32>
  // CHECK: vmesh.embedding %{{.+}}, %{{.+}} : (tensor<9x4xf32>, tensor<2xi64>) -> tensor<2x4xf32>
  %4 = vmesh.embedding %x, %i : (tensor<9x4xf32>, tensor<2xi64>) -> tensor<2x4xf32>
  // CHECK: vmesh.one_hot %{{.+}} classes = 7 : (tensor<2xi64>) -> tensor<2x7xf32>
  %5 = vmesh.one_hot %i classes = 7 : (tensor<2xi64>) -> tensor<2x7xf32>
  // CHECK: vmesh.index_add %{{.+}}, %{{.+}}, %{{.+}} dim = 0 alpha = 2.0
  %6 = vmesh.index_add %x, %i, %u dim = 0 alpha = 2.0
      : (tensor<9x4xf32>, tensor<2xi64>, tensor<2x4xf32>) -> tensor<9x4xf32>
  return
}

func.func private @box(tensor<8xf32>) -> (tensor<f32>, tensor<f32>)

// CHECK-LABEL: func.func @mapping(
func.func @mapping(%x: tensor<8x6xf32>, %w: tensor<8xf32>, %count: tensor<i64>) {
  // CHECK: vmesh.vmap (%{{.+}}, %{{.+}}) in_dims = [1, none] out_dims = [0] randomness = different {
  %0 = vmesh.vmap (%x, %w) in_dims = [1, none] out_dims = [0] randomness = different {
  ^bb0(%column: tensor<8xf32>, %shared: tensor<8xf32>):
    // CHECK: vmesh.custom_call @box(%{{.+}}) : (tensor<8xf32>) -> (tensor<f32>, tensor<f32>)
    %y:2 = vmesh.custom_call @box(%column) : (tensor<8xf32>) -> (tensor<f32>, tensor<f32>)
    // CHECK: vmesh.yield %{{.+}} : tensor<8xf32>
    vmesh.yield %shared : tensor<8xf32>
  // CHECK: } : (tensor<8x6xf32>, tensor<8xf32>) -> tensor<6x8xf32>
  } : (tensor<8x6xf32>, tensor<8xf32>) -> tensor<6x8xf32>
  // CHECK: vmesh.batch_loop (%{{.+}}, %{{.+}}) sizes = [8] loops = {{\[}}[0], []] counts(%{{.+}} : tensor<i64>) {
  %1 = vmesh.batch_loop (%x, %w) sizes = [8] loops = [[0], []] counts(%count : tensor<i64>) {
  ^bb0(%row: tensor<6xf32>, %shared: tensor<8xf32>):
    vmesh.yield %row : tensor<6xf32>
  // CHECK: } : (tensor<8x6xf32>, tensor<8xf32>) -> tensor<8x6xf32>
  } : (tensor<8x6xf32>, tensor<8xf32>) -> tensor<8x6xf32>
  return
}

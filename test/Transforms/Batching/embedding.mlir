// RUN: vmesh-opt %s --vmesh-eliminate-vmap | FileCheck %s --implicit-check-not=vmesh.reshape
// RUN: vmesh-opt %s --vmesh-eliminate-vmap --vmesh-simplify \
// RUN:   | FileCheck %s --check-prefix=SIMPLE --implicit-check-not=vmesh.arange

// A marked arange picks each example's table. The batch is never folded into the table's rows.
// CHECK: %[[COUNT:.+]] = vmesh.arange {implicit_replication} : tensor<6xi64>
// CHECK: %[[EXAMPLE:.+]] = vmesh.broadcast %[[COUNT]] dims = [0]
// CHECK: vmesh.gather %{{.+}}[%[[EXAMPLE]], %{{.+}}] table_dims = [none, none, 2] index_dims = [0, 1]

// SIMPLE: vmesh.gather {{.*}} table_dims = [0, none, 2] index_dims = [0, 1]
func.func @table_for_each_example(%tables: tensor<6x9x4xf32>, %ids: tensor<6x2xi64>) -> tensor<6x2x4xf32> {
  %y = vmesh.vmap (%tables, %ids) in_dims = [0, 0] out_dims = [0] {
  ^bb0(%table: tensor<9x4xf32>, %i: tensor<2xi64>):
    %rows = vmesh.embedding %table, %i : (tensor<9x4xf32>, tensor<2xi64>) -> tensor<2x4xf32>
    vmesh.yield %rows : tensor<2x4xf32>
  } : (tensor<6x9x4xf32>, tensor<6x2xi64>) -> tensor<6x2x4xf32>
  return %y : tensor<6x2x4xf32>
}

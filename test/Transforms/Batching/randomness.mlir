// RUN: vmesh-opt %s --vmesh-eliminate-vmap | FileCheck %s \
// RUN:   --implicit-check-not='vmesh.{{fold_in|random_bits}}'

// CHECK-LABEL: func.func @same_draws_once
// CHECK: vmesh.random_bits {{.*}} -> tensor<4xui32>
func.func @same_draws_once(%x: tensor<6x4xf32>, %key: tensor<ui64>) -> tensor<6x4xf32> {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] randomness = same {
  ^bb0(%row: tensor<4xf32>):
    %kept = vmesh.dropout %key, %row : tensor<4xf32>
    vmesh.yield %kept : tensor<4xf32>
  } : (tensor<6x4xf32>) -> tensor<6x4xf32>
  return %y : tensor<6x4xf32>
}

// CHECK-LABEL: func.func @different_folds_the_example_into_the_key
// CHECK: %[[EXAMPLE:.+]] = vmesh.arange {implicit_replication} : tensor<6xi64>
// CHECK: vmesh.fold_in %{{.+}}, %[[EXAMPLE]] {{.*}} -> tensor<6xui64>
// CHECK: vmesh.random_bits {{.*}} -> tensor<6x4xui32>
func.func @different_folds_the_example_into_the_key(%x: tensor<6x4xf32>, %key: tensor<ui64>) -> tensor<6x4xf32> {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] randomness = different {
  ^bb0(%row: tensor<4xf32>):
    %kept = vmesh.dropout %key, %row : tensor<4xf32>
    vmesh.yield %kept : tensor<4xf32>
  } : (tensor<6x4xf32>) -> tensor<6x4xf32>
  return %y : tensor<6x4xf32>
}

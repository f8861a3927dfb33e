// RUN: vmesh-opt %s --vmesh-propagate-sharding --split-input-file --verify-diagnostics

func.func @vmap_is_left(%x: tensor<6xf32>) -> tensor<6xf32> {
  // expected-error @below {{must be gone by now; run --vmesh-eliminate-vmap first}}
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%a: tensor<f32>):
    vmesh.yield %a : tensor<f32>
  } : (tensor<6xf32>) -> tensor<6xf32>
  return %y : tensor<6xf32>
}

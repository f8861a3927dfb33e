// RUN: vmesh-opt %s --vmesh-eliminate-vmap --split-input-file --verify-diagnostics

!full = tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>

func.func @no_room_for_the_batch(%x: tensor<6xf32>) {
  vmesh.vmap (%x) in_dims = [0] out_dims = [] {
  ^bb0(%a: tensor<f32>):
    // expected-error @below {{would have a tensor of rank over 16 once it is batched}}
    %y = vmesh.reshape %a : (tensor<f32>) -> !full
    vmesh.yield
  } : (tensor<6xf32>) -> ()
  return
}

// -----

func.func @op_without_a_signature(%x: tensor<6xf32>) {
  vmesh.vmap (%x) in_dims = [0] out_dims = [] {
  ^bb0(%a: tensor<f32>):
    // expected-error @below {{has no signature, so it cannot stand in a vmap}}
    %y = vmesh.keep_batch %a dims = [] like() like_dims = [] : (tensor<f32>) -> tensor<f32>
    vmesh.yield
  } : (tensor<6xf32>) -> ()
  return
}

// RUN: vmesh-opt %s --split-input-file --verify-diagnostics

func.func @no_sum(%x: tensor<4xf32>) {
  // expected-error @below {{needs a sum, and at most one more result}}
  vmesh.factored_sum (%x) {
  ^bb0(%a: tensor<4xf32>):
    vmesh.yield
  } : (tensor<4xf32>) -> ()
  return
}

// -----

func.func @other_shape_inside(%x: tensor<4xf32>) -> tensor<5xf32> {
  // expected-error @below {{passes 'tensor<4xf32>' as 'tensor<5xf32>'}}
  %y = vmesh.factored_sum (%x) {
  ^bb0(%a: tensor<5xf32>):
    vmesh.yield %a : tensor<5xf32>
  } : (tensor<4xf32>) -> tensor<5xf32>
  return %y : tensor<5xf32>
}

// -----

func.func @composite_inside(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = vmesh.factored_sum (%x) {
  ^bb0(%a: tensor<4xf32>):
    // expected-error @below {{cannot stand in a factored sum}}
    %b = vmesh.softmax %a dim = 0 : tensor<4xf32>
    vmesh.yield %b : tensor<4xf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

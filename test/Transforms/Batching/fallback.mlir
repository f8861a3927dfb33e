// RUN: vmesh-opt %s --vmesh-eliminate-vmap 2> %t | FileCheck %s --implicit-check-not=vmesh.batch_loop
// RUN: FileCheck %s --check-prefix=WARN --implicit-check-not=warning: < %t
// RUN: vmesh-opt %s --vmesh-eliminate-vmap=fallback=ignore -o %t 2>&1 | count 0
// RUN: not vmesh-opt %s --vmesh-eliminate-vmap=fallback=error 2>&1 | FileCheck %s --check-prefix=ERROR
// RUN: not vmesh-opt %s --vmesh-eliminate-vmap=fallback=loud 2>&1 | FileCheck %s --check-prefix=TYPO

// TYPO: error: 'fallback' is warn, ignore or error, not 'loud'

!scalar = tensor<f32>

func.func private @box(!scalar, !scalar) -> (!scalar, !scalar)

// Two vmaps make one loop nest, and one warning.
// CHECK-LABEL: func.func @nested
// CHECK: vmesh.batch_loop {{.*}} sizes = [6, 4] loops = {{\[}}[0], [1]]
// CHECK:   %[[PAIR:.+]]:2 = vmesh.custom_call @box
// CHECK:   vmesh.yield %[[PAIR]]#0, %[[PAIR]]#1
// CHECK: -> (tensor<6x4xf32>, tensor<6x4xf32>)
func.func @nested(%x: tensor<6xf32>, %y: tensor<4xf32>) -> (tensor<6x4xf32>, tensor<6x4xf32>) {
  %outer:2 = vmesh.vmap (%x) in_dims = [0] out_dims = [0, 0] {
  ^bb0(%a: !scalar):
    %inner:2 = vmesh.vmap (%y) in_dims = [0] out_dims = [0, 0] {
    ^bb0(%b: !scalar):
      // WARN: :[[# @LINE + 2]]:{{[0-9]+}}: warning: vmap cannot batch @box, so a fallback runs it once for each example
      // ERROR: :[[# @LINE + 1]]:{{[0-9]+}}: error: vmap cannot batch @box
      %p, %q = vmesh.custom_call @box(%a, %b) : (!scalar, !scalar) -> (!scalar, !scalar)
      vmesh.yield %p, %q : !scalar, !scalar
    } : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
    vmesh.yield %inner#0, %inner#1 : tensor<4xf32>, tensor<4xf32>
  } : (tensor<6xf32>) -> (tensor<6x4xf32>, tensor<6x4xf32>)
  return %outer#0, %outer#1 : tensor<6x4xf32>, tensor<6x4xf32>
}

// CHECK-LABEL: func.func @shared_operands_need_no_loop
// CHECK: vmesh.custom_call @box
func.func @shared_operands_need_no_loop(%x: tensor<6xf32>, %w: !scalar) -> tensor<6xf32> {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%a: !scalar):
    %p, %q = vmesh.custom_call @box(%w, %w) : (!scalar, !scalar) -> (!scalar, !scalar)
    vmesh.yield %p : !scalar
  } : (tensor<6xf32>) -> tensor<6xf32>
  return %y : tensor<6xf32>
}

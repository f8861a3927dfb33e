// RUN: vmesh-opt %s --vmesh-eliminate-vmap=fallback=ignore | FileCheck %s --implicit-check-not=vmesh.vmap

// CHECK-LABEL: func.func @shared_condition_stays_a_branch(
// CHECK: vmesh.if
// CHECK: vmesh.exp {{.*}} : tensor<6x8xf32>
func.func @shared_condition_stays_a_branch(%c: tensor<i1>, %x: tensor<6x8xf32>) -> tensor<6x8xf32> {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%row: tensor<8xf32>):
    %z = vmesh.if %c {
      %e = vmesh.exp %row : tensor<8xf32>
      vmesh.yield %e : tensor<8xf32>
    } else {
      vmesh.yield %row : tensor<8xf32>
    } : (tensor<i1>) -> tensor<8xf32>
    vmesh.yield %z : tensor<8xf32>
  } : (tensor<6x8xf32>) -> tensor<6x8xf32>
  return %y : tensor<6x8xf32>
}

func.func private @box(tensor<8xf32>) -> tensor<8xf32>

// The branch becomes a select, but the black box still runs only for the examples that take it.
// CHECK-LABEL: func.func @black_box_is_guarded(
// CHECK-NOT: vmesh.if
// CHECK: vmesh.batch_loop {{.*}} sizes = [6]
// CHECK-NEXT: ^bb0(%{{.*}}: tensor<8xf32>, %[[TAKEN:.*]]: tensor<i1>)
// CHECK-NEXT: vmesh.if %[[TAKEN]]
// CHECK-NEXT: vmesh.custom_call @box
// CHECK: vmesh.select {{.*}} -> tensor<6x8xf32>
func.func @black_box_is_guarded(%cs: tensor<6xi1>, %x: tensor<6x8xf32>) -> tensor<6x8xf32> {
  %y = vmesh.vmap (%cs, %x) in_dims = [0, 0] out_dims = [0] {
  ^bb0(%c: tensor<i1>, %row: tensor<8xf32>):
    %z = vmesh.if %c {
      %e = vmesh.custom_call @box(%row) : (tensor<8xf32>) -> tensor<8xf32>
      vmesh.yield %e : tensor<8xf32>
    } else {
      vmesh.yield %row : tensor<8xf32>
    } : (tensor<i1>) -> tensor<8xf32>
    vmesh.yield %z : tensor<8xf32>
  } : (tensor<6xi1>, tensor<6x8xf32>) -> tensor<6x8xf32>
  return %y : tensor<6x8xf32>
}

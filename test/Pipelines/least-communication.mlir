// RUN: vmesh-opt %s --vmesh-to-spmd | FileCheck %s %{no-other-comm}

!x = tensor<256x256xf32>
!rows = !vmesh.tensor<256x256xf32, @mesh, [shard(0)]>
!columns = !vmesh.tensor<256x256xf32, @mesh, [shard(1)]>
!whole = !vmesh.tensor<256x256xf32, @mesh, [replicate]>
!parts = !vmesh.tensor<256x256xf32, @mesh, [partial(sum)]>
!scalar = !vmesh.tensor<f32, @mesh, [replicate]>
!half = !vmesh.tensor<f16, @mesh, [replicate]>
!halves = !vmesh.tensor<4096xf16, @mesh, [shard(0)]>

vmesh.mesh @mesh <tp = 4>

// CHECK-LABEL: func.func @parts_are_added_before_one_all_reduce
// CHECK: %[[SUM:.+]] = vmesh.add
// CHECK: comm.all_reduce sum %[[SUM]]
func.func @parts_are_added_before_one_all_reduce(%a: !columns, %b: !columns, %v: !rows, %w: !rows) -> !whole {
  %av = vmesh.matmul %a, %v : (!columns, !rows) -> !x
  %bw = vmesh.matmul %b, %w : (!columns, !rows) -> !x
  %y = vmesh.add %av, %bw : (!x, !x) -> !whole
  return %y : !whole
}

// CHECK-LABEL: func.func @all_reduce_waits_for_the_smaller_result
// CHECK: comm.all_reduce sum {{.*}} tensor<f32>
func.func @all_reduce_waits_for_the_smaller_result(%x: !parts) -> !scalar {
  %y = vmesh.reduce sum %x dims = [0, 1] : (!parts) -> !scalar
  return %y : !scalar
}

// CHECK-LABEL: func.func @two_users_share_one_redistribution
// CHECK: comm.all_to_all
func.func @two_users_share_one_redistribution(%x: !rows, %y: !columns) -> (!columns, !columns) {
  %sum = vmesh.add %x, %y : (!rows, !columns) -> !columns
  %product = vmesh.mul %x, %y : (!rows, !columns) -> !columns
  return %sum, %product : !columns, !columns
}

// CHECK-LABEL: func.func @written_and_added_redistributions_merge
// CHECK: comm.all_reduce
func.func @written_and_added_redistributions_merge(%x: !parts) -> (!whole, !whole) {
  %sum = vmesh.redistribute %x : (!parts) -> !whole
  %exp = vmesh.exp %x : (!parts) -> !whole
  return %sum, %exp : !whole, !whole
}

// CHECK-LABEL: func.func @half_sums_travel_as_f32
// CHECK: comm.all_reduce sum {{.*}} tensor<f32>
func.func @half_sums_travel_as_f32(%x: !halves) -> !half {
  %y = vmesh.reduce sum %x dims = [0] : (!halves) -> !half
  return %y : !half
}
